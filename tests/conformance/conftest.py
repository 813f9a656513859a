"""Runs a test that takes `agent`, `start` or `kind` once for each SDK on each transport."""

import pytest
from conformance.agent import KINDS, Agent
from conformance.wire import Wire


@pytest.fixture(params=KINDS, ids="-".join)
def kind(request):
    return request.param


@pytest.fixture
def start(kind, lead, tmp_path, own):
    """`start(**settings)` gives an `Agent`, which may not have connected yet."""
    return lambda lead=lead, **settings: own(Agent(kind, lead, tmp_path, **settings))


@pytest.fixture
def agent(start):
    return start().connected()


@pytest.fixture
def wire(kind, hub, own):
    return own(Wire(hub.url, grpc=kind[1] == "grpc"))


@pytest.fixture
def wired(start, wire):
    """An agent behind `wire`. It sends no heartbeat within a test, so it cannot notice an ending by silence."""
    return start(url=wire.url, heartbeat_interval_ms=120_000, heartbeat_timeout_ms=360_000).connected()
