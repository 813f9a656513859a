agents:
  - card: collector.yaml
  - card: analyst.yaml
  - card: reporter.yaml
