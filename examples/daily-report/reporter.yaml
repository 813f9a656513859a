agent_id: reporter
role: reporter
skills:
  - name: write_report
    description: Writes a Markdown report from news items and their moods.
    input_schema:
      topic: {type: string, required: true}
      items: {type: array, items: {type: object, required: [title, summary, published]}, required: true}
      moods: {type: array, items: {enum: [positive, negative, neutral]}, required: true}
      keywords: {type: array, items: {type: string}, required: true}
    output_schema:
      report: {type: string, required: true}
    delivery: idempotent
    command: [python3, report.py]
