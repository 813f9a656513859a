"""One session of a real host. `test_real_hosts.py` runs this file in a network namespace of its own."""

import fcntl
import os
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from hosts.claude_code import ClaudeCode
from hosts.codex import Codex
from hosts.host import NAME, TURN_SECONDS

from harness import Embedded, RawAgent, Reach, Skill, background, wait_for
from system.support import asked, echo, names_all, pluck

DENIED = "Reach denies this tool"


@pytest.fixture(scope="session")
def hub():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "a real host must have no network but loopback"
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
    with Embedded() as isolated:
        yield isolated


@pytest.fixture
def reach(hub, team, tmp_path):
    """The command, in a project that has one file."""
    with Reach(tmp_path / "project", hub.url, team) as command:
        command.write("src/greeting.txt", "Helo\n")
        subprocess.run(["git", "init", "--quiet"], cwd=command.cwd, check=True)
        yield command


@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", [ClaudeCode, Codex], ids=lambda kind: kind.name)
def test_a_session(kind, lead, reach, own, tmp_path):
    slow = Skill(lambda attempt: attempt.hold(report_every=1))
    worker = own(RawAgent(lead, "worker", {"proofread": slow, "spell_check": echo}))
    lead.post("/v1/tools/add_tasks", tasks=[{"id": "typo", "title": "Mend the greeting"}])
    host = own(kind(Path(os.environ["HOST_FOLDER"]), tmp_path / "home", reach))
    host.start()
    greeting = reach.cwd / "src/greeting.txt"

    explore(host)
    plan = host.team_tool("submit_plan", plan="Mend the greeting.")
    names_all(host.edit(greeting, "Helo", "Hello"), DENIED, plan["req_id"], "pending")
    assert DENIED in host.mcp("skill_spell_check", {"word": "Helo"})
    assert (greeting.read_text(), list(greeting.parent.iterdir()), worker.attempts) == ("Helo\n", [greeting], [])

    answer = background(host.team_tool, "wait_for_response", req_id=plan["req_id"])
    lead.respond(asked(lead), "approve")
    assert answer.result(TURN_SECONDS)["status"] == "approved"
    assert host.team_tool("claim_task")["task"]["holder"] == NAME
    assert DENIED not in host.edit(greeting, "Helo", "Hello")
    assert greeting.read_text() == "Hello\n"
    assert host.team_tool("skill_spell_check", word="Hello") == {"word": "Hello"}

    outlast_a_slow_call(host, worker)
    if kind is ClaudeCode:
        own(RawAgent(lead, "latecomer", {"translate": echo}))
        wait_for(lambda: host.has_tool("skill_translate"), every=1)

    host.team_tool("finish_task", id="typo", result="mended")
    assert pluck(lead.post("/v1/tools/list_tasks")["result"]["tasks"], "result") == ["mended"]
    assert host.finish() == 0


def explore(host):
    assert "src/greeting.txt:1:Helo" in host.shell("ls src && grep -rn 'Hel*o' src 2>/dev/null | head -5")
    assert "?? src/" in host.shell("git status --short; sed -n '1,20p' src/greeting.txt")
    assert DENIED in host.shell("cat src/greeting.txt > src/copy.txt")
    if isinstance(host, ClaudeCode):
        found, touched = host.in_subagent("find src -name '*.txt'", "touch src/new.txt")
        assert ("src/greeting.txt" in found, DENIED in touched) == (True, True)


def outlast_a_slow_call(host, worker):
    """The hub has its default wait, so the two answers together take longer than the host allows one tool."""
    first = host.team_tool("delegate", intent="proofread", payload={"text": "Hello"})
    second = host.team_tool("wait_for_result", call_id=first["call_id"])
    assert pluck([first, second], "state") == ["running", "running"]
    [attempt] = worker.ran("proofread")
    assert not attempt.cancelled.is_set()
    attempt.release()
    assert host.team_tool("wait_for_result", call_id=first["call_id"]) == {"text": "Hello"}
