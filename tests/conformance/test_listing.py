"""The client gives calls their labels and budgets, and finds and sums them again."""

from conformance.scripts import only_on

from system.support import echo, get_call

LABELS = {"customer": "财 a=b&c", "tier": "free"}


def spend(attempt):
    attempt.usage(**attempt.payload)


def test_a_call_and_a_started_call_carry_their_labels_and_their_budget(agent, lead, join):
    join("other", {"spend": spend})
    for op in ["call", "start"]:
        agent.use(op, intent="spend", payload={"usd": 1}, key=op, labels=LABELS, budget={"usd": 2.5})
        lead.call_ended(op)
        stored = get_call(lead, op)
        assert (stored["labels"], stored["budget"]) == (LABELS, {"usd": 2.5})


@only_on("grpc")
def test_bad_labels_and_a_bad_budget_are_refused(agent):
    for bad in [{"labels": {"a=b": "c"}}, {"budget": {"usd": -1}}]:
        assert agent.use("call", intent="echo", payload={}, **bad) == {"error": "INVALID_ARGUMENT"}, bad


def test_calls_are_listed_newest_first_by_skill_and_by_all_of_some_labels(agent, lead, join):
    join("other", {"ticket": echo, "refund": echo})
    lead.call("ticket", {}, key="both", labels=LABELS)
    lead.call("ticket", {}, key="one", labels={"tier": "free"})
    lead.call("refund", {}, key="other skill", labels=LABELS)
    assert agent.use("calls", skill="ticket") == {"keys": ["one", "both"]}
    assert agent.use("calls", labels=LABELS) == {"keys": ["other skill", "both"]}
    assert agent.use("calls", skill="refund", labels={"tier": "paid"}) == {"keys": []}


@only_on("http+ws")
def test_usage_is_summed_by_skill_and_by_a_label(agent, lead, join):
    join("other", {"spend": spend})
    lead.call("spend", {"usd": 0.1, "tokens": 2**53 + 1}, labels=LABELS)
    lead.call("spend", {"usd": 0.2})
    assert agent.use("usage", by="skill") == {"groups": {"spend": {"usd": 0.3, "tokens": 2**53 + 1}}}
    groups = {LABELS["customer"]: {"usd": 0.1, "tokens": 2**53 + 1}, "": {"usd": 0.2}}
    assert agent.use("usage", by="customer") == {"groups": groups}
