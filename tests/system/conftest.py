"""Lets a system test ask for a hub of its own, which `lead`, `join` and `reach` then point at."""

import pytest


@pytest.fixture
def hub(request, hub, own):
    """The shared hub, unless the test is marked with `own_hub` or `on_both_stores`."""
    if not hasattr(request, "param"):
        return hub
    kind, settings = request.param
    return own(kind(**settings))
