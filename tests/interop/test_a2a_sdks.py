"""Agents and clients that are made with the official A2A SDKs, in both languages and both versions."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from identity.tokens import SECRET, bearer
from interop.a2a_support import forecast

from harness import Embedded, Process, RawAgent, background, refused, wait_for
from harness.process import reserved_address
from system.support import asked, cancel, pluck

HERE = Path(__file__).parent
OLD_PYTHON_PACKAGES = ["a2a-sdk[http-server]==0.3.26", "uvicorn"]
OLD_NODE_PACKAGES = ["@a2a-js/sdk@0.3.14", "express@5.3.0"]
SDKS = [
    "python-1.0",
    "typescript-1.0",
    pytest.param("python-0.3", marks=pytest.mark.slow),
    pytest.param("typescript-0.3", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module", params=SDKS)
def commands(request, tmp_path_factory):
    """The commands of one SDK's agent and client. An SDK of 0.3 is installed into a folder of its own."""
    if request.param == "python-1.0":
        return [sys.executable, HERE / "a2a_agent.py"], [sys.executable, HERE / "a2a_client.py"]
    if request.param == "typescript-1.0":
        return ["node", HERE / "a2a_agent.js"], ["node", HERE / "a2a_client.js"]
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "python-0.3":
        python = folder / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *OLD_PYTHON_PACKAGES], check=True)
        return [python, HERE / "a2a_agent_03.py"], [python, HERE / "a2a_client_03.py"]
    (folder / "package.json").write_text('{"type": "module"}')
    subprocess.run(["npm", "install", "--no-audit", "--ignore-scripts", *OLD_NODE_PACKAGES], cwd=folder, check=True)
    return ["node", shutil.copy(HERE / "a2a_agent.js", folder)], ["node", shutil.copy(HERE / "a2a_client.js", folder)]


@pytest.fixture(scope="module")
def hub_with_tokens():
    with Embedded(auth_secret=SECRET) as hub, RawAgent(bearer(hub, "seer", "agent"), "seer", {"forecast": forecast}):
        yield hub


def test_an_official_client_answers_a_question_and_reads_the_chunks(commands, hub_with_tokens, own):
    _, command = commands
    client = own(Process(*command, hub_with_tokens.url, bearer(hub_with_tokens, "ana", "agent").token))
    assert client.wait(120) == 0
    plain, streamed = map(json.loads, client.stdout.splitlines())
    for seen in [plain, streamed]:
        assert (seen["states"], seen["result"]) == (["input-required", "completed"], [21, 23])
        assert "which city?" in seen["question"]
        assert seen["history"] == ["forecast", seen["question"], "Oslo"]
    assert streamed["chunks"] == "Sun in Oslo"


def test_an_official_agent_is_adopted_over_each_binding(commands, lead, adopt, own, tmp_path):
    command, _ = commands
    address = own(reserved_address())
    outsider = own(Process(*command, address, cwd=tmp_path))
    outsider.wait_for_output("running on")
    cancelled = tmp_path / "cancelled"
    for path in ["rpc", "rest"]:
        adopt("a2a", f"http://{address}/{path}", "--as", path, "--prefix", f"{path}.")
        names = pluck(lead.get(f"/v1/agents/{path}")["skills"], "name")
        assert names == [f"{path}.{name}" for name in ["greet", "mirror", "ask", "linger", "sum", "cite"]]
        assert lead.call(f"{path}.greet", {"text": "team"})["result"] == {"text": "hello, team"}
        assert lead.call(f"{path}.mirror", {"city": "Oslo"})["result"] == {"city": "Oslo"}
        assert lead.call(f"{path}.sum")["result"] == {"text": "The total is 1250 euros."}

        call = background(lead.call, f"{path}.ask")
        question = asked(lead)
        assert question["payload"] == {"message": "which city?"}
        lead.respond(question, "approve", text="Oslo")
        assert call.result(60)["result"] == {"text": "Sun in Oslo"}

        cancelled.write_text("no")
        with lead.events("/v1/calls", {"intent": f"{path}.linger", "idempotency_key": path}) as events:
            next(event for event in events if (event.get("progress") or {}).get("note") == "at work")
        cancel(lead, path)
        wait_for(cancelled.read_text, lambda text: text == "yes")
    # Over HTTP+JSON, the TypeScript SDK of 0.3 sends no metadata of a part.
    cited = {"text": "It is so.", "metadata": {"source": "page 7"}}
    assert lead.call("rpc.cite")["result"] == {"text": "It is so.", "parts": [cited]}
    outsider.kill()
    assert "refused" in refused("HANDLER_FAILED", lead.call, "rpc.greet").message
