"""`reach agent`: skills that are commands."""

import os
import signal
import subprocess
import sys

import pytest

from harness import background, binary, environment, refused, wait_for
from system.commands import HELD, card, is_alive, pid_in, serve
from system.families import family, members_of
from system.support import MIB, cancel, get_call, names_all, node, retries


def test_a_command_runs_in_the_cards_folder_with_no_shell_and_knows_its_call(reach, lead):
    script = """import json, os, sys
names = ["REACH_IDEMPOTENCY_KEY", "REACH_ATTEMPT", "TRACEPARENT"]
print(json.dumps([json.load(sys.stdin), sys.argv[1], *map(os.environ.get, names)]))
"""
    reach.write("sub/tell.py", script)
    serve(reach, lead, card(tell=[sys.executable, "tell.py", "$HOME; *"]), "sub/card.json")
    answer = lead.call("tell", {"n": 1}, key="k")
    *given, traceparent = answer["result"]
    assert given == [{"n": 1}, "$HOME; *", "k", "1"]
    assert traceparent.startswith(f"00-{answer['trace_id']}-")


def test_a_line_on_standard_error_is_a_progress_report(reach, lead):
    serve(reach, lead, card(work="echo half way >&2; until [ -e go ]; do sleep 0.02; done; echo 1"))
    with lead.events("/v1/calls", {"intent": "work"}) as events:
        assert next(event for event in events if "progress" in event)["progress"]["note"] == "half way"
        reach.write("go", "")
        assert list(events)[-1]["response"]["result"] == 1


@pytest.mark.parametrize(
    ("command", "attempts", "cause"),
    [
        ("echo bad topic >&2; exit 65", 1, ["65", "bad topic"]),
        ("echo disk full >&2; exit 3", 2, ["3", "disk full"]),
        ("kill -KILL $$", 2, ["signal"]),
        ("echo hello there", None, ["JSON", "hello there"]),
        ("true", None, ["nothing"]),
        (["./no-such-program"], None, ["no-such-program"]),
    ],
    ids=["permanent", "retried", "crashes", "prints no JSON", "prints nothing", "missing"],
)
def test_a_command_that_fails_fails_its_call_with_the_cause(reach, lead, command, attempts, cause):
    serve(reach, lead, card(work=command, cat=["cat"]))
    names_all(refused("HANDLER_FAILED", lead.call, "work", key="k", retry_policy=retries(1)).message, *cause)
    assert attempts in (None, get_call(lead, "k")["attempts"])
    assert lead.call("cat", 1)["result"] == 1


def test_large_input_and_output_do_not_block_on_a_pipe(reach, lead):
    serve(reach, lead, card(cat=["cat"], deaf="echo 1", endless=["yes"]))
    large = "x" * (6 * MIB)
    assert lead.call("cat", large)["result"] == large
    assert lead.call("deaf", large)["result"] == 1
    refused("LIMIT_EXCEEDED", lead.call, "endless")


def test_a_cancel_stops_the_command_and_its_children(reach, lead):
    serve(reach, lead, card(work="sleep 100 & echo $! > pid.new; mv pid.new pid; wait"))
    background(lead.call, "work", key="k")
    pid = pid_in(reach.cwd / "pid")
    assert is_alive(pid)
    cancel(lead, "k")
    wait_for(lambda: not is_alive(pid))


@pytest.mark.parametrize("whom", ["the agent", "its process group"])
def test_commands_and_their_children_end_when_the_agent_is_killed(reach, lead, own, whom):
    agent = serve(reach, lead, card(work=family("family", "wait")))
    background(lead.call, "work")
    pids = own(members_of(reach.cwd / "family"))
    agent.signal(signal.SIGKILL) if whom == "the agent" else agent.kill()
    wait_for(lambda: list(filter(is_alive, pids)), lambda alive: alive == [])


def test_a_command_that_reports_for_ever_is_stopped_at_its_cap_and_the_fallback_runs(reach, lead):
    serve(reach, lead, card(zombie="echo $$ > pid; while echo busy >&2; do sleep 0.05; done", cat=["cat"]))
    step = node("a", intent="zombie", timeout_ms=1000, max_duration_ms=1500, fallback={"intent": "cat"})
    done = lead.run([step])["nodes"]["a"]
    assert (done["state"], done["skill"], "max_duration_ms" in done["reason"]) == ("SUCCEEDED", "cat", True)
    wait_for(lambda: not is_alive(pid_in(reach.cwd / "pid")))


@pytest.mark.parametrize("why", ["removed", "newer"])
def test_an_agent_that_is_removed_or_evicted_stops_its_commands_and_says_why(reach, lead, join, why):
    agent = serve(reach, lead, card(work=HELD))
    background(lead.call, "work")
    pid = pid_in(reach.cwd / "pid")
    lead.delete("/v1/agents/worker") if why == "removed" else join("worker")
    assert (agent.wait(), why in agent.stderr) == (1, True)
    wait_for(lambda: not is_alive(pid))


def test_a_bad_card_is_refused_with_all_its_faults_and_their_lines(reach):
    text = """agent_id: worker
skills:
  - name: a
    descripton: Misspelled.
    command: [cat]
  - name: b
    input_schema: {n: {type: intger}}
    command: []
"""
    for command in ["check", "agent"]:
        key, kind, empty, total = reach(command, reach.write("card.yaml", text), code=2).stderr.splitlines()
        assert key == "card.yaml:4: skills[0].descripton: unknown key; did you mean `description`?"
        assert kind.startswith("card.yaml:7: skills[1].input_schema.n.type: `intger` is not a type")
        assert empty.startswith("card.yaml:8: skills[1].command: must be a program")
        assert total == "the card has 3 faults"


def test_serving_a_card_needs_each_skills_command(reach):
    path = reach.write("card.json", {"agent_id": "worker", "skills": [{"name": "a"}]})
    reach("check", path)
    names_all(reach("agent", path, code=2).stderr, "skills[0]", "command")


def test_the_words_of_a_command_stay_as_they_are_written(reach, lead):
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    command = f"[{sys.executable}, -c, '{script}', 0755, 1.10, 0x1f, True, ~]"
    reach.start("agent", reach.write("card.yaml", f"agent_id: w\nskills: [{{name: tell, command: {command}}}]"))
    wait_for(lambda: lead.get("/v1/agents")["agents"])
    assert lead.call("tell")["result"] == ["0755", "1.10", "0x1f", "True", "~"]


def test_a_second_interrupt_stops_a_draining_agent_and_its_commands_at_once(reach, lead):
    agent = serve(reach, lead, card(work=HELD))
    background(lead.call, "work")
    pid = pid_in(reach.cwd / "pid")
    agent.signal(signal.SIGINT)
    wait_for(lambda: lead.status("worker") == "draining")
    agent.signal(signal.SIGINT)
    assert agent.wait(timeout=20) == 1
    wait_for(lambda: not is_alive(pid))


def test_closing_its_terminal_shuts_an_agent_down(reach, lead):
    window, terminal = os.openpty()
    command = [binary("reach"), "agent", reach.write("card.json", card(cat=["cat"]))]
    with subprocess.Popen(command, cwd=reach.cwd, env=environment(**reach.env), stderr=terminal) as agent:
        try:
            wait_for(lambda: lead.get("/v1/agents")["agents"])
            # It is listed before it has been welcomed, and until then it would leave with no goodbye.
            lead.call("cat")
            os.close(window)
            agent.send_signal(signal.SIGHUP)
            wait_for(lambda: lead.status("worker") == "shutdown")
        finally:
            agent.kill()
            os.close(terminal)


def test_check_warns_of_a_limit_by_a_field_that_the_schema_lacks(reach):
    skill = {"name": "a", "input_schema": {"chat": {"type": "string"}}, "rate": {"limit": 1, "by": "caht"}}
    served = {"agent_id": "w", "skills": [skill | {"concurrency": {"limit": 1, "by": "chat"}}]}
    [warning] = reach.json("check", reach.write("card.json", served))["warnings"]
    names_all(warning, "`caht`", "`chat`")


def test_check_warns_of_what_a_schema_would_silently_ignore(reach):
    mixed = {"url": {"type": "string"}, "additionalProperties": False}
    slips = {"type": "object", "properties": {"n": {"type": "integer", "minimun": 1, "default": "5"}}}
    served = {"agent_id": "w", "skills": [{"name": "a", "input_schema": mixed}, {"name": "b", "input_schema": slips}]}
    warnings = reach.json("check", reach.write("card.json", served))["warnings"]
    assert len(warnings) == 3
    names_all(warnings[0], "`a`", "input_schema.url", "`properties`")
    names_all(warnings[1], "`b`", "n.minimun", "`minimum`")
    names_all(warnings[2], "`b`", "default", "integer")
