"""Requests, hooks, inboxes and the team tools."""

import asyncio
import json
from dataclasses import make_dataclass
from datetime import datetime, timedelta, timezone

import pytest

from agent_reach import (
    AgentNode,
    AgentStoppedError,
    AlreadyResolvedError,
    RequestStatus,
    SyncOrchestrator,
    TimedOutError,
)
from harness import background, wait_for


@pytest.fixture
def coder(env, transport):
    with SyncOrchestrator(name="编码员", transport=transport) as client:
        client.read_inbox()
        yield client


def test_a_plan_is_rejected_revised_and_approved(client, coder):
    first = coder.submit_plan({"summary": "rewrite it all", "risk": "high"})
    assert (first.req_type, first.from_agent, first.to_agent, first.status) == ("plan", "编码员", "lead", "pending")
    assert first.payload == {"plan_summary": "rewrite it all", "risk_level": "high"}
    assert abs(first.created_at - datetime.now(timezone.utc)) < timedelta(minutes=5)
    assert (
        client.get_pending() == client.list_requests(status=RequestStatus.PENDING) == [coder.get_request(first.req_id)]
    )
    assert f"[{first.req_id}] type=plan from=编码员" in client.pending_requests_block()
    with pytest.raises(TimedOutError):
        coder.wait_for_response(first.req_id, timeout_ms=20)

    waiting = background(coder.wait_for_response, first.req_id)
    client.respond(first.req_id, "reject", {"reason": "too much", "suggestion": "start small"})
    answer = waiting.result()
    assert answer.status is RequestStatus.REJECTED
    assert (answer.reason, answer.response_payload["suggestion"]) == ("too much", "start small")
    with pytest.raises(AlreadyResolvedError):
        client.respond(first.req_id, "approve")

    second = coder.submit_plan("start small", revises=first.req_id)
    assert (second.revises, client.respond(second.req_id, "approve").status) == (first.req_id, "approved")


def test_a_request_can_expire_or_be_withdrawn(client, coder):
    assert coder.wait_for_response(coder.create_request("review", "lead", expires_in_ms=1).req_id).status == "expired"
    assert coder.cancel_request(coder.create_request("review", "lead").req_id).status == "cancelled"


def test_a_hook_approves_only_by_returning(agent, client):
    node = agent()
    node.on_request("quote", lambda request: {"price": 2 * request.payload["count"]})
    node.on_request("typed", lambda request: make_dataclass("Quote", ["price"])(6))
    node.on_request("odd", lambda request: {"price": object()})

    def ask(kind, payload):
        return client.wait_for_response(client.create_request(kind, "worker", payload).req_id)

    for answer in [ask("quote", {"count": 3}), ask("typed", {})]:
        assert (answer.status, answer.response_payload) == ("approved", {"price": 6})
    for answer, cause in [(ask("quote", {}), "KeyError: 'count'"), (ask("odd", {}), "JSON")]:
        assert answer.status == "rejected"
        assert cause in answer.reason


def test_a_shutdown_with_no_hook_is_approved_even_if_the_clean_up_fails(env, serve, client, transport):
    node = AgentNode("worker", transport=transport)
    node.on_shutdown(lambda: 1 / 0)
    node.on_shutdown(lambda: node.send_message("lead", "bye"))
    serving = serve(node)
    assert client.wait_for_response(client.request_shutdown("worker", reason="done").req_id).status == "approved"
    serving.result()
    assert client.list_teammates()[0].status == "shutdown"
    assert [message.type for message in client.read_inbox()] == ["message", "shutdown_response"]


@pytest.mark.parametrize("ending", ["withdrawn", "rejected"])
def test_a_shutdown_that_ends_while_its_hook_decides_stops_nothing(agent, client, caplog, ending):
    caplog.set_level("INFO", "agent_reach")
    node = agent()
    hooks = {
        "withdrawn": lambda request: asyncio.to_thread(client.cancel_request, request.req_id),
        "rejected": lambda request: node.respond(request.req_id, "reject"),
    }

    @node.on_request("shutdown")
    async def end_it_and_agree(request):
        await hooks[ending](request)

    client.request_shutdown("worker")
    wait_for(lambda: "no longer stands" in caplog.text)
    assert client.list_teammates()[0].status == "idle"


def test_a_cancelled_serve_leaves_and_an_evicted_node_stays_stopped(env, client, transport):
    async def main():
        old, new = (AgentNode("worker", transport=transport) for _ in range(2))
        await old.connect()
        await new.connect()
        for _ in range(2):
            with pytest.raises(AgentStoppedError) as caught:
                await old.serve()
            assert caught.value.code == "EVICTED"
        assert (await new.list_teammates())[0].status == "idle"
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(new.serve(), 0.05)

    asyncio.run(main())
    wait_for(lambda: client.list_teammates()[0].status == "offline", timeout=10)


def test_a_message_stays_until_it_is_acknowledged(client, coder):
    assert client.send_message("编码员", False).delivery == "waiting"
    [message] = coder.read_inbox(ack=False)
    assert (message.type, message.from_agent, message.content) == ("message", "lead", False)
    assert coder.read_inbox() == [message]
    assert coder.read_inbox(wait_ms=20) == []

    waiting = background(client.read_inbox, wait_ms=None)
    assert [receipt.to_agent for receipt in coder.broadcast({"n": 1.0})] == ["lead"]
    assert [(message.type, repr(message.content)) for message in waiting.result()] == [("broadcast", "{'n': 1.0}")]


def test_the_tools_come_in_both_formats(client):
    anthropic = client.team_tools()
    openai = client.team_tools("openai")
    assert "spawn_teammate" in [tool["name"] for tool in anthropic]
    for ours, theirs in zip(anthropic, openai, strict=True):
        function = {"name": ours["name"], "description": ours["description"], "parameters": ours["input_schema"]}
        assert (len(ours), theirs) == (3, {"type": "function", "function": function})


def test_a_tool_takes_a_dict_or_text_and_never_raises(client, coder):
    message = {"to": "编码员", "content": "hello"}
    client.dispatch_tool("send_message", message)
    client.dispatch_tool("send_message", json.dumps(message))
    assert [message.content for message in coder.read_inbox()] == ["hello", "hello"]
    cases = [
        ("send_mesage", message, "send_message"),
        ("send_message", {"to": "laed", "content": "hello"}, "lead"),
        ("send_message", '{"to": ', "JSON"),
        ("send_message", {"to": object()}, "JSON"),
    ]
    for name, given, expected in cases:
        assert expected in json.loads(client.dispatch_tool(name, given))["error"]["message"]
