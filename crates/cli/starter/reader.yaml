# A card says what an agent can do. Each command gets its input as JSON, and prints its result as JSON.
agent_id: reader
skills:
  - name: count_words
    description: Counts the words of a text, and finds the most common one.
    input_schema:
      text: {type: string, required: true}
    command: [python3, skills.py, count_words]
