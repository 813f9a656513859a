agent_id: editor
role: writer
skills:
  - name: understand_question
    description: Turns a question into keywords to search for.
    input_schema:
      question: {type: string, required: true}
    delivery: idempotent
    command: [python3, skills.py, understand_question]
  - name: merge_findings
    description: Ranks the passages of several sources together, and keeps the best.
    input_schema:
      found: {type: array, items: {type: array}, required: true}
      keywords: {type: array, required: true}
      limit: {type: integer, minimum: 1, default: 6}
    delivery: idempotent
    command: [python3, skills.py, merge_findings]
  - name: pick_sentence
    description: Shortens a passage to its sentence with the most keywords.
    input_schema:
      passage: {type: object, required: true}
      keywords: {type: array, required: true}
    delivery: idempotent
    command: [python3, skills.py, pick_sentence]
  - name: write_brief
    description: Writes a brief from a list of points, each with its source.
    input_schema:
      question: {type: string, required: true}
      points: {type: array, required: true}
    delivery: idempotent
    command: [python3, skills.py, write_brief]
