"""Runs each test on both stores. On PostgreSQL, callers and agents use different routers."""

import pytest

from harness import Embedded, RawAgent, Sides
from system.durable.support import agents_side


def shared_hub(kind, request):
    """One hub for the tests of a file, with that file's `SETTINGS`."""
    with kind(**getattr(request.module, "SETTINGS", {})) as hub:
        yield hub


@pytest.fixture(scope="module")
def sqlite(request):
    yield from shared_hub(Embedded, request)


@pytest.fixture(scope="module")
def postgres(request):
    yield from shared_hub(Sides, request)


@pytest.fixture(params=["sqlite", "postgres"])
def hub(request, own):
    """The file's hub on each store, unless the test is marked with `own_hub` or `on_both_stores`."""
    if isinstance(request.param, str):
        return request.getfixturevalue(request.param)
    kind, settings = request.param
    return own(kind(**settings))


@pytest.fixture
def join(hub, lead, own):
    side = own(lead.via(agents_side(hub)))
    return lambda *args, **options: own(RawAgent(side, *args, **options))
