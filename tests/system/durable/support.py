"""What the tests of durable handlers share."""

import pytest

from harness import wait_for
from system.support import call_state

HOUR_MS = 3_600_000

# For a test of what the choice of the store cannot change.
on_sqlite = pytest.mark.parametrize("hub", ["sqlite"], indirect=True)


def agents_side(hub):
    """The second gateway, if the hub has two."""
    return hub.urls.get("gateway-2", hub.url)


def begin(lead, agent, key="k", skill="loop", **reach):
    """Starts a call, and returns its attempt once that has started."""
    lead.start_call(skill, key=key, **reach)
    return attempt_of(agent, key)


def attempt_of(agent, key, count=1):
    """Waits for the `count`th delivery of a call to this agent."""
    deliveries = wait_for(lambda: [each for each in agent.ran() if each.key == key], lambda found: len(found) >= count)
    return deliveries[count - 1]


def after(attempt):
    """Waits for the next delivery of an attempt's call to the same agent."""
    earlier = [each for each in attempt.agent.ran() if each.key == attempt.key]
    return attempt_of(attempt.agent, attempt.key, earlier.index(attempt) + 2)


def crash(attempt):
    """Fails an attempt, and returns the next."""
    attempt.fail()
    return after(attempt)


def wait_for_state(client, key, wanted):
    wait_for(lambda: call_state(client, key), lambda state: state == wanted)


def suspend(client, attempt, *entries):
    """Unloads a handler that waits for these entries, and returns once its call is suspended."""
    attempt.lend()
    attempt.suspend(*entries)
    wait_for_state(client, attempt.key, "suspended")


def finish(client, attempt, result="done"):
    """Ends an attempt with a result, checks that this is its call's, and returns the call."""
    attempt.end(result=result)
    call = client.call_ended(attempt.key)
    assert (call["state"], call["result"]) == ("succeeded", result), call
    return call


def error_of(client, key):
    """Waits for a call to end, and returns its error's code."""
    call = client.call_ended(key)
    assert call["error"], call
    return call["error"]["code"]


def summary(client, key, *fields):
    """These fields of each entry of a journal."""
    return [tuple(entry[field] for field in fields) for entry in client.journal(key)]


def replayed(client, key):
    """The names of the entries that a call's attempt gets back."""
    return [entry["name"] for entry in client.journal(key) if entry["replayed"]]
