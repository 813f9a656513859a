agents:
  - command: [python3, lead.py]
roles:
  coder: {command: [python3, coder.py]}
  migrator: {command: [python3, migrator.py]}
