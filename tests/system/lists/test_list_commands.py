"""The commands that show calls, runs, usage and traces."""

from harness import Skill
from system.durable.support import begin
from system.support import BASICS, hold, names_all, node, outcome, pluck

ESCAPE = "\x1b[2J"


def spend(attempt):
    return attempt.usage(**attempt.payload).payload


def test_reach_calls_takes_each_filter_and_shows_why_a_call_waits(reach, lead, join):
    def listed(*flags):
        return pluck(reach.json("calls", *flags)["calls"], "idempotency_key")

    assert listed() == []
    join("quick", {"give_up": BASICS["give_up"]})
    agent = join("slow", {"loop": Skill(hold, concurrency={"limit": 1})})
    outcome(lead.named("ana").call, "give_up", key="order-1", labels={"customer": "acme", "night": "7"})
    attempt = begin(lead, agent, "order-2", labels={"customer": "acme"})
    attempt.progress(f"page 3{ESCAPE}")
    attempt.step("after the report")
    lead.start_call("loop", key=f"order-3{ESCAPE}")

    assert listed("--since", "1h") == [f"order-3{ESCAPE}", "order-2", "order-1"]
    for flags in [
        "--state failed",
        "--agent quick",
        "--skill give_up",
        "--from ana",
        "--label customer=acme --label night=7",
    ]:
        assert listed(*flags.split()) == ["order-1"], flags
    shown = reach("calls").stdout
    names_all(shown, "order-1", "HANDLER_FAILED", "page 3", "turn")
    of_agent = reach("agents", "show", "slow").stdout
    names_all(of_agent, "order-2", "page 3")
    assert ("\x1b" in shown + of_agent, "order-1" in of_agent) == (False, False)


def test_reach_usage_sums_and_keeps_the_digits(reach, lead, join):
    join("w", {"spend": spend})
    for usd in [0.1, 0.2]:
        lead.call("spend", {"usd": usd, f"tokens{ESCAPE}": 450}, labels={"customer": f"acme{ESCAPE}"})
    lead.call("spend", {"usd": 1})
    for by in ["skill", "agent", "customer"]:
        assert reach.json("usage", "--by", by, "--since", "1d") == lead.get("/v1/usage", by=by)
    shown = reach("usage", "--by", "customer").stdout
    names_all(shown.split(), "usd=0.3", "usd=1.3")
    assert ("acme" in shown, "\x1b" in shown) == (True, False)


def test_reach_runs_filters_and_reach_trace_prunes(reach, lead, join):
    def listed(*flags):
        return pluck(reach.json("runs", *flags)["runs"], "run_id")

    join("w", BASICS)
    run = lead.run([node("a"), node("b", "a", intent="give_up")], graph_name="daily", labels={"night": "7"})
    other = lead.run([node("a")], graph_name="weekly")
    assert listed("--graph", "daily") == listed("--label", "night=7") == [run["run_id"]]
    assert (listed("--since", "1h"), listed("--since", "2999-01-01T00:00:00Z")) == (
        [other["run_id"], run["run_id"]],
        [],
    )
    pruned = reach("trace", run["trace_id"], "--failed").stdout
    assert ("give_up" in pruned, "echo" in pruned, "echo" in reach("trace", run["trace_id"]).stdout) == (
        True,
        False,
        True,
    )


def test_a_run_that_has_spent_its_budget_goes_on_with_a_larger_one(reach, lead, join):
    agent = join("w", {"spend": spend})
    costly = {"intent": "spend", "payload": {"usd": 6}}
    graph = reach.write("graph.json", {"nodes": [node("a", **costly), node("b", "a", **costly)], "labels": {"a": "1"}})
    stopped = reach("run", graph, "--budget", "usd=5", "--label", "night=7", code=1)
    names_all(stopped.stdout + stopped.stderr, "BUDGET_EXCEEDED")
    [run] = lead.get("/v1/runs")["runs"]
    assert (run["labels"], run["budget"]) == ({"a": "1", "night": "7"}, {"usd": 5})
    reach("runs", "retry", run["run_id"], "--budget", "usd=10")
    assert (lead.ended(run["run_id"])["usage"], len(agent.attempts)) == ({"usd": 12}, 2)
    names_all(reach("runs", "show", run["run_id"]).stdout, "usd", "12")


def test_calls_take_labels_and_budgets(reach, lead, join):
    join("w", BASICS)
    flags = ["--label", "customer=a=b", "--label", "night=7", "--budget", "usd=0.1", "--budget", "tokens=1e6"]
    reach("call", "echo", *flags)
    reach("calls", "start", "echo", *flags)
    given = ({"customer": "a=b", "night": "7"}, {"usd": 0.1, "tokens": 10**6})
    assert [(call["labels"], call["budget"]) for call in lead.calls()] == [given] * 2


def test_mistakes_are_named(reach):
    for words, named in [
        ("call echo --label acme", "label acme"),
        ("call echo --budget 5", "budget"),
        ("call echo --budget usd=lots", "usd lots"),
        ("call echo --budget usd=-1", "usd -1"),
        ("call echo --budget usd=inf", "usd inf"),
        ("calls --state done", "done waiting"),
        ("calls --since yesterday", "yesterday"),
        ("usage --since yesterday", "yesterday"),
    ]:
        process = reach.start(*words.split())
        assert process.wait() in {1, 2}, words
        names_all(process.stderr, *named.split())
