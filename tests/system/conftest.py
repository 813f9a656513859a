"""Lets a system test choose its hub, which `lead`, `join` and `reach` then point at."""

import pytest

from harness import RawAgent, Sides
from system.support import hold


@pytest.fixture(scope="session")
def shared_sides():
    """One cluster with default settings, which tests share. Never stop it."""
    with Sides() as shared:
        yield shared


@pytest.fixture
def hub(request, hub, own):
    """The shared `reach dev`, unless the test is marked with `own_hub`, `on_both_stores` or `on_shared_hubs`."""
    choice = getattr(request, "param", "sqlite")
    if choice == "sqlite":
        return hub
    if choice == "postgres":
        return request.getfixturevalue("shared_sides")
    kind, settings = choice
    return own(kind(**settings))


@pytest.fixture
def far(hub, lead, own):
    """`lead` at the other gateway and router of a hub with two sides. With any other hub it is `lead` itself."""
    return own(lead.via(hub.urls["gateway-2"])) if isinstance(hub, Sides) else lead


@pytest.fixture
def join(far, own):
    """Agents join at the far side, so that their callers use another router."""
    return lambda *args, **options: own(RawAgent(far, *args, **options))


@pytest.fixture
def worker(join):
    """An agent with the skill `loop`, whose handler only holds. The test makes its entries, and ends it."""
    return join("w", {"loop": hold})
