graph_name: daily_report
input: {topic: batteries}
nodes:
  - id: collect
    intent: collect_news
    payload: {max_items: 8}
    data_mapping: {topic: input.topic}
  - id: analyze
    intent: analyze_mood
    depends_on: [collect]
    data_mapping: {texts: "collect.items[*].summary"}
  # No mapping: `topic` and `items` come from `collect`, and `moods` and `keywords` from `analyze`, by their names.
  - id: report
    intent: write_report
    depends_on: [collect, analyze]
