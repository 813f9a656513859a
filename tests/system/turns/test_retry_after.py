"""A handler may ask to be tried again later."""

import time

import pytest

from harness import RetryAfter, Skill, read_stream, refused, texts, wait_for
from system.durable.support import HOUR_MS, after, begin, error_of, finish
from system.shim import Shim
from system.support import NO_RETRIES, echo, get_call, hold, names_all, on_shared_hubs, own_hub
from system.turns.support import chat, only_started, say, waits_for


@on_shared_hubs
def test_it_is_tried_again_no_sooner_and_spends_no_retry(lead, worker):
    attempt = begin(lead, worker, retry_policy=NO_RETRIES)
    for ms in [0, 200, 1]:
        asked_at = time.monotonic()
        attempt.emit("half").usage(usd=1).fail(retry_after_ms=ms)
        attempt = after(attempt)
        assert attempt.started_at >= asked_at + ms / 1000
    call = finish(lead, attempt.emit("whole"))
    assert (call["attempts"], call["usage"], texts(read_stream(lead, "k"))) == (4, {"usd": 3}, ["whole"])


@on_shared_hubs
def test_it_holds_back_its_rate_for_its_own_value_and_for_the_skills_that_share_it(lead, join):
    rate = {"limit": 100, "by": "customer", "name": "provider"}
    agent = join("w", {"draft": Skill(hold, rate=rate), "review": Skill(echo, rate=rate)})
    lead.start_call("draft", {"customer": "acme"}, key="k")
    agent.started().fail(retry_after_ms=HOUR_MS)
    wait_for(lambda: get_call(lead, "k")["state"] == "waiting")
    lead.start_call("review", {"customer": "acme"}, key="held")
    lead.call("review", {"customer": "other"}, key="other")
    waits_for(lead, "held", "rate")
    only_started(agent, "k", "other")


@on_shared_hubs
def test_a_rate_that_was_held_back_goes_on_after_that_time(lead, join):
    agent = join("w", {"loop": Skill(hold, rate={"limit": 100})})
    attempt = begin(lead, agent)
    asked_at = time.monotonic()
    attempt.fail(retry_after_ms=400)
    wait_for(lambda: len(agent.attempts) > 1 or get_call(lead, "k")["state"] == "waiting")
    assert begin(lead, agent, "next").started_at >= asked_at + 0.4
    after(attempt)


def test_it_keeps_its_turn_says_why_it_waits_and_holds_back_no_skill_without_a_rate(lead, join):
    agent = join("w", chat())
    for key in ["k", "next"]:
        say(lead, key)
    agent.started().fail(retry_after_ms=HOUR_MS)
    waits_for(lead, "k", "tried")
    say(lead, "other", "another")
    only_started(agent, "k", "other")


def test_a_parent_only_waits_for_a_child_that_was_told_to_wait_long(lead, worker):
    entry = begin(lead, worker).nest("loop")
    worker.started(2).fail(retry_after_ms=HOUR_MS)
    entry.only_waits()


def test_its_wait_counts_toward_a_max_duration_that_was_set(lead, worker):
    begin(lead, worker, max_duration_ms=300).fail(retry_after_ms=HOUR_MS)
    assert (error_of(lead, "k"), len(worker.attempts)) == ("TIMED_OUT", 1)


def test_in_an_at_most_once_skill_it_is_a_permanent_failure(lead, join):
    def busy(_):
        raise RetryAfter(1, "the bank is busy")

    agent = join("w", {"pay": Skill(busy, delivery="at_most_once")})
    names_all(refused("HANDLER_FAILED", lead.call, "pay").message, "the bank is busy")
    assert len(agent.attempts) == 1


@pytest.mark.parametrize("ms", [-1, 2**63 - 1])
def test_a_wait_out_of_range_harms_nobody(lead, worker, ms):
    attempt = begin(lead, worker)
    attempt.fail(retry_after_ms=ms)
    wait_for(lambda: len(worker.attempts) > 1 or get_call(lead, "k")["state"] != "running")
    finish(lead, begin(lead, worker, "next"))


@own_hub()
def test_its_waits_outlast_the_default_max_duration_and_end_after_an_hour_of_nothing_else(hub, lead, join, tmp_path):
    shim = Shim(tmp_path)

    def wait_until(minutes, *attempts):
        """Has each attempt ask for 20 minutes, and starts the hub again with its clock this far ahead."""
        for attempt in attempts:
            attempt.fail(retry_after_ms=20 * 60_000)
            wait_for(lambda attempt=attempt: get_call(lead, attempt.key)["state"] != "running")
        hub.kill()
        hub.processes["dev"].env.update({name: str(value) for name, value in shim.skewed(minutes * 60, "UTC").items()})
        hub.start()

    agent = join("w", {"loop": hold}, hello={"heartbeat_timeout_ms": 24 * HOUR_MS})
    stuck, advancing = begin(lead, agent, "stuck"), begin(lead, agent, "advancing")
    wait_until(35, stuck, advancing)
    stuck, advancing = after(stuck), after(advancing)
    advancing.step("model")
    wait_until(70, stuck, advancing)
    stuck, advancing = after(stuck), after(advancing)
    for attempt in [stuck, advancing]:
        attempt.fail(retry_after_ms=1)
    error = lead.call_ended("stuck")["error"]
    assert error["code"] == "HANDLER_FAILED"
    names_all(error["message"], "hour", "out of ink")
    finish(lead, after(advancing))
