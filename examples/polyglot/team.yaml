agents:
  - command: [python3, collector.py]
  - command: [node, --import, tsx, analyst.ts]
  - command: [../../target/debug/examples/reporter]
