graph_name: team
nodes:
  - id: lead
    intent: lead_team
    retry_policy: {max_retries: 0}
