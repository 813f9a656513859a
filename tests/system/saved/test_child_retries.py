"""A retry of a parent goes on with the child run that it had, and `fresh` makes a new one."""

import pytest

from harness import Fail, Skill, Watcher, refused, wait_for
from system.durable.support import begin, crash, finish
from system.saved.support import only_run, retry, runs_of, save
from system.support import (
    BASICS,
    NO_RETRIES,
    echo,
    hold,
    mainly_on_sqlite,
    names_all,
    node,
    on_shared_hubs,
    pluck,
    retries,
)


def skills_run(agent):
    return [attempt.skill for attempt in agent.ran()]


@pytest.fixture
def helper(lead, join):
    """An agent for the graph `sub`. Its second node fails until the test has set `is_mended`."""

    def flaky(attempt):
        if not agent.is_mended:
            raise Fail("out of ink", permanent=True)
        return "written"

    agent = join("helper", BASICS | {"flaky": flaky, "pay": Skill(hold, delivery="at_most_once")})
    agent.is_mended = False
    save(lead, "sub", [node("a"), node("b", "a", intent="flaky")], output={"text": "b"})
    return agent


@on_shared_hubs
def test_a_runs_retry_repeats_only_what_did_not_succeed_at_any_depth(lead, far, helper):
    save(lead, "middle", [node("deep", intent="sub")])
    run_id = lead.run([node("top", intent="middle")])["run_id"]
    assert retry(far, run_id)["state"] == "FAILED"
    # The child keeps the version that it began with.
    save(lead, "sub", [node("other")])
    helper.is_mended = True
    assert retry(lead, run_id)["nodes"]["top"]["output"] == {"deep": {"text": "written"}}
    assert skills_run(helper) == ["echo", "flaky", "flaky", "flaky"]
    assert [only_run(lead, name)["state"] for name in ["middle", "sub"]] == ["SUCCEEDED"] * 2


@mainly_on_sqlite
def test_a_fresh_retry_makes_a_new_child_and_a_later_retry_goes_on_with_that(lead, helper):
    run_id = lead.run([node("top", intent="sub")])["run_id"]
    assert retry(lead, run_id, fresh=True)["state"] == "FAILED"
    helper.is_mended = True
    assert retry(lead, run_id)["state"] == "SUCCEEDED"
    assert pluck(runs_of(lead, "sub"), "state") == ["FAILED", "SUCCEEDED"]
    assert skills_run(helper) == ["echo", "flaky", "echo", "flaky", "flaky"]


@mainly_on_sqlite
def test_a_child_that_was_retried_by_itself_gives_its_result_to_the_parents_retry(lead, helper):
    run_id = lead.run([node("top", intent="sub")])["run_id"]
    helper.is_mended = True
    assert retry(lead, only_run(lead, "sub")["run_id"])["state"] == "SUCCEEDED"
    assert lead.get_run(run_id)["state"] == "FAILED"
    assert retry(lead, run_id)["nodes"]["top"]["output"] == {"text": "written"}
    assert skills_run(helper) == ["echo", "flaky", "flaky"]


@on_shared_hubs
def test_a_retry_straight_after_a_cancel_is_not_stopped_by_that_cancel(lead, far, helper):
    save(lead, "held", [node("a"), node("b", "a", intent="hold")])
    run_id = lead.submit([node("top", intent="held")])
    for count in range(1, 4):
        helper.started(count, "hold")
        wait_for(lambda: far.post(f"/v1/runs/{run_id}/cancel")["state"] == "CANCELLED")
        lead.post(f"/v1/runs/{run_id}/retry")
    helper.started(4, "hold").release()
    assert (lead.ended(run_id)["state"], only_run(lead, "held")["state"]) == ("SUCCEEDED", "SUCCEEDED")
    assert len(helper.ran("echo")) == 1


@mainly_on_sqlite
def test_a_handlers_next_attempt_retries_the_same_child(lead, worker, helper):
    first = begin(lead, worker, retry_policy=retries(3))
    assert first.nest("sub").ended()["error"]["code"] == "HANDLER_FAILED"
    helper.is_mended = True
    second = crash(first)
    assert second.nest("sub").ended()["result"] == {"text": "written"}
    third = crash(second)
    assert third.nest("sub").ended()["result"] == {"text": "written"}
    finish(lead, third)
    assert (only_run(lead, "sub")["state"], skills_run(helper)) == ("SUCCEEDED", ["echo"] + ["flaky"] * 2)


@mainly_on_sqlite
def test_a_retried_childs_failed_chunks_are_taken_back_from_the_stream_above(lead, worker, helper, own):
    save(lead, "held", [node("a", intent="hold"), node("b", "a", intent="hold")])
    first = begin(lead, worker, retry_policy=retries(3))
    watcher, entry = own(Watcher(lead, "k", nested="true")), first.nest("held")
    helper.started().emit("kept").release()
    helper.started(2).emit("spoiled").fail(permanent=True)
    entry.ended()
    crash(first).nest("held")
    helper.started(3).emit("mended")
    watcher.sees("kept", "mended")


@mainly_on_sqlite
def test_a_handlers_next_attempt_joins_a_child_that_goes_on(lead, worker, helper):
    save(lead, "held", [node("a", intent="pay")])
    first = begin(lead, worker, retry_policy=retries(3))
    first.nest("held")
    paying = helper.started()
    entry = crash(first).nest("held")
    paying.end(result="paid")
    assert (entry.ended()["result"], helper.attempts) == ({"a": "paid"}, [paying])


@mainly_on_sqlite
def test_an_unknown_outcome_at_any_depth_needs_the_parents_force_and_gets_no_fallback(lead, helper, join):
    bank = join("bank", {"charge": Skill(hold, delivery="at_most_once")})
    save(lead, "paying", [node("a"), node("b", "a", intent="charge")])
    save(lead, "middle", [node("deep", intent="paying")])
    run_id = lead.submit([node("top", intent="middle", fallback={"intent": "flaky"})])
    bank.started()
    bank.leave()
    assert lead.ended(run_id)["error"]["code"] == "OUTCOME_UNKNOWN"

    join("new-bank", {"charge": Skill(echo, delivery="at_most_once")})
    for how in [{}, {"fresh": True}]:
        names_all(refused("INVALID_ARGUMENT", retry, lead, run_id, **how).message, "force")
    assert (retry(lead, run_id, force=True)["state"], skills_run(helper)) == ("SUCCEEDED", ["echo"])


@mainly_on_sqlite
def test_a_fresh_retry_needs_force_if_a_handler_in_the_child_failed_on_an_unknown_outcome(lead, helper):
    save(lead, "paying", [node("a", intent="hold", retry_policy=NO_RETRIES)])
    run_id = lead.submit([node("top", intent="paying")])
    helper.started().fail(cause_code="OUTCOME_UNKNOWN")
    assert lead.ended(run_id)["state"] == "FAILED"
    names_all(refused("INVALID_ARGUMENT", lead.post, f"/v1/runs/{run_id}/retry", fresh=True).message, "force")
