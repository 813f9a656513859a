"""A journal lasts as long as its call or its run can run again, and no longer."""

from stored.tables import sql, tables

from harness import Skill, refused, wait_for
from system.durable.support import after, begin, finish, replayed, summary, suspend, wait_for_state
from system.support import NO_RETRIES, asked, echo, node, on_both_stores

BRIEF = {"key_retention_ms": 500, "at_most_once_retention_ms": 500}
SETTINGS = BRIEF


def outlive_the_retention(lead):
    """Returns once a call that ends now has been forgotten."""
    lead.call("echo", key="marker")
    wait_for_state(lead, "marker", None)


def ticket(attempt):
    return attempt.id


def test_a_journal_and_its_nested_results_outlive_the_retention_while_the_call_is_open(lead, worker, join):
    other = join("other", {"echo": echo, "ticket": ticket, "pay": Skill(ticket, delivery="at_most_once")})
    first = begin(lead, worker)
    first.step("model", 7)
    results = [first.nest("pay").ended()["result"], first.call("ticket")]
    lead.send_to_call("k", "kept")
    suspend(lead, first, first.ask("refund"))
    outlive_the_retention(lead)

    lead.respond(asked(lead), "approve")
    second = after(first)
    assert replayed(lead, "k")[:3] == ["model", "pay", "ticket"]
    assert [second.nest("pay").ended()["result"], second.call("ticket")] == results
    assert second.receive().ended()["result"] == "kept"
    assert [attempt.skill for attempt in other.attempts] == ["pay", "ticket", "echo"]


def test_a_nested_call_that_ends_while_its_parent_cannot_run_keeps_its_result(lead, worker, join):
    bank = join("bank", {"echo": echo, "refund": Skill(ticket, requires_approval="lead")})
    first = begin(lead, worker)
    suspend(lead, first, first.nest("refund"))
    worker.leave()
    lead.respond(asked(lead), "approve")
    refund = bank.started()
    outlive_the_retention(lead)
    second = join("w", worker.skills).started()
    assert second.nest("refund").ended()["result"] == refund.id
    assert lead.pending() == []


def test_the_journal_of_a_failed_node_outlives_the_retention_while_its_run_can_be_retried(lead, worker, join):
    other = join("other", {"echo": echo, "ticket": ticket})
    run_id = lead.submit([node("a", intent="loop", retry_policy=NO_RETRIES)])
    first = worker.started()
    first.step("model", 7)
    result = first.nest("ticket").ended()["result"]
    first.fail()
    lead.ended(run_id)
    outlive_the_retention(lead)

    lead.post(f"/v1/runs/{run_id}/retry")
    second = worker.started(2)
    assert summary(lead, second.key, "result", "replayed") == [(7, True), (result, True)]
    assert (second.nest("ticket").ended()["result"], len(other.ran("ticket"))) == (result, 1)


def test_a_key_that_is_used_again_replays_nothing_of_its_earlier_call(lead, worker, join):
    join("other", {"ticket": ticket, "pay": Skill(echo, delivery="at_most_once")})
    old = begin(lead, worker)
    old.step("model", "old")
    old_ticket = old.nest("ticket").ended()["result"]
    old.nest("pay", "old").ended()
    question = old.ask("refund")
    lead.respond(asked(lead), "approve")
    question.ended()
    lead.send_to_call("k", "old", idempotency_key="m")
    finish(lead, old)
    wait_for_state(lead, "k", None)
    refused("NOT_FOUND", lead.journal, "k")

    lead.start_call("loop", key="k")
    new = after(old)
    assert (new.frame["has_journal"], lead.journal("k")) == (False, [])
    assert new.receive(timeout_ms=0).ended()["result"] is None
    assert not lead.send_to_call("k", "new", idempotency_key="m")["deduplicated"]
    new.step("model", "new")
    assert new.nest("ticket").ended()["result"] != old_ticket
    assert new.nest("pay", "new").ended()["result"] == "new"
    question = new.ask("refund")
    lead.respond(asked(lead), "reject")
    assert question.ended()["request"]["status"] == "rejected"
    assert ("model", "new") in summary(lead, "k", "name", "result")


@on_both_stores(**BRIEF, run_retention_ms=500)
def test_the_rows_of_journals_and_messages_are_deleted_with_their_calls_and_runs(hub, lead, worker, join):
    join("other", {"echo": echo})
    # The registry and the tracker keep their rows for longer, and tests/system/limits watches those.
    listed = {name: store for name, store in tables(hub).items() if "journal" in name or name.startswith("call")}
    assert any("journal" in name for name in listed), tables(hub)

    def rows():
        return {name: int(sql(store, f"SELECT count(*) FROM {name}")[0]) for name, store in listed.items()}

    before = rows()
    begin(lead, worker)
    lead.submit([node("a", intent="loop")])
    worker.started(2)
    for attempt in worker.attempts:
        attempt.step("model")
        attempt.nest("echo").ended()
        lead.send_to_call(attempt.key, "never received", idempotency_key="m")
        attempt.sleep(60_000).only_waits()
    assert rows() != before
    for attempt in worker.attempts:
        attempt.fail(permanent=True)
    wait_for(rows, lambda counts: counts == before, every=0.2)
