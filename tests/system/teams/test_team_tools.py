"""The tools that the hub gives to model loops."""

import pytest

from harness import background, stays
from system.support import BASICS, asked, names_all, node, pluck

TOOLS = """list_teammates spawn_teammate send_message broadcast read_inbox submit_plan request_shutdown
respond_to_request wait_for_response find_skills delegate wait_for_result cancel_call run_graph get_run
add_tasks list_tasks claim_task finish_task"""


def use(client, name, /, **fields):
    return client.post(f"/v1/tools/{name}", fields)


def result(client, name, /, **fields):
    answer = use(client, name, **fields)
    assert answer["error"] is None, answer
    return answer["result"]


def test_every_tool_has_a_description_and_a_schema(lead):
    tools = lead.get("/v1/tools")["tools"]
    assert sorted(pluck(tools, "name")) == sorted(TOOLS.split())
    assert all(tool["description"] and tool["input_schema"]["type"] == "object" for tool in tools)


def test_a_plan_is_submitted_shown_as_pending_answered_and_waited_for(lead, join):
    coder = join("coder").client
    req_id = result(coder, "submit_plan", plan="Tidy up.")["req_id"]
    waiter = background(result, coder, "wait_for_response", req_id=req_id)
    stays(waiter.done, False)
    answer = use(lead, "list_teammates")
    names_all(answer["text"], "coder", f"<pending-requests>\n[{req_id}] type=plan from=coder\n</pending-requests>")
    assert use(lead, "respond_to_request", req_id=req_id, decision="reject", reason="later")["pending"] == ""
    names_all(str(waiter.result()), "rejected", "later")


def test_messages_are_sent_and_read_once(lead, join):
    coder = join("coder").client
    result(lead, "send_message", to="coder", content="one")
    result(lead, "broadcast", content="two")
    assert pluck(result(coder, "read_inbox")["messages"], "content") == ["one", "two"]
    assert result(coder, "read_inbox")["messages"] == []


def test_work_is_delegated_and_a_shutdown_asked_for(lead, join):
    worker = join("w", BASICS)
    assert result(lead, "delegate", intent="echo", payload={"n": 1}) == {"n": 1}
    run_id = result(lead, "run_graph", nodes=[node("a", payload={"n": 2})])["run_id"]
    lead.ended(run_id)
    assert pluck(result(lead, "get_run", run_id=run_id)["nodes"], "output") == [{"n": 2}]
    result(lead, "request_shutdown", agent_id="w", reason="done")
    assert asked(worker.client)["type"] == "shutdown"


@pytest.mark.parametrize(
    ("name", "fields", "named"),
    [
        ("send_mesage", {}, "send_message"),
        ("send_message", {"content": "x"}, "to"),
        ("send_message", {"to": "laed", "content": "x"}, "lead"),
        ("respond_to_request", {"req_id": "plan_1", "decision": "maybe"}, "approve"),
        ("wait_for_response", {"req_id": "plan_1"}, "plan_1"),
        ("delegate", {"intent": "no_such_skill"}, "no_such_skill"),
        ("run_graph", {"nodes": [node("a", "ghost")]}, "ghost"),
        ("spawn_teammate", {"name": "alice", "role": "coder"}, "reach up"),
    ],
)
def test_what_goes_wrong_is_an_answer_that_a_model_can_act_on(lead, name, fields, named):
    answer = use(lead, name, **fields)
    names_all(answer["error"]["message"], named)
    names_all(answer["text"], named)


def test_messages_stay_until_the_next_reading_shows_that_they_arrived(lead, join):
    coder = join("coder").client
    lead.send("coder", "one")

    def read(key, **fields):
        answer = coder.post(f"/v1/tools/read_inbox?idempotency_key={key}", fields)
        return pluck(answer["result"]["messages"], "content")

    assert read("lost") == ["one"]
    assert pluck(coder.inbox(), "content") == ["one"]
    assert read("lost") == ["one"]
    assert read("after-a-timeout", again=True) == ["one"]
    lead.send("coder", "two")
    assert read("next") == ["two"]
    assert (read("last"), coder.inbox()) == ([], [])


def test_null_stands_for_an_optional_argument_that_is_left_out(lead, join):
    coder = join("coder", BASICS).client
    assert result(coder, "submit_plan", plan={"summary": "Tidy up."}, to=None, revises=None)["to"] == "lead"
    assert result(lead, "delegate", intent="echo", payload=None, to=None) == {}
    assert result(coder, "read_inbox", wait_ms=None)["messages"] == []
    run = result(lead, "run_graph", nodes=[node("a", payload=None, data_mapping=None)], input=None)
    assert lead.ended(run["run_id"])["state"] == "SUCCEEDED"
    assert use(lead, "delegate", intent=None)["error"]["details"]["field"] == "intent"
