"""examples/team."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from agent_reach import SyncOrchestrator
from harness import ROOT, Process, background, binary, environment, wait_for

# The team files say `python3`, which must be the one that has the SDK.
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "examples/team", tmp_path / "team", ignore=shutil.ignore_patterns("workspace", ".*"))


@pytest.fixture
def up(own, folder):
    def start(*arguments, **env):
        env |= {"REACH_LISTEN": "127.0.0.1:0", "PATH": PATH}
        return own(Process(binary("reach"), "up", *arguments, env=env, cwd=folder))

    return start


def test_the_scripted_team_does_what_its_readme_tells(up, folder):
    process = up("team.yaml", "--run", "graph.yaml")
    assert process.wait(120) == 0
    story = re.search(r"```text\n(.*?)\n```", (folder / "README.md").read_text(), re.DOTALL)[1]
    assert textwrap.indent(story, "    ") in process.stdout
    whole = "def main():\n    return 0\n"
    files = {path.name: path.read_text() for path in (folder / "workspace").iterdir()}
    assert files == {"parser.py": whole, "lexer.py": whole, "sessions.py": "LOGIN_API = 2\n"}


def use(tool, /, **given):
    return {"type": "tool_use", "name": tool, "input": given}


def say(text):
    return {"type": "text", "text": text}


def lead_model(last, earlier):
    """Spawns alice, and asks her to stop until she agrees."""
    step = earlier[-1]["name"] if earlier else None
    if step is None:
        return use("spawn_teammate", name="alice", role="coder", prompt="Say hello")
    if step == "spawn_teammate" or (step == "wait_for_response" and "one more line" in last):
        return use("request_shutdown", agent_id="alice")
    if step == "request_shutdown":
        return use("wait_for_response", req_id=re.search(r"shutdown_[0-9a-f]{32}", last)[0])
    return say(f"Alice answered: {last}")


def teammate_model(last, earlier):
    """Greets the lead, refuses the first shutdown, and approves the second."""
    answered = [each["input"]["req_id"] for each in earlier if each["name"] == "respond_to_request"]
    if "Say hello" in last and not earlier:
        return use("send_message", to="lead", content="hello")
    for req_id in re.findall(r"\[(\w+)\] type=shutdown from=lead", last):
        if req_id not in answered:
            decision = "approve" if answered else "reject"
            return use("respond_to_request", req_id=req_id, decision=decision, reason="one more line")
    return say("Done.")


class MessagesApi(http.server.BaseHTTPRequestHandler):
    """Answers as one of the two models, once it has checked the conversation's form."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        messages = request["messages"]
        earlier = [
            block for each in messages if each["role"] == "assistant" for block in each["content"] if "id" in block
        ]
        last = messages[-1]["content"]
        if not isinstance(last, str):
            assert [result["tool_use_id"] for result in last] == [earlier[-1]["id"]]
            last = last[0]["content"]
        block = (lead_model if request["system"].startswith("You lead") else teammate_model)(last, earlier)
        if block["type"] == "tool_use":
            block["id"] = f"toolu_{len(earlier)}"
            [schema] = [tool["input_schema"] for tool in request["tools"] if tool["name"] == block["name"]]
            assert set(schema.get("required", [])) <= set(block["input"]) <= set(schema["properties"])
        reply = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": [block]}
        reply["stop_reason"] = "tool_use" if "id" in block else "end_turn"
        reply["usage"] = {"input_tokens": 1, "output_tokens": 1}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


def test_a_model_spawns_a_teammate_whose_model_decides_when_to_stop(up, own, folder):
    api = own(http.server.ThreadingHTTPServer(("127.0.0.1", 0), MessagesApi))
    background(api.serve_forever)
    env = {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{api.server_port}", "ANTHROPIC_API_KEY": "mock", "NO_PROXY": "*"}
    process = up("model-team.yaml", **env)
    url = wait_for(lambda: re.search(r"listening on (http://[\d.:]+)", process.stderr))[1]
    client = SyncOrchestrator(url)
    wait_for(client.list_teammates)

    typed = "Spawn alice as a coder, then request her shutdown\n"
    options = {"cwd": folder, "env": environment(REACH_URL=url, **env), "text": True, "timeout": 120}
    printed = subprocess.check_output([sys.executable, "model_lead.py"], input=typed, **options)
    api.shutdown()

    assert re.search(r"Alice answered: .*approved", printed, re.DOTALL)
    assert [request.status for request in client.list_requests(type="shutdown")] == ["rejected", "approved"]
    assert ("alice", "hello") in [(message.from_agent, message.content) for message in client.read_inbox()]
    wait_for(lambda: ("alice", "shutdown") in [(each.agent_id, each.status) for each in client.list_teammates()])
