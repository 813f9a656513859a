agents:
  - card: librarian.yaml
  - card: editor.yaml
