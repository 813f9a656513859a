# `reach up team.yaml --run graph.yaml` runs these steps. Each gets the output of the one that it depends on.
graph_name: summary
nodes:
  - id: count
    intent: count_words
    payload: {text: "the hub finds the agent that fits the work"}
  - id: write
    intent: write_summary
    depends_on: [count]
