"""`/a2a`, the agent card, and `reach adopt a2a`."""

import asyncio
import contextlib
import sys
import uuid
from pathlib import Path

import httpx
import pytest
from a2a import helpers, types
from a2a.client import ClientConfig, create_client
from identity.tokens import SECRET, bearer

from harness import Cluster, Embedded, Process, RawAgent, Skill, background, refused, wait_for
from harness.client import messages
from harness.process import reserved_address
from system.saved.support import only_run, save
from system.support import asked, cancel, echo, give_up, hold, node, pluck

CARD = "/.well-known/agent-card.json"


def body(method, params):
    return {"json": {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, "headers": {"a2a-version": "1.0"}}


def rpc(client, method, **params):
    """The result, or the error's code."""
    reply = client.http.post("/a2a", **body(method, params)).json()
    return reply["result"] if "result" in reply else reply["error"]["code"]


@contextlib.contextmanager
def stream(client, method, **params):
    with client.http.stream("POST", "/a2a", **body(method, params)) as response:
        yield (event["result"] for event in messages(response))


def message(text, data=None, **fields):
    parts = [{"text": text}, *([] if data is None else [{"data": data}])]
    return {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": parts, **fields}


def send(client, sent, **configuration):
    return rpc(client, "SendMessage", message=sent, configuration=configuration)["task"]


def state(event):
    return (event.get("task") or event.get("statusUpdate") or event)["status"]["state"].removeprefix("TASK_STATE_")


@pytest.mark.parametrize("streaming", [True, False])
def test_the_official_client_calls_a_skill(lead, join, streaming):
    join("worker", {"shout": Skill(lambda attempt: attempt.payload["text"].upper(), description="Shouts.")})

    async def converse():
        async with httpx.AsyncClient(headers=lead.headers, trust_env=False) as http:
            client = await create_client(lead.url, ClientConfig(streaming=streaming, httpx_client=http))
            sent = helpers.new_text_message("quiet", role=types.Role.ROLE_USER)
            sent.metadata["skill"] = "shout"
            events = [event async for event in client.send_message(types.SendMessageRequest(message=sent))]
            return events, await client.get_task(types.GetTaskRequest(id=events[0].task.id))

    events, task = asyncio.run(converse())
    assert "QUIET" in map(helpers.get_stream_response_text, events)
    assert (task.status.state, task.artifacts[0].parts[0].text) == (types.TaskState.TASK_STATE_COMPLETED, "QUIET")


def test_the_card_has_the_teams_skills_for_those_who_may_see_them(own):
    hub = own(Embedded(auth_secret=SECRET))
    own(RawAgent(bearer(hub, "worker", "agent"), "worker", {"echo": echo}))
    public, viewer = hub.client().get(CARD), bearer(hub, "vic", "viewer")
    assert (public["skills"], list(public["securitySchemes"])) == ([], ["token"])
    assert public["capabilities"] == {"streaming": True, "pushNotifications": False, "extendedAgentCard": True}
    assert public["supportedInterfaces"][0]["url"] == f"{hub.url}/a2a"
    assert (
        pluck(viewer.get(CARD)["skills"], "id")
        == pluck(rpc(viewer, "GetExtendedAgentCard")["skills"], "id")
        == ["echo"]
    )
    sending = body("SendMessage", {"message": message("echo")})
    assert [client.http.post("/a2a", **sending).status_code for client in [hub.client(), viewer]] == [401, 403]
    task = send(bearer(hub, "ana", "agent"), message("echo"))
    assert rpc(bearer(hub, "ana", "agent", team="other"), "GetTask", id=task["id"]) == -32001


def test_a_saved_graph_is_on_the_card_and_its_task_is_followed_and_cancelled(lead, join):
    worker = join("worker", {"hold": hold})
    nodes = [node("a", intent="hold", data_mapping={"n": "input.n"})]
    save(lead, "report", nodes, description="Writes a report.", examples=["the news"], output={"pages": "a.n"})
    shown = {skill["id"]: skill for skill in lead.get(CARD)["skills"]}
    assert (list(shown), shown["report"]["description"]) == (["hold", "report"], "Writes a report.")

    task = send(lead, message("report", {"n": 1}), returnImmediately=True)
    held = worker.started()
    wait_for(lambda: state(rpc(lead, "GetTask", id=task["id"])), lambda seen: seen == "WORKING")
    assert state(rpc(lead, "CancelTask", id=task["id"])) == "CANCELED"
    wait_for(held.cancelled.is_set)
    assert lead.ended(only_run(lead, "report")["run_id"])["state"] == "CANCELLED"

    with stream(lead, "SendStreamingMessage", message=message("report", {"n": 7})) as events:
        worker.started(2).release()
        *_, artifact, last = events
    assert (artifact["artifactUpdate"]["artifact"]["parts"], state(last)) == ([{"data": {"pages": 7}}], "COMPLETED")


def test_numbers_keep_their_digits_and_a_message_id_has_one_outcome(lead, join):
    worker = join("worker", {"echo": Skill(echo, input_schema={"n": {"type": "integer"}})})
    sent = message("echo", {"n": 7, "id": 9007199254740993, "big": 2**70})
    first, again = send(lead, sent), send(lead, sent)
    assert (first, repr(first["artifacts"][0]["parts"])) == (again, repr(sent["parts"][1:]))
    assert [attempt.key for attempt in worker.attempts] == [sent["messageId"]]
    assert rpc(lead, "SendMessage", message=message("echo", {}) | {"messageId": sent["messageId"]}) == -32602
    assert state(send(lead, message("echo", {"n": 7.0}))) == "COMPLETED"


def test_a_task_outlives_its_stream_and_is_followed_through_another_gateway(own):
    hub = own(Cluster())
    lead, other = hub.client(), hub.client().via(hub.add_replica("gateway"))
    worker = own(RawAgent(lead, "worker", {"hold": hold}, concurrency=1))
    background(lead.call, "hold")
    blocker = worker.started(1)
    with stream(lead, "SendStreamingMessage", message=message("hold", {"n": 1})) as events:
        task = next(events)["task"]
    assert state(rpc(other, "GetTask", id=task["id"])) == "SUBMITTED"
    blocker.release()
    attempt = worker.started(2)
    with stream(other, "SubscribeToTask", id=task["id"]) as events:
        assert next(events)["task"]["id"] == task["id"]
        attempt.release()
        *_, artifact, last = events
    assert (artifact["artifactUpdate"]["artifact"]["parts"], state(last)) == ([{"data": {"n": 1}}], "COMPLETED")
    assert (rpc(other, "GetTask", id=task["id"])["artifacts"][0]["parts"], len(worker.attempts)) == (
        [{"data": {"n": 1}}],
        2,
    )
    assert rpc(other, "SubscribeToTask", id=task["id"]) == -32004


def test_progress_is_streamed_and_a_cancel_reaches_the_handler(lead, join):
    worker = join("worker", {"work": lambda attempt: attempt.hold(report_every=0.05)})
    with stream(lead, "SendStreamingMessage", message=message("work")) as events:
        task = next(events)["task"]
        next(event for event in events if "'tick'" in repr(event))
        assert state(rpc(lead, "CancelTask", id=task["id"])) == state(list(events)[-1]) == "CANCELED"
    wait_for(worker.started().cancelled.is_set)


@pytest.mark.parametrize(("decision", "ending"), [("approve", "COMPLETED"), ("reject", "REJECTED")])
def test_a_wait_for_approval_is_auth_required(lead, join, decision, ending):
    join("worker", {"deploy": Skill(echo, requires_approval="lead")})
    task, request = send(lead.named("ana"), message("deploy")), asked(lead)
    assert (state(task), request["req_id"] in task["status"]["message"]["parts"][0]["text"]) == ("AUTH_REQUIRED", True)
    with stream(lead, "SubscribeToTask", id=task["id"]) as events:
        assert state(next(events)) == "AUTH_REQUIRED"
        lead.respond(request, decision)
        assert state(list(events)[-1]) == ending


def test_tasks_are_listed_newest_first_by_context_and_state(lead, join):
    join("worker", {"echo": echo, "give_up": give_up})
    tasks = [send(lead, message(skill, contextId="talk")) for skill in ["echo", "give_up", "no_such"]]
    assert list(map(state, tasks)) == ["COMPLETED", "FAILED", "REJECTED"]
    send(lead, message("echo")), lead.run([node("a")])
    first = rpc(lead, "ListTasks", contextId="talk", pageSize=2)
    rest = rpc(lead, "ListTasks", contextId="talk", pageToken=first["nextPageToken"], includeArtifacts=True)
    assert pluck(first["tasks"] + rest["tasks"], "id") == pluck(tasks[::-1], "id")
    assert (first["totalSize"], rest["nextPageToken"], rest["tasks"]) == (3, "", tasks[:1])
    assert rpc(lead, "ListTasks", status="TASK_STATE_COMPLETED")["totalSize"] == 2
    assert rpc(lead, "ListTasks", statusTimestampAfter=tasks[2]["status"]["timestamp"])["totalSize"] == 2


def test_each_bad_request_gets_its_code(lead, join):
    join("worker", {"echo": echo})
    done = send(lead, message("echo"))["id"]
    cases = [
        (-32601, "Dance", {}),
        (-32602, "SendMessage", {}),
        (-32602, "SendMessage", {"message": message("", {})}),
        (-32001, "GetTask", {"id": lead.submit([node("a")])}),
        (-32001, "SendMessage", {"message": message("echo", taskId="none")}),
        (-32002, "CancelTask", {"id": done}),
        (-32003, "CreateTaskPushNotificationConfig", {"taskId": done}),
        (-32004, "SendMessage", {"message": message("echo", taskId=done)}),
        (-32005, "SendMessage", {"message": message("echo") | {"parts": [{"raw": "aGk="}]}}),
    ]
    assert [rpc(lead, method, **params) for _, method, params in cases] == [code for code, *_ in cases]
    old = {"json": {"jsonrpc": "2.0", "id": 1, "method": "message/send"}}
    for code, options in {-32700: {"content": "{"}, -32600: {"json": []}, -32009: old}.items():
        assert lead.http.post("/a2a", **options).json()["error"]["code"] == code


def test_an_agent_of_the_official_sdk_is_adopted(lead, adopt, own, tmp_path):
    address = own(reserved_address())
    outsider = own(Process(sys.executable, Path(__file__).with_name("a2a_agent.py"), address, cwd=tmp_path))
    outsider.wait_for_output("Uvicorn running")
    assert "` bad` is left out" in adopt("a2a", f"http://{address}").stderr
    skills = lead.get("/v1/agents/a2a-outside-helper")["skills"]
    assert pluck(skills, "name") == ["greet", "mirror", "ask", "linger", "sum", "cite"]
    assert lead.call("sum")["result"] == {"text": "The total is 1250 euros."}
    cited = {"text": "It is so.", "metadata": {"source": "page 7"}}
    assert lead.call("cite")["result"] == {"text": "It is so.", "parts": [cited]}
    assert lead.call("greet", {"text": "team"})["result"] == {"text": "hello, team"}
    assert lead.call("mirror", {"city": "Oslo"})["result"] == {"city": "Oslo"}
    with lead.events("/v1/calls", {"intent": "linger", "idempotency_key": "k"}) as events:
        assert next(event["progress"] for event in events if event.get("progress"))["note"] == "at work"
    cancel(lead, "k")
    wait_for((tmp_path / "cancelled").exists)
    wait_for((tmp_path / "cancelled").read_text, lambda tenant: tenant == "acme")
    assert "which city?" in refused("HANDLER_FAILED", lead.call, "ask").message
    outsider.kill()
    assert "refused" in refused("HANDLER_FAILED", lead.call, "greet").message


def test_an_address_with_no_card_is_refused(reach, hub):
    assert "card cannot be read" in reach("adopt", "a2a", f"{hub.url}/nowhere", code=1).stderr
