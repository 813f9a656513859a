import subprocess

import pytest

from harness import ROOT, wait_for


@pytest.fixture
def adopt(reach, lead):
    """`adopt("mcp", "--", ...)` gives the `Process` of `reach adopt`, once its agent has joined."""

    def start(*args, env=None):
        def joined():
            assert process.running, process.stderr
            return len(lead.get("/v1/agents")["agents"]) > before

        before, process = len(lead.get("/v1/agents")["agents"]), reach.start("adopt", *args, env=env)
        # A kill would leave the server running.
        reach.callback(lambda: process.running and process.terminate())
        wait_for(joined, timeout=90)
        return process

    return start


@pytest.fixture(scope="session")
def node_22():
    subprocess.run([ROOT / "scripts/install-tools", "node-22"], check=True)
    return ROOT / ".tools/node-22/bin/node"
