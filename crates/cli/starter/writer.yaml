agent_id: writer
skills:
  - name: write_summary
    description: Writes one sentence about the counts of a text's words.
    input_schema:
      words: {type: integer, required: true}
      most_common: {type: string, required: true}
    command: [python3, skills.py, write_summary]
