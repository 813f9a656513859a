"""`reach runs retry` replays the journals of a run's nodes, and `--fresh` does not."""

import pytest

from harness import Skill, refused, wait_for
from system.durable.support import replayed
from system.support import NO_RETRIES, asked, echo, get_request, node


@pytest.fixture
def run_id(lead, worker):
    return lead.submit([node("a", intent="loop", retry_policy=NO_RETRIES)])


@pytest.fixture
def retry(lead, worker, reach, run_id):
    """`retry(*flags)` fails the node's attempt, retries the run, and gives the next attempt."""

    def fail_and_retry(*flags):
        count = len(worker.attempts)
        worker.attempts[-1].fail()
        assert lead.ended(run_id)["state"] == "FAILED"
        reach.start("runs", "retry", run_id, *flags)
        return worker.started(count + 1)

    return fail_and_retry


def source_of_step_keys(attempt):
    return attempt.frame["lineage"]


def test_a_retry_replays_and_keeps_the_keys_of_steps_and_a_fresh_one_starts_anew(lead, worker, join, run_id, retry):
    bank = join("bank", {"pay": Skill(lambda attempt: attempt.id, delivery="at_most_once")})
    first = worker.started()
    first.step("model", "first")
    receipt = first.nest("pay").ended()["result"]
    first.step("tool", error="no network")

    second = retry()
    assert (second.frame["has_journal"], replayed(lead, second.key)) == (True, ["model", "pay"])
    assert source_of_step_keys(second) == source_of_step_keys(first)
    assert second.nest("pay").ended()["result"] == receipt

    third = retry("--fresh")
    assert (third.frame["has_journal"], lead.journal(third.key)) == (False, [])
    assert source_of_step_keys(third) != source_of_step_keys(first)
    assert third.nest("pay").ended()["result"] != receipt
    third.step("model", "third")

    # A retry after a fresh one goes on from that.
    fourth = retry()
    assert source_of_step_keys(fourth) == source_of_step_keys(third)
    assert [entry["result"] for entry in lead.journal(fourth.key)] == [bank.attempts[1].id, "third"]
    fourth.end(result="done")
    assert (lead.ended(run_id)["state"], len(bank.attempts)) == ("SUCCEEDED", 2)


def test_a_fresh_retry_after_a_nested_calls_unknown_outcome_needs_force(lead, worker, run_id):
    worker.started().fail(cause_code="OUTCOME_UNKNOWN")
    assert lead.ended(run_id)["state"] == "FAILED"
    assert "force" in refused("INVALID_ARGUMENT", lead.post, f"/v1/runs/{run_id}/retry", fresh=True).message
    lead.post(f"/v1/runs/{run_id}/retry", fresh=True, force=True)
    assert not worker.started(2).frame["has_journal"]


def test_a_retry_that_changes_its_mind_diverges(worker, join, run_id, retry):
    bank = join("bank", {"pay": Skill(echo, delivery="at_most_once")})
    worker.started().nest("pay", 250).ended()
    changed = retry().nest("pay", 199)
    answer = wait_for(lambda: changed.last)
    assert (answer.get("refusal") or answer["ended"]["error"])["code"] == "DIVERGED"
    assert len(bank.attempts) == 1


def test_a_retry_asks_again_what_was_withdrawn_and_what_was_refused_last(lead, worker, run_id, retry):
    first = worker.started()
    for kind, decision in [("approved", "approve"), ("handled", "reject"), ("rejected", "reject")]:
        entry = first.ask(kind)
        lead.respond(asked(lead), decision)
        entry.ended()
    first.enter("ask:handled#0", keep=True).ended()
    first.ask("expired", expires_in_ms=1).ended()
    first.ask("withdrawn")
    withdrawn = asked(lead)

    second = retry()
    assert replayed(lead, second.key) == ["approved", "handled"]
    assert get_request(lead, withdrawn, wait_ms=25_000)["status"] == "cancelled"
    for kind in ["rejected", "expired", "withdrawn"]:
        entry = second.ask(kind)
        lead.respond(asked(lead), "approve")
        assert entry.ended()["request"]["status"] == "approved"


def test_the_items_of_a_fan_out_each_get_their_own_journal_back(lead, worker):
    each = node("a", intent="loop", for_each="input", data_mapping={"n": "item"}, retry_policy=NO_RETRIES)
    run_id = lead.submit([each], input=[1, 2])
    worker.started(2)
    for attempt in worker.attempts:
        attempt.step("model", attempt.payload)
    for attempt in worker.attempts:
        attempt.fail()
    lead.ended(run_id)
    lead.post(f"/v1/runs/{run_id}/retry")
    for attempt in [worker.started(3), worker.started(4)]:
        assert [entry["result"] for entry in lead.journal(attempt.key)] == [attempt.payload]
