"""What an SDK has to do for limits: declare them, and pass on a handler's wish to be tried again later."""

import time

from conformance.scripts import HOUR_MS, Script, attempt, hold, only_on, retry_after, step

from harness import refused, wait_for
from system.support import NO_RETRIES, get_call, names_all, pluck


@only_on("grpc")
def test_calls_of_one_key_take_turns_in_order_and_another_key_does_not_wait(agent, lead):
    for name in ["first", "second", "third"]:
        lead.start_call("one_at_a_time", {"key": "busy", "ops": [hold()]}, key=name)
    agent.wait_for("holding")
    agent.call("one_at_a_time", {"key": "free", "ops": []}, key="other")
    assert pluck(agent.events("start"), "key") == ["first", "other"]

    agent.release("go")
    lead.call_ended("third")
    turns = [(event["event"], event["key"]) for event in agent.events(skill="one_at_a_time") if event["key"] != "other"]
    assert turns == [(event, name) for name in ["first", "second", "third"] for event in ["start", "end"]]
    names_all(refused("INVALID_PAYLOAD", agent.call, "one_at_a_time", {"ops": []}).message, "key")


def test_retry_after_spends_no_retry_and_records_no_step_that_it_passes_through(agent, lead):
    script = Script(lead, step("model"), step("outer", step("tool", retry_after(50))), retry_policy=NO_RETRIES)
    agent.wait_for("step", 3, name="tool")
    assert "failed" not in pluck(script.journal().values(), "state")
    agent.release("go")
    script.values()
    assert agent.steps().count("model") == 1


@only_on("http+ws")
def test_the_time_of_a_retry_after_reaches_the_hub_in_milliseconds(agent, lead):
    Script(lead, retry_after(HOUR_MS // 2), key="long", retry_policy=NO_RETRIES)
    agent.wait_for("end", key="long")
    began = time.monotonic()
    Script(lead, retry_after(250), key="short", retry_policy=NO_RETRIES)
    agent.wait_for("start", 2, key="short")
    assert time.monotonic() - began >= 0.25
    wait_for(lambda: get_call(lead, "long")["state"], lambda state: state == "waiting")
    assert len(agent.events("start", key="long")) == 1


@only_on("grpc")
def test_a_step_whose_retry_after_was_caught_runs_again_in_the_next_attempt(agent, lead):
    ops = [attempt(step("tool", retry_after(10))), step("next"), retry_after(10, unless="end")]
    script = Script(lead, *ops, retry_policy=NO_RETRIES)
    agent.wait_for("step", 2, name="tool")
    agent.release("end")
    script.values()
    assert (agent.steps().count("next"), script.journal()["step:next#0"]["state"]) == (1, "succeeded")


@only_on("grpc")
def test_retry_after_is_a_permanent_failure_of_a_skill_that_runs_at_most_once(agent, lead):
    script = Script(lead, retry_after(10), skill="script_once")
    assert (script.error()["code"], len(agent.events("start"))) == ("HANDLER_FAILED", 1)
