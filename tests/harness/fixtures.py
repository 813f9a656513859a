"""The pytest plugin that offers the harness as fixtures, and shows the processes' logs when a test fails."""

import contextlib
import uuid
from pathlib import Path

import pytest

from harness.agent import RawAgent
from harness.client import Client
from harness.hub import Cluster, Embedded
from harness.process import Process
from harness.reach import Reach

LOG_LINES = 40


@pytest.fixture
def own():
    """`own(Embedded())` gives the hub, and closes it when the test ends. So for a process, a proxy or an agent."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="session")
def hub():
    """One `reach dev` with default settings, which tests share. Never stop it."""
    with Embedded() as shared:
        yield shared


@pytest.fixture
def team():
    """A team that no other test uses."""
    return f"team-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def lead(hub, team):
    """A client of `hub` in this test's team."""
    with Client(hub.url, team=team) as client:
        yield client


@pytest.fixture
def join(lead, own):
    """`join("worker", {"echo": handler})` gives a `RawAgent` in this test's team."""
    return lambda *args, **options: own(RawAgent(lead, *args, **options))


@pytest.fixture
def reach(hub, team, tmp_path):
    """The `reach` command in `tmp_path`, pointed at `hub` and this test's team."""
    with Reach(tmp_path, hub.url, team) as command:
        yield command


@pytest.fixture(params=[Embedded, Cluster], ids=["sqlite", "postgres"])
def start_hub(request, own):
    """`start_hub(**settings)` gives a hub for this test alone. The test runs once on each store."""
    return lambda **settings: own(request.param(**settings))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    for process in Process.open if report.failed else []:
        title = " ".join([Path(process.command[0]).name, *process.command[1:]])
        for output in filter(None, [process.stdout, process.stderr]):
            report.sections.append((title[:100], "\n".join(line[:400] for line in output.splitlines()[-LOG_LINES:])))
    return report
