"""Runs are found by graph, label and time, and a trace is cut down to what failed."""

import itertools
from datetime import datetime, timezone

from harness import refused
from system.support import BASICS, node, on_shared_hubs, pages, relay


@on_shared_hubs
def test_every_combination_of_filters_gives_just_the_runs_that_match(lead, join):
    join("w", BASICS)
    made = []
    for graph, night, intent in itertools.product(["daily", "daily report"], "12", ["echo", "give_up"]):
        if len(made) == 3:
            since = datetime.now(timezone.utc).isoformat()
        run = lead.run([node("a", intent=intent)], graph_name=graph, labels={"night": night, "all": "1"})
        fields = {"graph_name": graph, "label": f"night={night}", "state": run["state"]}
        made.append((run["run_id"], fields | {"since": since if len(made) >= 3 else None}))

    def listed(**query):
        return [run["run_id"] for page in pages(lead, "/v1/runs", "runs", page_size=2, **query) for run in page]

    filters = made[3][1]
    for count in range(1, 5):
        for names in itertools.combinations(filters, count):
            query = {name: filters[name] for name in names}
            assert listed(**query) == [run_id for run_id, of in made[::-1] if query.items() <= of.items()], query
    assert listed(label=["all=1", "night=2"]) == listed(label="night=2")
    assert (len(listed(since="1h")), listed(label="night=3")) == (8, [])


def test_a_trace_of_what_failed_keeps_the_spans_above_each_error(lead, join):
    def shape(spans):
        return [(span["name"], shape(span["children"])) for span in spans]

    def tolerant(attempt):
        attempt.call("echo")
        refused("HANDLER_FAILED", attempt.call, "give_up")

    join("w", BASICS | {"tolerant": tolerant, "relay": relay})
    nodes = [node("fine", intent="relay", payload={"intent": "echo"}), node("b", "fine", intent="tolerant")]
    trace_id = lead.run(nodes, graph_name="daily")["trace_id"]
    assert shape(lead.get(f"/v1/traces/{trace_id}", failed="true")["spans"]) == [
        ("daily", [("tolerant", [("give_up", [])])])
    ]
    assert lead.get(f"/v1/traces/{lead.call('echo')['trace_id']}", failed="true")["spans"] == []
