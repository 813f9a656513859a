"""Handlers, marks and small readers that the system tests share."""

import contextlib
import time
from urllib.parse import quote

import httpx
import pytest

from harness import Cluster, Embedded, Fail, HubError, background, wait_for

MIB = 1 << 20
# The `hello` of an agent that the hub gives up on soon after it is killed.
MORTAL = {"heartbeat_interval_ms": 100, "heartbeat_timeout_ms": 1500}
NO_RETRIES = {"max_retries": 0}
STORES = {Embedded: "sqlite", Cluster: "postgres"}


def own_hub(*kinds, **settings):
    """Marks a test that stops its hub or needs other settings. The default is `Embedded`."""
    params = [pytest.param((kind, settings), id=STORES.get(kind, "sides")) for kind in kinds or [Embedded]]
    return pytest.mark.parametrize("hub", params, indirect=True)


def on_both_stores(**settings):
    return own_hub(*STORES, **settings)


# For a test that stops no process. On PostgreSQL its hub has two sides.
on_shared_hubs = pytest.mark.parametrize("hub", ["sqlite", "postgres"], indirect=True)
# The same, for a test that the choice of the store is unlikely to change. On PostgreSQL it is among the slow ones.
mainly_on_sqlite = pytest.mark.parametrize(
    "hub", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)
on_two_sides = pytest.mark.parametrize("hub", ["postgres"], indirect=True)


def retries(count, base_ms=10):
    return {"max_retries": count, "backoff_base_ms": base_ms}


def echo(attempt):
    return attempt.payload


def hold(attempt):
    return attempt.hold()


def stubborn(attempt):
    return attempt.hold(stubborn=True)


def whoami(attempt):
    return attempt.agent.id


def fail(attempt):
    raise Fail("out of ink")


def give_up(attempt):
    raise Fail("out of ink", permanent=True)


def relay(attempt):
    """Calls `payload.intent` with `payload.payload`, and catches nothing."""
    return attempt.call(attempt.payload["intent"], attempt.payload.get("payload"))


def first_then(first, then):
    """A handler that acts as `first` on a call's first attempt."""
    return lambda attempt: (first if attempt.number == 1 else then)(attempt)


# An agent with these can take most graphs.
BASICS = {"echo": echo, "hold": hold, "give_up": give_up}


def node(node_id, *parents, intent="echo", **fields):
    return {"id": node_id, "intent": intent, "depends_on": parents, **fields}


def approval(node_id, *parents, to="lead", **fields):
    return {"id": node_id, "approval": {"to": to}, "depends_on": parents, **fields}


def states(run):
    return {node_id: found["state"] for node_id, found in run["nodes"].items()}


def node_when(client, run_id, node_id, holds):
    """Waits until a node is in the state `holds`, or until that function of it is true. Returns the node."""
    test = holds if callable(holds) else lambda found: found["state"] == holds
    return wait_for(lambda: client.get_run(run_id)["nodes"][node_id], test)


def get_call(client, key, **query):
    return client.get(f"/v1/calls/{quote(key, safe='')}", **query)


def cancel(client, key):
    return client.post(f"/v1/calls/{quote(key, safe='')}/cancel")


def call_state(client, key):
    """None for a key that the hub does not know."""
    try:
        return get_call(client, key)["state"]
    except HubError as error:
        if error.code != "NOT_FOUND":
            raise
        return None


def enqueue(client, intent, key, payload=None, **options):
    """Makes a call that has to wait. Returns its `Future` once it does."""
    future = background(client.call, intent, payload, key=key, **options)
    wait_for(lambda: call_state(client, key), lambda state: state == "waiting")
    return future


def asked(client):
    """Waits until exactly one request is pending for this member, and returns it."""
    [request] = wait_for(client.pending)
    return request


def get_request(client, request, **query):
    return client.get(f"/v1/requests/{request['req_id']}", **query)


def resending(function, *args, **kwargs):
    """Does as a client should: sends again while the hub, or a part of it, is down."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            try:
                return function(*args, **kwargs)
            except HubError as error:
                if error.code != "UNAVAILABLE":
                    raise
        time.sleep(0.05)
    return function(*args, **kwargs)


def outcome(function, *args, **kwargs):
    """The answer, or the `HubError`."""
    try:
        return function(*args, **kwargs)
    except HubError as error:
        return error


def at_once(function, arguments):
    """Calls `function` on every argument at the same time, and returns each `outcome`."""
    return [future.result() for future in [background(outcome, function, argument) for argument in arguments]]


def pages(client, path, field, **query):
    """Every page of a list."""
    found, token = [], ""
    while not found or token:
        page = client.get(path, page_token=token, **query)
        found.append(page[field])
        token = page["next_page_token"]
    return found


def error_of_entry(entry):
    """Waits for an entry to be refused or to fail, and returns that error."""
    answer = wait_for(lambda: entry.last, every=0.002)
    error = answer.get("refusal") or answer["ended"]["error"]
    assert error, answer
    return error


def pluck(items, field):
    return [item[field] for item in items]


def names_all(text, *words):
    """Checks that a message holds each of `words`."""
    assert not [word for word in words if word not in text], f"not all of {words} are in: {text}"
