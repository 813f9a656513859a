"""The `reach` command as a client: what it prints, `--json`, and its exit codes."""

import json
import re
import socket

import pytest

from harness import Fail, Skill, wait_for
from system.support import BASICS, approval, asked, get_request, names_all, node, node_when, pluck, relay

COMMANDS = "dev agent up spawn agents members route call check run runs requests send inbox trace eval graphs tasks"
GRAPH = {
    "graph_name": "report",
    "nodes": [node("collect", data_mapping={"topic": "input.topic"}), node("write", "collect")],
}


@pytest.fixture
def worker(join):
    return join("worker", BASICS | {"relay": relay}, role="clerk")


def test_it_has_a_version_and_help_for_every_command(reach):
    assert re.fullmatch(r"reach \d+\.\d+\.\d+\S*\n", reach("--version").stdout)
    names_all(reach("--help").stdout, *COMMANDS.split())
    for command in COMMANDS.split():
        names_all(reach(command, "--help").stdout, f"Usage: reach {command}")


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["clal"], "call"),
        (["call"], "INTENT"),
        (["call", "echo", "--payload", "{oops"], "payload"),
        (["call", "echo", "--payload", "@missing.json"], "missing.json"),
        (["run", "missing.yaml"], "missing.yaml"),
        (["check", "missing.yaml"], "missing.yaml"),
        (["check", "."], "directory"),
        (["agents", "--url", "not a url"], "url"),
        (["agents", "shutdown", "w", "--force-after", "soon"], "soon"),
    ],
    ids=str,
)
def test_bad_usage_or_a_bad_file_exits_2(reach, args, named):
    done = reach(*args, code=2)
    assert (named.lower() in done.stderr.lower(), done.stdout) == (True, ""), done.stderr


@pytest.mark.parametrize("args", [["agents"], ["call", "echo"], ["run", "graph.json"], ["inbox"]], ids=str)
def test_a_hub_that_cannot_be_reached_gives_one_line_that_says_how_to_start_one(reach, args):
    reach.write("graph.json", GRAPH)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        [line] = reach(*args, "--url", url, code=1).stderr.splitlines()
        reach("check", "graph.json", "--url", url)
    names_all(line, url, "reach dev")


def test_json_is_what_the_http_route_returns(reach, lead, worker):
    run = lead.run([node("a")])
    request = lead.named("ana").ask("review", "lead")
    wait_for(lambda: lead.status("worker") == "idle")
    routes = {
        "agents": "/v1/agents",
        "agents show worker": "/v1/agents/worker",
        "members": "/v1/members",
        "runs": "/v1/runs",
        f"runs show {run['run_id']}": f"/v1/runs/{run['run_id']}",
        f"trace {run['trace_id']}": f"/v1/traces/{run['trace_id']}",
        "requests": "/v1/requests",
        f"requests show {request['req_id']}": f"/v1/requests/{request['req_id']}",
        "inbox": "/v1/inbox",
    }
    for command, path in routes.items():
        assert lead.get(path) == reach.json(*command.split()), command
    assert reach.json("route", "echo") == lead.post("/v1/route", intent="echo")
    assert (
        reach.json("call", "no_such_skill", code=1)
        == lead.http.post("/v1/calls", json={"intent": "no_such_skill"}).json()
    )


def test_agents_and_members_are_listed_added_and_removed(reach, worker):
    names_all(reach("agents").stdout, "worker", "clerk", "idle", "echo")
    names_all(reach("agents", "show", "worker").stdout, "worker", "give_up")
    names_all(reach("agents", "show", "wroker", code=1).stderr, "worker")
    reach("members", "add", "security")
    names_all(reach("members").stdout, "lead", "security", "worker")
    reach("agents", "remove", "worker")
    assert worker.stopped()["reason"] == "removed"


def test_call_prints_the_result_or_the_cause(reach, worker):
    assert json.loads(reach("call", "echo", "--payload", '{"n": 1}').stdout) == {"n": 1}
    reach.write("payload.json", '\ufeff{\r\n  "n": 2\r\n}\r\n')
    answers = [reach.json("call", "echo", "--payload", "@payload.json", "--key", "k", "--as", "ana") for _ in range(2)]
    assert [(answer["result"], answer["deduplicated"]) for answer in answers] == [({"n": 2}, False), ({"n": 2}, True)]
    assert worker.attempts[-1].frame["from"] == "ana"
    names_all(reach("call", "give_up", code=1).stderr, "HANDLER_FAILED", "out of ink")


def test_a_detached_call_is_a_run_of_one_node(reach, lead, worker):
    run_id = reach.json("call", "hold", "--payload", '{"n": 1}', "--detach")["run_id"]
    worker.started().release()
    assert pluck(lead.ended(run_id)["nodes"].values(), "output") == [{"n": 1}]


def test_run_follows_a_graph_to_its_end(reach, worker):
    args = ["run", reach.write("graph.json", GRAPH), "--input", '{"topic": "rust"}', "--key", "k"]
    done = reach(*args)
    names_all((done.stdout + done.stderr).lower(), "collect", "write", "worker", "succeeded")
    assert pluck(reach.json(*args)["nodes"], "output") == [{"topic": "rust"}, {}]
    assert len(worker.attempts) == 2
    failed = reach("run", reach.write("bad.json", {"nodes": [node("print", intent="give_up")]}), code=1)
    names_all(failed.stdout + failed.stderr, "print", "out of ink")


def test_a_detached_run_is_watched_cancelled_and_retried(reach, lead, worker):
    run_id = reach("run", reach.write("graph.json", {"nodes": [node("a", intent="hold")]}), "--detach").stdout.strip()
    node_when(lead, run_id, "a", "RUNNING")
    watcher = reach.start("runs", "watch", run_id)
    watcher.wait_for_output("worker")
    reach("runs", "cancel", run_id)
    assert watcher.wait() == 1
    names_all(reach("runs").stdout, run_id, "CANCELLED")
    retry = reach.start("runs", "retry", run_id)
    worker.started(2).release()
    assert (retry.wait(), lead.ended(run_id)["state"]) == (0, "SUCCEEDED")
    assert "CANCELLED" not in retry.stderr
    assert "nothing to retry" in reach("runs", "retry", run_id).stderr


def test_a_fan_out_is_shown_by_its_items(reach, worker):
    graph = {"input": {"list": [1, 2, 3]}, "nodes": [node("each", for_each="input.list")]}
    assert "each: SUCCEEDED, 3 of 3 items done\n" in reach("run", reach.write("graph.json", graph)).stderr


def test_call_says_whose_approval_it_waits_for(reach, lead, join):
    join("dba", {"drop": Skill(BASICS["echo"], requires_approval="lead")})
    calling, request = reach.start("call", "drop", "--as", "ana"), asked(lead)
    calling.wait_for_output(request["req_id"])
    lead.respond(request, "approve")
    assert calling.wait() == 0


def test_long_ids_that_differ_only_at_their_ends_are_told_apart(reach, lead, worker):
    run = lead.run([node(f"reproject_the_whole_image_{n:04}") for n in range(2)])
    names_all(reach("runs", "show", run["run_id"]).stdout, "…age_0000", "…age_0001")


def test_show_draws_the_timeline_and_the_critical_path(reach, lead, worker):
    nodes = [node("start"), node("quick", "start"), node("slow", "start", intent="hold"), node("end", "quick", "slow")]
    run_id = lead.submit(nodes)
    node_when(lead, run_id, "quick", "SUCCEEDED")
    worker.started(skill="hold").release()
    lead.ended(run_id)
    shown = reach("runs", "show", run_id).stdout
    names_all(shown, "quick", "waiting", "working")
    path = shown.lower().rpartition("critical path")[2]
    assert re.findall("start|quick|slow|end", path) == ["start", "slow", "end"]
    mermaid = reach("runs", "show", run_id, "--format", "mermaid").stdout
    assert (mermaid.split()[0], mermaid.count("-->"), "quick" in mermaid) == ("flowchart", 4, True)


def test_a_run_of_2000_nodes_is_shown_in_a_screenful_or_two_and_whole_as_json(reach, join):
    join("worker", BASICS, concurrency=64)
    nodes = [node(f"n{n}", *([f"n{n - 100}"] if n >= 100 else [])) for n in range(2000)]
    run = reach.json("run", reach.write("graph.json", {"nodes": nodes}))
    assert pluck(run["nodes"], "state") == ["SUCCEEDED"] * 2000
    lines = reach("runs", "show", run["run_id"]).stdout.splitlines()
    assert (len(lines) <= 120, max(map(len, lines)) <= 160) == (True, True), lines


def test_trace_prints_runs_calls_and_requests_as_a_tree(reach, lead, worker):
    run_id = lead.submit([node("a", intent="relay", payload={"intent": "echo"}), approval("ok")], graph_name="report")
    lead.respond(asked(lead), "approve")
    lines = reach("trace", lead.ended(run_id)["trace_id"]).stdout.splitlines()

    assert reach("trace", run_id).stdout.splitlines() == lines

    def depth(word):
        [line] = [line for line in lines if word in line]
        return re.search(r"\w", line).start()

    assert depth("report") < depth("relay") == depth("approval") < depth("echo")


@pytest.mark.parametrize(
    ("verb", "actor", "status", "code"),
    [("approve", "lead", "approved", 0), ("reject", "lead", "rejected", 1), ("cancel", "ana", "cancelled", 1)],
)
def test_a_request_is_made_listed_answered_and_waited_for(reach, lead, verb, actor, status, code):
    request = reach.json("requests", "create", "review", "lead", "--payload", '{"pr": 7}', "--as", "ana")
    req_id = request["req_id"]
    names_all(reach("requests").stdout, req_id, "ana")
    assert req_id not in reach("requests", "--as", "ana").stdout
    waiter = reach.start("requests", "wait", req_id, "--as", "ana")
    reach("requests", verb, req_id, "--as", actor)
    assert (waiter.wait(), get_request(lead, request)["status"]) == (code, status)
    assert req_id not in reach("requests").stdout


def test_a_plan_is_laid_out_for_a_person_and_rejected_with_a_suggestion(reach, lead):
    plan = {"summary": "Split the parser.", "files": ["a.py", "b.py"], "risk": "high", "change_count": 41}
    request = lead.named("ana").ask("plan", "lead", plan)
    shown = reach("requests", "show", request["req_id"]).stdout
    names_all(shown, "Split the parser.", "a.py", "b.py", "high", "41", "ana")
    assert "{" not in shown
    reach("requests", "reject", request["req_id"], "--reason", "too wide", "--suggestion", "one file")
    assert get_request(lead, request)["response_payload"] == {"reason": "too wide", "suggestion": "one file"}
    names_all(reach("requests", "approve", request["req_id"], code=1).stderr, "ALREADY_RESOLVED", "rejected")


def test_a_message_is_sent_and_read_once(reach):
    names_all(reach("send", "lead", "good morning", "--as", "ana").stdout, "lead", "wait")
    names_all(reach("send", "laed", "hello", code=1).stderr, "lead")
    names_all(reach("inbox").stdout, "ana", "good morning")
    assert reach.json("inbox")["messages"] == []


def test_users_text_cannot_drive_the_terminal_or_forge_a_line(reach, lead, join):
    text = "x\x1b[2J\x9b1m\u202e\r\nFORGED"

    def misbehave(attempt):
        attempt.progress(text)
        raise Fail(text, permanent=True)

    join("w", {"work": Skill(misbehave, description=text, examples=[text]), "text": lambda _: text}, role=text)
    ana = lead.named("ana")
    ana.send("lead", text)
    req_id = ana.ask("plan", "lead", {"summary": text, "files": [text], "risk": text, text: text})["req_id"]
    graph = {"graph_name": text, "nodes": [node("a", intent="work")]}
    run = lead.run(**graph)
    commands = {
        0: ["agents", "agents show w", "call text", "inbox", "requests", f"requests show {req_id}", "runs"],
        1: ["call work", f"run {reach.write('graph.json', graph)}", f"runs watch {run['run_id']}"],
        2: [f"check {reach.write('bad.json', {'nodes': [node('a', text)], text: 1})}"],
    }
    commands[0] += [
        f"runs show {run['run_id']}",
        f"runs show {run['run_id']} --format mermaid",
        f"trace {run['trace_id']}",
    ]
    for code, lines in commands.items():
        for line in lines:
            done = reach(*line.split(), code=code)
            assert not re.search("[\x1b\x9b\u202e]|^FORGED", done.stdout + done.stderr, re.MULTILINE), line


def test_runs_list_is_the_same_as_runs(lead, join, reach):
    join("w", BASICS)
    run_id = lead.run([node("a")])["run_id"]
    assert run_id in reach("runs", "list").stdout
    assert reach.json("runs", "list", "--state", "failed")["runs"] == []


def test_agents_show_says_when_the_agent_joined_and_not_that_it_has_worked_since(lead, join, reach):
    join("w", BASICS)
    lead.submit([node("a", intent="hold")])
    shown = wait_for(lambda: reach("agents", "show", "w").stdout, lambda text: "working" in text)
    assert shown.startswith("w: working, online since ")
