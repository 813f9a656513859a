roles:
  coder: {command: [python3, model_teammate.py]}
