"""The client that each SDK offers: calls, graphs, plans, messages and the team tools."""

from harness import Skill, background, refused
from system.support import asked, at_once, echo, give_up, node, pluck


def test_calls_with_no_key_each_run_and_calls_with_one_key_run_once(agent, join):
    other = join("other", {"ticket": lambda attempt: attempt.key})
    unkeyed = at_once(lambda _: agent.use("call", intent="ticket", payload={})["result"], range(4))
    assert len(set(unkeyed)) == 4
    assert [agent.use("call", intent="ticket", payload={}, key="k") for _ in range(2)] == [{"result": "k"}] * 2
    assert [attempt.frame["from"] for attempt in other.attempts] == [agent.id] * 5


def test_an_error_keeps_its_code_and_a_long_one_arrives_whole(agent, join):
    join("other", {"strict": Skill(echo, input_schema={"n": {"type": "integer"}}), "give_up": give_up})
    agent.use("call", intent="strict", payload={"n": 1}, key="taken")
    for code, op, fields in [
        ("NO_ROUTE", "call", {"intent": "no_such_skill", "payload": {}}),
        ("NOT_FOUND", "call", {"intent": "strict", "payload": {}, "to": "nobody"}),
        ("INVALID_PAYLOAD", "call", {"intent": "strict", "payload": {"n": "one"}}),
        ("KEY_CONFLICT", "call", {"intent": "strict", "payload": {"n": 2}, "key": "taken"}),
        ("HANDLER_FAILED", "call", {"intent": "give_up", "payload": {}}),
        ("HANDLER_FAILED", "stream", {"intent": "give_up", "payload": {}}),
        ("NO_ROUTE", "stream", {"intent": "no_such_skill", "payload": {}}),
        ("INVALID_GRAPH", "graph", {"nodes": [node("a", "a")]}),
        ("HANDLER_FAILED", "graph", {"nodes": [node("a", intent="give_up")]}),
        ("NOT_FOUND", "send", {"to": "nobody", "content": "hello"}),
    ]:
        assert agent.use(op, **fields) == {"error": code}, (op, fields)

    # An error that is too long for gRPC's trailers keeps its details too.
    for count in [12, 90]:
        nodes = [node(f"n{number}", f"{'财经' * 40}{number}") for number in range(count)]
        whole = refused("INVALID_GRAPH", agent.lead.submit, nodes).details["faults"]
        faults = agent.use("graph", nodes=nodes, with_details=True)["details"]["faults"]
        assert (len(faults), pluck(faults, "message")) == (count, pluck(whole, "message"))


def test_a_stream_gives_the_reports_and_then_the_result(agent, join):
    reports = [{"note": "one\ntwo \0 三", "data": {"n": 2**63 + 1}}, {"note": "", "data": [1]}]

    def report(attempt):
        for each in reports:
            attempt.progress(**each)
        return "done"

    join("other", {"report": report})
    assert agent.use("stream", intent="report", payload={}) == {"progress": reports, "chunks": [], "result": "done"}


def test_a_graph_binds_its_nodes_and_gives_their_outputs(agent, join):
    count = Skill(
        lambda attempt: len(attempt.payload["texts"]), input_schema={"texts": {"type": "array", "required": True}}
    )
    join("other", {"count": count})
    nodes = [node("collect", payload={"items": ["a", "b"]}), node("count", "collect", intent="count")]
    assert agent.use("graph", nodes=nodes) == {"outputs": {"collect": {"items": ["a", "b"]}, "count": 2}}


def test_a_plan_waits_for_the_answer_of_lead(agent, lead):
    for plan, stored, decision, answer, status in [
        (
            "Split it.",
            {"plan_summary": "Split it."},
            "reject",
            {"reason": "vague", "suggestion": "list files"},
            "rejected",
        ),
        (
            {"summary": "Split", "files": ["a.rs"]},
            {"plan_summary": "Split", "affected_files": ["a.rs"]},
            "approve",
            {},
            "approved",
        ),
    ]:
        waiting = background(agent.use, "plan", plan=plan)
        request = asked(lead)
        assert (request["type"], request["from"], request["payload"]) == ("plan", agent.id, stored)
        lead.respond(request, decision, **answer)
        assert waiting.result(30) == {"status": status, "response_payload": answer}


def test_messages_go_both_ways_and_are_acknowledged_when_read(agent, lead):
    contents = ["a\0b 你好", {"n": 2**63 + 1}]
    for content in contents:
        assert agent.use("send", to="lead", content=content) == {}
        lead.send(agent.id, content)
    assert [(message["from"], message["content"]) for message in lead.inbox()] == [(agent.id, c) for c in contents]
    assert agent.use("inbox", wait_ms=0) == {"contents": contents}

    waiting = background(agent.use, "inbox", wait_ms=20_000)
    agent.wait_for("start", 4)
    lead.send("*", "all hands")
    assert waiting.result(30) == {"contents": ["all hands"]}


def test_a_model_is_given_the_team_tools_and_what_is_pending(agent, lead):
    tools = lead.get("/v1/tools")["tools"]
    functions = [{"name": t["name"], "description": t["description"], "parameters": t["input_schema"]} for t in tools]
    assert agent.use("tools", format="anthropic") == {"tools": tools}
    assert agent.use("tools", format="openai") == {"tools": [{"type": "function", "function": f} for f in functions]}
    assert agent.use("pending") == {"block": ""}

    req_id = lead.ask("deploy", agent.id)["req_id"]
    block = f"<pending-requests>\n[{req_id}] type=deploy from=lead\n</pending-requests>"
    assert agent.use("pending") == {"block": block}
    assert block in agent.use("tool", name="send_message", input={"to": "lead", "content": "soon"})["text"]
    assert pluck(lead.inbox(), "content") == ["soon"]
    assert "lead" in agent.use("tool", name="send_message", input={"to": "laed", "content": "x"})["text"]

    agent.use("tool", name="respond_to_request", input={"req_id": req_id, "decision": "reject", "reason": "Friday"})
    answered = lead.get(f"/v1/requests/{req_id}")
    assert (answered["status"], answered["decided_by"], answered["reason"]) == ("rejected", agent.id, "Friday")
