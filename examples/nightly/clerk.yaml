agent_id: clerk
role: bookkeeper
skills:
  - name: read_sales
    description: Reads one shop's sales of the day, and gives its takings.
    input_schema:
      shop: {type: string, pattern: "^[a-z]+$", required: true}
    delivery: idempotent
    command: [python3, skills.py, read_sales]
  - name: add_up
    description: Adds up the takings of several shops.
    input_schema:
      takings: {type: array, items: {type: [object, "null"]}, required: true}
    delivery: idempotent
    command: [python3, skills.py, add_up]
  - name: write_report
    description: Writes a report of the day's takings.
    input_schema:
      by_shop: {type: object, required: true}
      total: {type: integer, required: true}
      missing: {type: array, required: true}
    delivery: idempotent
    command: [python3, skills.py, write_report]
  - name: file_report
    description: Writes a report to a file, with a note below it.
    input_schema:
      name: {enum: [report.md, draft.md], required: true}
      text: {type: string, required: true}
      note: {type: string, default: ""}
    delivery: idempotent
    command: [python3, skills.py, file_report]
  - name: raise_alert
    description: Records that a run has failed.
    input_schema:
      run_id: {type: string, required: true}
      graph_name: {type: string, required: true}
      state: {type: string, required: true}
      failed_nodes: {type: array, required: true}
    delivery: idempotent
    command: [python3, skills.py, raise_alert]
