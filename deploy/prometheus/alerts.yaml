# docs/operations.md says what to do about each.
groups:
  - name: reach
    rules:
      - alert: ReachNotReady
        expr: reach_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} is not ready. Its log says what it waits for."}
      - alert: ReachUnavailable
        expr: |
          sum(rate(reach_rpc_duration_seconds_count{code="UNAVAILABLE"}[5m]))
            / sum(rate(reach_rpc_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over 5% of RPCs get UNAVAILABLE: a service or PostgreSQL is away."}
      - alert: ReachCallsFailing
        expr: |
          sum by (team, skill) (rate(reach_calls_total{state=~"failed|timed_out"}[10m]))
            / sum by (team, skill) (rate(reach_calls_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 20% of the calls of {{ $labels.skill }} in {{ $labels.team }} fail."}
      - alert: ReachCallsWaiting
        expr: sum by (team, skill) (reach_waiting_calls) > 100
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls of {{ $labels.skill }} in {{ $labels.team }} wait for slots. Add agents."}
      - alert: ReachOverloaded
        expr: sum(rate(reach_call_refusals_total{code="OVERLOADED"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls are refused, for a full queue or a caller's rate."}
      - alert: ReachSlotsStuck
        expr: sum(reach_slots_stuck) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Cancelled handlers have not returned, and hold their slots."}
      - alert: ReachAgentsLost
        expr: sum(increase(reach_agents_lost_total[15m])) > 3
        labels: {severity: warning}
        annotations: {summary: "Agents keep going unheard, with no goodbye."}
