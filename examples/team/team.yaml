agents:
  - command: [python3, lead.py]
roles:
  coder: {command: [python3, coder.py]}
  intern: {command: [python3, intern.py]}
  migrator: {command: [python3, migrator.py]}
