"""What handlers report adds up exactly, for each call, for all above it, and for the team."""

from datetime import datetime, timezone
from decimal import Decimal

import pytest

from harness import RawAgent, refused
from system.durable.support import after, begin, crash, finish, suspend
from system.support import NO_RETRIES, get_call, hold, names_all, node, on_shared_hubs, retries


def spend(attempt):
    return attempt.usage(**attempt.payload).payload


@on_shared_hubs
def test_sums_are_exact_decimals(lead, worker):
    attempt = begin(lead, worker)
    assert get_call(lead, "k")["usage"] is None
    for _ in range(30):
        attempt.usage(usd=0.1, dust=Decimal("1e-30"), huge=Decimal("900000000000000000.5"), tokens=9e2, none=0)
    expected = {"usd": 3, "dust": Decimal("3e-29"), "huge": 27_000_000_000_000_000_015, "tokens": 27_000, "none": 0}
    attempt.stored()
    assert lead.exactly("/v1/calls/k")["usage"] == expected
    finish(lead, attempt)
    assert lead.exactly("/v1/calls/k")["usage"] == lead.exactly("/v1/usage")["total"] == expected


@on_shared_hubs
def test_the_answer_to_a_call_has_its_usage_and_a_duplicate_adds_none(lead, join):
    join("w", {"spend": spend})
    amounts = {"usd": 0.25, "词元": 7, 'a "b"\0': 1}
    assert [lead.call("spend", amounts, key="k")["usage"] for _ in range(2)] == [amounts] * 2
    assert lead.usage() == {"spend": amounts}


@on_shared_hubs
def test_a_call_has_the_usage_of_its_failed_attempts_and_of_all_beneath_it(lead, worker, own):
    helper = own(RawAgent(lead, "helper", {"search": hold, "spend": spend}))
    parent = crash(begin(lead, worker, retry_policy=retries(3)).usage(usd=1))
    entry = parent.nest("search", reach={"retry_policy": retries(1)})
    child = crash(helper.started().usage(usd=2))
    child.nest("spend", {"usd": 4, "tokens": 10}).ended()
    child.usage(usd=8).stored()
    # The sums are there while the work goes on.
    assert [get_call(lead, key)["usage"]["usd"] for key in ["k", child.key]] == [15, 14]
    child.fail(permanent=True)
    entry.ended()
    assert finish(lead, parent)["usage"] == {"usd": 15, "tokens": 10}
    # For the team, each amount counts once.
    assert lead.usage() == {"loop": {"usd": 1}, "search": {"usd": 10}, "spend": {"usd": 4, "tokens": 10}}


@on_shared_hubs
def test_a_replayed_child_counts_once_and_one_that_is_tried_afresh_keeps_what_it_had_used(lead, worker, join):
    helper = join("helper", {"search": hold, "spend": spend})
    attempt = begin(lead, worker, retry_policy=retries(3))
    for count in [1, 2]:
        attempt.nest("spend", {"usd": 1}).ended()
        entry = attempt.nest("search", reach={"retry_policy": NO_RETRIES})
        child = helper.started(count, "search")
        child.usage(usd=10).fail()
        entry.ended()
        attempt = crash(attempt)
    assert (finish(lead, attempt)["usage"], get_call(lead, child.key)["usage"]) == ({"usd": 21}, {"usd": 20})


@on_shared_hubs
def test_many_children_on_two_routers_add_to_one_sum_at_once(lead, worker, join, own):
    agents = [join("far", {"spend": spend}), own(RawAgent(lead, "near", {"spend": spend}))]
    parent = begin(lead, worker)
    entries = [parent.nest("spend", {"usd": 0.01, "n": n}, to=agents[n % 2].id) for n in range(60)]
    for entry in entries:
        parent.usage(own=1)
        entry.ended()
    assert finish(lead, parent)["usage"] == {"usd": 0.6, "n": sum(range(60)), "own": 60}


@on_shared_hubs
def test_a_childs_usage_reaches_a_parent_that_is_suspended_or_has_ended(lead, worker):
    first = begin(lead, worker)
    first.nest("loop")
    child = worker.started(2)
    suspend(lead, first, first.receive())
    child.usage(usd=1).stored()
    assert get_call(lead, "k")["usage"] == {"usd": 1}
    lead.send_to_call("k", "go on")
    finish(lead, after(first))
    finish(lead, child.usage(usd=2))
    assert get_call(lead, "k")["usage"] == {"usd": 3}


@on_shared_hubs
def test_a_run_has_the_usage_of_its_nodes_items_fallbacks_and_retries(lead, worker, join):
    join("spender", {"spend": spend})
    nodes = [
        node("each", intent="spend", for_each="input", data_mapping={"usd": "item"}),
        node("last", "each", intent="loop", retry_policy=NO_RETRIES, fallback={"intent": "loop"}),
    ]
    run_id = lead.submit(nodes, input=[0.1, 0.2])
    worker.started().usage(usd=1).fail()
    fallback = worker.started(2)
    fallback.nest("spend", {"usd": 2}).ended()
    fallback.fail()
    assert lead.ended(run_id)["usage"] == {"usd": 3.3}
    lead.post(f"/v1/runs/{run_id}/retry", fresh=True)
    worker.started(3).usage(usd=4).release()
    run = lead.ended(run_id)
    assert (run["state"], run["usage"]) == ("SUCCEEDED", {"usd": 7.3})
    assert lead.get("/v1/runs")["runs"][0]["usage"] == lead.get("/v1/usage")["total"] == {"usd": 7.3}


@on_shared_hubs
def test_the_teams_usage_is_summed_by_skill_agent_or_label_and_since_a_time(lead, join):
    join("one", {"spend": spend, "splurge": spend})
    join("two", {"spend": spend})
    assert lead.get("/v1/usage")["groups"] == []
    lead.call("splurge", {"usd": 1}, labels={"customer": "acme"})
    lead.call("spend", {"usd": 2}, to="two", labels={"customer": "财经", "night": "7"})
    between = datetime.now(timezone.utc).isoformat()
    lead.call("spend", {"usd": 4, "tokens": 5}, to="one")
    lead.call("spend", {"usd": 8}, to="two", labels={"customer": "acme"})

    assert lead.usage() == lead.usage(by="skill") == {"spend": {"usd": 14, "tokens": 5}, "splurge": {"usd": 1}}
    assert lead.usage(by="agent") == {"one": {"usd": 5, "tokens": 5}, "two": {"usd": 10}}
    by_customer = lead.usage(by="customer")
    assert list(by_customer.items()) == [("", {"usd": 4, "tokens": 5}), ("acme", {"usd": 9}), ("财经", {"usd": 2})]
    assert lead.usage(by="unused") == {"": {"usd": 15, "tokens": 5}}
    assert lead.usage(by="customer", since=between) == {"": {"usd": 4, "tokens": 5}, "acme": {"usd": 8}}
    assert lead.get("/v1/usage", since="1d")["total"] == {"usd": 15, "tokens": 5}
    assert lead.usage(since="2999-01-01T00:00:00Z") == {}
    names_all(refused("INVALID_ARGUMENT", lead.usage, since="yesterday").message, "since", "yesterday")


@on_shared_hubs
def test_each_agent_of_a_retried_call_is_charged_with_its_own_attempt(lead, join):
    first = begin(lead, join("one", {"loop": hold}), retry_policy=retries(1))
    first.usage(usd=1).stored()
    first.agent.leave()
    finish(lead, join("two", {"loop": hold}).started().usage(usd=2))
    assert lead.usage(by="agent") == {"one": {"usd": 1}, "two": {"usd": 2}}


@pytest.mark.parametrize(
    ("amounts", "named"),
    [
        ({"usd": -0.01}, "usd -0.01"),
        ({"usd": Decimal("1e999")}, "usd finite"),
        ({"usd": 10**18}, "usd 1e18"),
        ({"usd": "5"}, "usd number"),
        ({"usd": None}, "usd number"),
        ({"": 1}, "name"),
        ({"n" * 65: 1}, "64"),
        ({f"n{n}": 1 for n in range(65)}, "65 64"),
        (5, "object"),
    ],
    ids=["negative", "infinite", "huge", "text", "null", "no name", "long name", "many names", "no object"],
)
def test_a_report_that_breaks_the_rules_fails_its_call_for_good_and_no_other(lead, worker, amounts, named):
    bystander = begin(lead, worker, "bystander")
    attempt = begin(lead, worker).usage(usd=1).put_out([{"usage": amounts}])
    attempt.release()
    call = lead.call_ended("k")
    assert (call["state"], call["attempts"], call["usage"]) == ("failed", 1, {"usd": 1})
    assert call["error"]["code"] in {"INVALID_RESULT", "LIMIT_EXCEEDED"}
    names_all(call["error"]["message"], *named.split())
    assert (finish(lead, bystander)["attempts"], len(worker.welcomes)) == (1, 1)


def test_a_call_has_at_most_256_names(lead, worker):
    attempt = begin(lead, worker)
    for start in range(0, 256, 64):
        attempt.usage(**{f"n{n}": 1 for n in range(start, start + 64)})
    attempt.usage(n0=1).stored()
    assert len(get_call(lead, "k")["usage"]) == 256
    attempt.usage(one_more=1)
    error = lead.call_ended("k")["error"]
    assert error["code"] == "LIMIT_EXCEEDED"
    names_all(error["message"], "256")
