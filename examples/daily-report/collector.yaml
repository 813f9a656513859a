agent_id: collector
role: collector
skills:
  - name: collect_news
    description: Collects recent news on a topic.
    examples: [what is new about batteries]
    input_schema:
      topic: {type: string, required: true}
      max_items: {type: integer, minimum: 1, default: 10}
    output_schema:
      topic: {type: string, required: true}
      items: {type: array, required: true}
    delivery: idempotent
    command: [python3, collect.py]
