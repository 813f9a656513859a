# `reach up team.yaml` starts a hub and these agents. Its dashboard is then at http://127.0.0.1:8080.
agents:
  - card: reader.yaml
  - card: writer.yaml
