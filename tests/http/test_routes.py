"""Each route answers with the documented fields."""

import re

import pytest

from harness import Skill, background, stays, wait_for
from system.support import BASICS, approval, echo, first_then, give_up, node, pages, pluck

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z")


def has(answer, **fields):
    assert {name: answer[name] for name in fields} == fields


def test_agents_are_listed_shown_and_removed(lead, join):
    assert lead.get("/v1/agents") == {"agents": [], "next_page_token": ""}
    agent = join("新闻", {"echo": Skill(echo, delivery="at_most_once", timeout_ms=5)}, role="collector")
    shown = lead.get("/v1/agents/新闻")
    has(shown, agent_id="新闻", role="collector", status="idle")
    has(shown["skills"][0], name="echo", delivery="at_most_once", timeout_ms=5, examples=[], requires_approval=None)
    assert lead.get("/v1/agents")["agents"] == [shown]
    has(lead.delete("/v1/agents/新闻"), agent_id="新闻")
    has(agent.stopped(), reason="removed")


def test_a_member_is_added_once(lead):
    for _ in range(2):
        has(lead.post("/v1/members", name="auditor"), name="auditor")
    assert pluck(lead.get("/v1/members")["members"], "name") == ["auditor", "lead"]


def test_a_route_is_explained_and_nothing_is_called(lead, join):
    agent = join("worker", BASICS)
    route = lead.post("/v1/route", intent="echo", payload={})
    assert route["chosen"] == {"skill": "echo", "agent_id": "worker"}
    has(route["candidates"][0], skill="echo", semantic=1, constraint=1, score=1, verdict="chosen")
    assert lead.post("/v1/route", intent="no_such_skill")["chosen"] is None
    assert agent.attempts == []


def test_a_whole_envelope_makes_a_call_that_can_be_got_by_its_key(lead, join):
    join("worker", BASICS)
    retry = {"max_retries": 3, "backoff": "exponential", "backoff_base_ms": 500, "backoff_multiplier": 2.0}
    header = {"version": "1.0", "trace_id": "5c1e77a0b94d3f28", "span_id": "02ab6c41f7e9d355", "parent_span_id": None}
    header |= {"max_hops": 8, "timeout_ms": 30000, "max_duration_ms": 300000, "queue_timeout_ms": 30000}
    envelope = {"reach": header | {"retry_policy": retry}, "from": "lead", "to": "worker", "intent": "echo"}
    envelope |= {
        "payload": {"topic": "rust"},
        "idempotency_key": "order/17 ?%",
        "priority": "normal",
        "strategy": "best",
    }
    envelope["routing"] = {"semantic_weight": 0.7, "constraint_weight": 0.3, "min_score": 0.6}
    outcome = {"result": {"topic": "rust"}, "skill": "echo", "agent_id": "worker", "attempts": 1}
    has(lead.post("/v1/calls", envelope), **outcome, deduplicated=False, trace_id=header["trace_id"].zfill(32))
    has(lead.post("/v1/calls", envelope), **outcome, deduplicated=True)
    has(lead.get("/v1/calls/order%2F17%20%3F%25"), **outcome, state="succeeded")
    has(lead.post("/v1/calls/order%2F17%20%3F%25/cancel"), **outcome, state="succeeded")


def test_a_call_is_listed_summed_and_linked_to(lead, join):
    join("worker", {"spend": Skill(lambda attempt: attempt.usage(usd=0.5).payload, concurrency={"limit": 2})})
    has(lead.get("/v1/agents/worker")["skills"][0], concurrency={"limit": 2, "by": ""}, rate=None)
    fields = {"labels": {"customer": "acme"}, "budget": {"usd": 5}}
    has(lead.call("spend", key="k", **fields), **fields, usage={"usd": 0.5})
    [call] = lead.get("/v1/calls", label="customer=acme", since="1h")["calls"]
    has(call, **fields, idempotency_key="k", usage={"usd": 0.5}, progress=None, **{"from": "lead"})
    assert all(map(TIME.fullmatch, [call["created_at"], call["finished_at"]]))
    group = {"name": "spend", "usage": {"usd": 0.5}, "steps": []}
    assert lead.get("/v1/usage") == {"groups": [group], "total": {"usd": 0.5}}
    assert TIME.fullmatch(lead.post("/v1/calls/k/watch-link")["expires_at"])
    has(lead.run([node("a", intent="spend")], **fields), **fields, usage={"usd": 0.5})


def test_a_run_is_made_cancelled_retried_listed_and_traced(lead, join):
    agent = join("worker", {"slow": first_then(lambda attempt: attempt.hold(), echo)})
    made = lead.post("/v1/runs", graph_name="daily", nodes=[node("a", intent="slow", payload={"n": 1})])
    has(made, graph_name="daily", state="RUNNING")
    path = f"/v1/runs/{made['run_id']}"
    agent.started()
    has(lead.post(f"{path}/cancel"), state="CANCELLED")
    has(lead.post(f"{path}/retry", force=True), state="RUNNING")
    agent.started(2).release()

    [step] = lead.get(path, wait_ms=25_000)["nodes"]
    has(step, id="a", state="SUCCEEDED", agent_id="worker", attempts=1, output={"n": 1}, error=None)
    times = [step["ready_at"], step["started_at"], step["finished_at"]]
    assert all(map(TIME.fullmatch, times))
    assert times == sorted(times)
    assert pluck(lead.get("/v1/runs", state="SUCCEEDED")["runs"], "run_id") == [made["run_id"]]
    assert lead.get("/v1/runs", state="FAILED")["runs"] == []
    [span] = lead.get(f"/v1/traces/{made['trace_id']}")["spans"]
    has(span, kind="run", id=made["run_id"])
    assert pluck(span["children"], "state") == ["cancelled", "succeeded"]


def test_a_graph_may_be_yaml_and_a_nodes_error_is_the_inner_object(lead, join):
    join("worker", {"give_up": give_up})
    made = lead.post("/v1/runs", "\ufeffnodes:\r\n\r\n  - {id: no, intent: give_up}\r\n")
    error = lead.ended(made["run_id"])["nodes"]["no"]["error"]
    assert (list(error), error["code"]) == (["code", "message", "details"], "HANDLER_FAILED")


def test_a_graph_is_saved_listed_paused_started_called_and_removed(lead, join):
    join("worker", BASICS)
    each = node("a", for_each="input.list", data_mapping={"n": "item"}, tolerate="5%")
    schedule = {"cron": "0 2 29 2 *", "timezone": "Europe/Oslo", "overlap": "allow"}
    graph = {"graph_name": "新闻", "description": "Reports.", "examples": ["the news"], "schedule": schedule}
    saved = lead.post("/v1/graphs", **graph, nodes=[each], output={"all": "a.results"})
    has(saved, **graph, version=1, changed=True, paused=False, runs_as="graph:新闻", saved_by="lead", skips=[])
    assert all(map(TIME.fullmatch, [saved["saved_at"], *saved["next_times"]]))
    has(lead.post("/v1/graphs/新闻/pause"), paused=True)
    has(lead.post("/v1/graphs/新闻/resume"), paused=False)
    has(lead.get("/v1/graphs")["graphs"][0], **graph, document="", versions=[])
    has(lead.get("/v1/graphs/新闻", version=1)["versions"][0], version=1, saved_by="lead")

    path = f"/v1/runs/{lead.post('/v1/graphs/新闻/runs', input={'list': [7]}, idempotency_key='k')['run_id']}"
    has(lead.get(path, wait_ms=25_000), graph_version=1, output={"all": [{"n": 7}]}, open=False, scheduled_for=None)
    [item] = lead.get(f"{path}/nodes/a/items", state="SUCCEEDED")["items"]
    has(item, index=0, item=7, input={"n": 7}, output={"n": 7}, error=None, used_fallback=False)
    has(lead.call("新闻", {"list": []}), result={"all": []}, skill="新闻", agent_id="graph:新闻")
    has(lead.delete("/v1/graphs/新闻"), graph_name="新闻")


def test_tasks_are_added_claimed_released_and_finished_and_an_open_run_is_closed(lead):
    added = lead.post("/v1/tasks", tasks=[{"id": "a", "title": "Build it"}])
    has(added, added=["a"])
    path = f"/v1/runs/{added['run_id']}"
    has(lead.post(f"{path}/nodes", "nodes: [{id: b, task: {title: Test it}, depends_on: [a]}]"), node_count=2)
    has(lead.get("/v1/tasks")["tasks"][1], id="b", title="Test it", state="PENDING", blocked_by=["a"], result=None)
    has(lead.post("/v1/tasks/claim")["task"], id="a", state="RUNNING", holder="lead", parent_results={})
    assert lead.post("/v1/tasks/claim") == {"task": None}
    has(lead.post("/v1/tasks/finish", id="a", outcome="failed"), state="FAILED")
    has(lead.post("/v1/tasks/release", id="a"), state="READY")
    has(lead.get(path)["nodes"][0]["task"], title="Build it", role="")
    has(lead.post("/v1/tasks/close"), board="main", open=False, nodes=[])
    has(lead.post(f"{path}/close"), state="RUNNING")


def test_requests_are_made_filtered_answered_and_cancelled(lead):
    lead.get("/v1/members")
    coder = lead.named("coder")
    plan, deploy = coder.ask("plan", "lead", "Split it.", expires_in_ms=600_000), lead.ask("deploy", "coder", {"n": 1})
    has(deploy, type="deploy", to="coder", payload={"n": 1}, status="pending", response_payload=None)
    assert re.fullmatch("deploy_[0-9a-f]{32}", deploy["req_id"])
    assert TIME.fullmatch(deploy["created_at"])
    assert lead.get("/v1/pending")["requests"] == [plan]
    has(lead.respond(plan, "reject", reason="vague"), status="rejected", response_payload={"reason": "vague"})
    has(lead.post(f"/v1/requests/{deploy['req_id']}/cancel"), status="cancelled")
    for query, found in [
        ({"to": "", "from": "", "type": "", "status": ""}, [plan, deploy]),
        ({"to": "lead"}, [plan]),
        ({"from": "lead"}, [deploy]),
        ({"type": "plan", "status": "rejected"}, [plan]),
        ({"status": "pending"}, []),
        ({"newest_first": "true"}, [deploy, plan]),
    ]:
        assert pluck(lead.get("/v1/requests", **query)["requests"], "req_id") == pluck(found, "req_id"), query


def test_the_caller_may_be_named_in_the_body_and_a_message_stays_until_it_is_acknowledged(lead):
    del lead.http.headers["reach-as"]
    lead.post("/v1/messages", {"from": "coder", "to": "*", "content": "done"})
    [message] = lead.inbox(**{"from": "lead"})
    has(message, type="broadcast", content="done", **{"from": "coder"})
    assert lead.post("/v1/inbox/ack", {"from": "lead", "ids": [message["id"]]}) == {"acknowledged": 1}
    assert lead.inbox(**{"from": "lead"}) == []


def test_a_tools_body_is_its_input_and_its_answer_has_what_is_pending(lead, join):
    names = "list_teammates spawn_teammate send_message broadcast read_inbox submit_plan request_shutdown "
    names += "respond_to_request wait_for_response find_skills delegate wait_for_result cancel_call run_graph get_run "
    names += "add_tasks list_tasks claim_task finish_task"
    assert sorted(pluck(lead.get("/v1/tools")["tools"], "name")) == sorted(names.split())
    agent = join("worker", BASICS)
    request = agent.client.ask("plan", "lead", "Split it.")
    for _ in range(2):
        used = lead.post("/v1/tools/delegate?idempotency_key=once", intent="echo", payload={"n": 1})
    assert (used["error"], len(agent.attempts)) == (None, 1)
    assert request["req_id"] in used["pending"]
    assert "worker" in lead.http.post("/v1/tools/list_teammates").json()["text"]


def test_a_users_json_comes_back_as_it_was_written(lead):
    text = r'{"z":10,"a":1.0,"big":9223372036854775809,"e":1E400,"nul":"\u0000","中":"🧑‍🚀"}'
    lead.post("/v1/messages", f'{{"to": "lead", "content": {text}}}')
    assert text in lead.http.get("/v1/inbox").text


def test_a_traceparent_header_gives_the_trace(lead, join):
    join("worker", BASICS)
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    lead.http.headers["traceparent"] = f"00-{trace_id}-00f067aa0ba902b7-01"
    made = [lead.call("echo"), lead.post("/v1/runs", nodes=[node("a")]), lead.ask("deploy", "worker")]
    assert pluck(made, "trace_id") == [trace_id] * 3


@pytest.mark.parametrize("field", ["agents", "members", "runs", "requests", "messages", "nodes"])
def test_pages_give_each_item_once_and_in_order(lead, join, field):
    for name in "abcde":
        join(name)
        run_id = lead.submit([approval(step, to="a") for step in "vwxyz"])
        lead.named(name).send("lead", name)
    wait_for(lambda: len(lead.named("a").pending()) == 25)
    path = {"messages": "/v1/inbox", "nodes": f"/v1/runs/{run_id}"}.get(field, f"/v1/{field}")

    def ids(items):
        return [next(iter(item.values())) for item in items]

    whole = ids(lead.get(path)[field])
    assert len(whole) >= 5
    expected = [whole[start : start + 2] for start in range(0, len(whole), 2)]
    assert [ids(page) for page in pages(lead, path, field, page_size=2)] == expected


@pytest.mark.parametrize("thing", ["call", "run", "request", "inbox"])
def test_wait_ms_holds_the_answer_until_the_thing_has_ended(lead, join, thing):
    agent = join("worker", BASICS)
    background(lead.call, "hold", key="k")
    run_id, request = lead.submit([node("a", intent="hold")]), lead.ask("deploy", "worker")
    agent.started(2)
    path, field, before = {
        "call": ("/v1/calls/k", "state", "running"),
        "run": (f"/v1/runs/{run_id}", "state", "RUNNING"),
        "request": (f"/v1/requests/{request['req_id']}", "status", "pending"),
        "inbox": ("/v1/inbox", "messages", []),
    }[thing]
    assert lead.get(path, wait_ms=50)[field] == before

    waiting = background(lead.get, path, wait_ms=10**12)
    stays(waiting.done, False)
    agent.client.respond(request, "approve")
    for attempt in agent.attempts:
        attempt.release()
    assert waiting.result(30)[field] != before


@pytest.mark.slow
def test_no_wait_is_longer_than_the_cap(lead):
    assert lead.inbox(wait_ms=3_600_000) == []
