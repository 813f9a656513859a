agents:
  - card: clerk.yaml
graphs: [total_sales.yaml, nightly.yaml]
