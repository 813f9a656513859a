"""An agent on the first released Python SDK keeps working with today's hub."""

import subprocess
import sys

import pytest
from conformance.agent import Agent

from harness import ROOT, background
from system.support import retries

RELEASE = "abe559a"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("transport", ["grpc", "http+ws"])
def test_its_nested_calls_work_and_are_replayed(transport, lead, join, own, tmp_path):
    archive = subprocess.check_output(["git", "archive", RELEASE, "sdk/python"], cwd=ROOT)
    subprocess.run(["tar", "--extract", "--directory", tmp_path], input=archive, check=True)
    released = tmp_path / "sdk/python"
    env = {"PYTHONPATH": str(released / "src")}
    where = [sys.executable, "-c", "import agent_reach; print(agent_reach.__file__)"]
    assert subprocess.check_output(where, env=env, text=True).startswith(str(released))

    def start():
        program = [sys.executable, released / "tests/conformance_agent.py"]
        agent = Agent(("python", transport), lead, tmp_path, program=program, env=env, max_task_concurrency=1)
        return own(agent).connected()

    agent = start()
    assert agent.call("relay", {"intent": "echo", "payload": 1, "times": 2})["result"] == {"results": [1, 1]}

    other = join("other", {"ticket": lambda attempt: attempt.hold(stubborn=True) or attempt.key})
    call = background(agent.call, "relay", {"intent": "ticket", "payload": {}, "times": 2}, retry_policy=retries(1))
    other.started(2)
    ended, working = other.attempts
    ended.release()
    lead.call_ended(ended.key)
    agent.process.kill()
    agent = start()
    agent.wait_for("start", attempt=2)
    working.release()
    assert sorted(call.result(30)["result"]["results"]) == sorted([ended.key, working.key])
    assert len(other.attempts) == 2
    assert agent.process.terminate() == 0
