agent_id: analyst
role: analyst
skills:
  - name: analyze_mood
    description: Rates each text as positive, negative or neutral, and finds the words that they share.
    examples: [analyze the mood of these headlines]
    input_schema:
      texts: {type: array, items: {type: string}, required: true}
    output_schema:
      moods: {type: array, required: true}
      keywords: {type: array, required: true}
    delivery: idempotent
    command: [python3, analyze.py]
