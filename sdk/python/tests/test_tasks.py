"""Boards of tasks, as a Python program sees them."""

import asyncio
import json

import pytest

from agent_reach import (
    AlreadyResolvedError,
    InvalidArgumentError,
    PermissionDeniedError,
    SyncOrchestrator,
    _timing,
)
from agent_reach._hub_connection import HubConnection
from harness import Proxy, background, wait_for
from harness.waiting import DEADLINE


def states(client, board="main"):
    return [task.state for task in client.list_tasks(board)]


def test_a_board_from_its_first_task_to_its_end(client, agent):
    coder = agent(role="coder")
    assert (client.list_tasks("work"), client.claim_task(board="work")) == ([], None)
    tasks = [{"id": "write", "title": "Write it", "role": "coder"}, {"id": "check", "depends_on": ["write"]}]
    board = client.add_tasks(tasks, "work")
    assert board.added == ["write", "check"]
    assert [(task.state, task.blocked_by) for task in client.list_tasks("work")] == [
        ("READY", []),
        ("PENDING", ["write"]),
    ]
    assert client.claim_task(board="work") is None

    task = asyncio.run(coder.claim_task(board="work"))
    assert (task.id, task.title, task.holder, task.run_id) == ("write", "Write it", "worker", board.run_id)
    with pytest.raises(AlreadyResolvedError):
        client.claim_task("write", board="work")
    with pytest.raises(PermissionDeniedError):
        client.finish_task("write", board="work")
    assert asyncio.run(coder.finish_task("write", "done", {"lines": 2**60}, "work")).state == "SUCCEEDED"

    assert client.claim_task("check", 0, "work").parent_results == {"write": {"lines": 2**60}}
    assert "no time" in client.finish_task("check", "failed", "no time", "work").error.message
    assert client.release_task("check", "work").state == "READY"
    client.claim_task(board="work")
    assert client.finish_task("check", "released", board="work").state == "READY"

    closed = client.close_board("work")
    assert (closed.run_id, closed.board, closed.open) == (board.run_id, "work", False)
    client.finish_task(client.claim_task(board="work").id, board="work")
    assert client.wait_for_completion(board.run_id).outputs == {"write": {"lines": 2**60}, "check": None}
    assert [task.result for task in client.list_tasks(board.run_id)] == [{"lines": 2**60}, None]


def test_a_claim_waits_through_many_polls(client, monkeypatch):
    polls = []
    send = HubConnection.unary

    async def send_and_note(hub, rpc, request):
        response = await send(hub, rpc, request)
        polls.append(request)
        return response

    monkeypatch.setattr(_timing, "_MAX_POLL_MS", 10)
    monkeypatch.setattr(HubConnection, "unary", send_and_note)
    client.add_tasks([{"id": "for_another", "role": "coder"}])
    claim = background(client.claim_task, None, None)
    wait_for(lambda: len(polls) > 3)
    client.add_tasks([{"id": "late"}])
    assert claim.result(DEADLINE).id == "late"
    assert client.claim_task(wait_ms=30) is None


def test_a_change_whose_answer_is_lost_is_made_once(client, hub, own, transport):
    proxy = own(Proxy(hub.url))
    remote = SyncOrchestrator(proxy.url, transport=transport)

    def lose_answer(change, expected_states):
        # This opens the connection that is to be stalled.
        remote.list_tasks()
        proxy.stall(up=False)
        answer = background(change)
        wait_for(lambda: states(client) == expected_states)
        proxy.cut()
        return answer.result(DEADLINE)

    board = lose_answer(lambda: remote.add_tasks([{"id": "a"}, {"id": "b"}]), ["READY", "READY"])
    assert lose_answer(remote.claim_task, ["RUNNING", "READY"]).id == "a"
    assert lose_answer(lambda: remote.finish_task("a", "failed"), ["FAILED", "READY"]).state == "FAILED"
    assert lose_answer(lambda: remote.release_task("a"), ["READY", "READY"]).state == "READY"
    assert lose_answer(remote.close_board, []).run_id == board.run_id


def test_a_list_has_every_page(client):
    ids = [f"t{number}" for number in range(1001)]
    client.add_tasks({"id": id} for id in ids)
    assert [task.id for task in client.list_tasks()] == ids


def test_the_task_tools_pass_through(client):
    assert {"add_tasks", "list_tasks", "claim_task", "finish_task"} <= {tool["name"] for tool in client.team_tools()}

    def use(name, given=None):
        return json.loads(client.dispatch_tool(name, given))

    assert use("add_tasks", '{"tasks": [{"id": "a"}]}')["added"] == ["a"]
    assert use("claim_task")["task"]["id"] == "a"
    assert use("claim_task", {"wait_ms": 1})["task"] is None
    use("finish_task", {"id": "a", "result": "fine"})
    assert use("list_tasks")["tasks"][0]["result"] == "fine"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda client: client.add_tasks({"id": "a"}), "`tasks` must be a list"),
        (lambda client: client.add_tasks([{"id": "a", "titel": "A"}]), r"tasks\[0\].titel.*did you mean `title`"),
        (lambda client: client.claim_task(wait_ms="1s"), "`wait_ms` must be from 0 ms"),
        (lambda client: client.finish_task("a", {"lines": 3}), "outcome: must be one of done, failed, released"),
    ],
)
def test_a_mistake_is_named(env, mistake, message):
    with pytest.raises(InvalidArgumentError, match=message):
        mistake(SyncOrchestrator())
