"""Labels go down to all nested work."""

import pytest

from harness import refused
from system.durable.support import begin
from system.support import echo, error_of_entry, get_call, names_all, node, on_shared_hubs, pluck, relay

ACME = {"customer": "acme"}


@on_shared_hubs
def test_nested_and_delegated_calls_inherit_labels_and_may_add_their_own(lead, worker, join):
    join("other", {"echo": echo, "relay": relay})
    parent = begin(lead, worker, labels=ACME | {"stage": "top"})
    parent.nest("relay", {"intent": "echo"}, labels={"stage": "inner", "extra": ""}).ended()
    parent.delegate("echo")
    inner = ACME | {"stage": "inner", "extra": ""}
    assert pluck(lead.calls(), "labels") == [ACME | {"stage": "top"}, inner, inner, ACME | {"stage": "top"}]


@on_shared_hubs
def test_the_calls_of_a_run_inherit_its_labels_also_in_a_retry(lead, worker, join):
    join("other", {"echo": echo})
    run_id = lead.submit([node("a", intent="loop")], labels=ACME)
    worker.started().fail(permanent=True)
    assert lead.ended(run_id)["labels"] == ACME
    lead.post(f"/v1/runs/{run_id}/retry")
    worker.started(2).nest("echo").ended()
    assert pluck(lead.calls(), "labels") == [ACME] * 3


@on_shared_hubs
def test_labels_at_the_limits_and_of_any_text_are_kept_and_found(lead, join):
    join("w", {"spend": lambda attempt: attempt.usage(usd=1).payload})
    labels = {f"{n:064}": "v" * 256 for n in range(28)} | {"客户": "a=b, c%_", "nul\0": "\0", "quote'\"": "\n", "e": ""}
    assert lead.call("spend", key="k", labels=labels)["labels"] == get_call(lead, "k")["labels"] == labels
    run_id = lead.run([node("a", intent="spend")], labels=labels)["run_id"]
    pairs = [f"{name}={value}" for name, value in labels.items()]
    for wanted in [pairs, *pairs[-5:]]:
        assert len(lead.calls(label=wanted)) == 2, wanted
        assert pluck(lead.get("/v1/runs", label=wanted)["runs"], "run_id") == [run_id]
    assert lead.calls(label="客户=a=b, c%") == []
    assert lead.usage(by="nul\0") == {"\0": {"usd": 2}}


@pytest.mark.parametrize(
    ("labels", "named"),
    [
        ({f"n{n}": "" for n in range(33)}, "33 32"),
        ({"n" * 65: ""}, "64"),
        ({"a=b": ""}, "a=b"),
        ({"": "v"}, "name"),
        ({"customer": "v" * 257}, "customer 256"),
        ({"night": 7}, "night string"),
        (["a=b"], "object"),
    ],
    ids=["many", "long name", "equals sign", "no name", "long value", "number", "list"],
)
def test_labels_that_break_the_rules_are_refused(lead, worker, labels, named):
    of_call = refused("INVALID_ARGUMENT", lead.call, "loop", labels=labels)
    of_run = refused("INVALID_GRAPH", lead.submit, [node("a", intent="loop")], labels=labels)
    for error in [of_call, of_run]:
        names_all(error.message, "labels", *named.split())
    assert worker.attempts == []


def test_inherited_labels_count_toward_the_limit(lead, worker):
    parent = begin(lead, worker, labels={f"n{n}": "" for n in range(32)})
    error = error_of_entry(parent.nest("loop", labels={"one_more": ""}))
    names_all(error["message"], "labels", "32")
    assert len(worker.attempts) == 1
