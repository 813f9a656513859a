"""`/a2a` and the agent card."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from a2a import types
from a2a.compat.v0_3 import types as old_types
from google.protobuf.json_format import ParseDict
from identity.tokens import SECRET, bearer
from interop.a2a_support import CARD, ask_caller, body, forecast, message, rpc, send, state, stream, words

from harness import Cluster, Embedded, Fail, RawAgent, Skill, background, wait_for
from system.saved.support import only_run, save
from system.support import asked, echo, give_up, hold, node, pluck


def old_message(text, *parts, **fields):
    """A message of 0.3."""
    return message(text, **fields) | {
        "kind": "message",
        "role": "user",
        "parts": [{"kind": "text", "text": text}, *parts],
    }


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
    old_card = old_types.AgentCard.model_validate(public)
    assert (old_card.url, old_card.security, old_card.supports_authenticated_extended_card) == (
        f"{hub.url}/a2a",
        [{"token": []}],
        True,
    )
    assert public["securitySchemes"]["token"]["type"] == "http"
    assert pluck(rpc(viewer, "agent/getAuthenticatedExtendedCard")["skills"], "id") == ["echo"]
    assert hub.client().get("/.well-known/agent.json") == public
    # This parser refuses any field that 1.0 does not have.
    new_card = ParseDict(viewer.http.get(CARD, headers={"a2a-version": "1.0"}).json(), types.AgentCard())
    assert new_card.security_schemes["token"].http_auth_security_scheme.scheme == "Bearer"
    sending = body("SendMessage", {"message": message("echo")})
    assert [client.http.post("/a2a", **sending).status_code for client in [hub.client(), viewer]] == [401, 403]
    task = send(bearer(hub, "ana", "agent"), message("echo"))
    assert rpc(bearer(hub, "ana", "agent", team="other"), "GetTask", id=task["id"]) == -32001

    own(RawAgent(bearer(hub, "seer", "agent"), "seer", {"forecast": forecast}))
    ana = bearer(hub, "ana", "agent")
    waiting = send(ana, message("forecast"))
    answer = body("SendMessage", {"message": message("Rome", taskId=waiting["id"])})
    assert "result" not in bearer(hub, "eve", "agent").http.post("/a2a", **answer).json()
    assert state(rpc(ana, "GetTask", id=waiting["id"])) == "INPUT_REQUIRED"
    assert state(send(ana, message("Oslo", taskId=waiting["id"]))) == "COMPLETED"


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
    tasks = [send(lead, message(skill, contextId="talk"), historyLength=0) for skill in ["echo", "give_up", "no_such"]]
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
        (-32602, "GetTask", {"id": done, "historyLength": -1}),
        (-32602, "ListTasks", {"pageToken": "nonsense"}),
        (-32601, "tasks/dance", {}),
        (-32602, "message/send", {}),
        (-32001, "tasks/get", {"id": "none"}),
        (-32002, "tasks/cancel", {"id": done}),
        (-32003, "tasks/pushNotificationConfig/set", {"taskId": done}),
        (-32005, "message/send", {"message": old_message("echo", {"kind": "file", "file": {"bytes": "aGk="}})}),
    ]
    assert [rpc(lead, method, **params) for _, method, params in cases] == [code for code, *_ in cases]
    future = body("GetTask", {"id": done}) | {"headers": {"a2a-version": "99.0"}}
    for code, options in {-32700: {"content": "{"}, -32600: {"json": []}, -32009: future}.items():
        assert lead.http.post("/a2a", **options).json()["error"]["code"] == code


def test_a_client_of_0_3_gets_the_forms_of_0_3(lead, join):
    link = {"url": "https://example.com/a.pdf", "filename": "a.pdf", "mediaType": "application/pdf"}
    join("worker", {"echo": echo, "hold": hold, "forecast": forecast, "file": lambda _: {"parts": [link]}})

    def old_task(method, **params):
        task = rpc(lead, method, **params)
        old_types.Task.model_validate(task)
        assert task["kind"] == "task"
        return task

    data = {"kind": "data", "data": {"n": 2**70}}
    echoed = old_task("message/send", message=old_message("echo", data))
    assert (state(echoed), echoed["artifacts"][0]["parts"]) == ("completed", [data])
    assert (echoed["history"][0]["kind"], echoed["history"][0]["role"]) == ("message", "user")
    assert rpc(lead, "GetTask", id=echoed["id"])["artifacts"][0]["parts"] == [{"data": {"n": 2**70}}]
    [file] = old_task("message/send", message=old_message("file"))["artifacts"][0]["parts"]
    assert file == {"kind": "file", "file": {"uri": link["url"], "name": "a.pdf", "mimeType": "application/pdf"}}

    held = old_task("message/send", message=old_message("hold"), configuration={"blocking": False})
    assert state(old_task("tasks/get", id=held["id"])) in {"submitted", "working"}
    with stream(lead, "tasks/resubscribe", id=held["id"]) as events:
        assert next(events)["kind"] == "task"
        assert state(old_task("tasks/cancel", id=held["id"])) == "canceled"
        *_, last = events
    assert (last["kind"], state(last), last["final"]) == ("status-update", "canceled", True)

    def old_events(sent):
        with stream(lead, "message/stream", message=sent) as events:
            found = list(events)
        for event in found:
            old_types.SendStreamingMessageSuccessResponse.model_validate({"result": event})
        assert [event["kind"] == "task" for event in found] == [True] + [False] * (len(found) - 1)
        assert [bool(event.get("final")) for event in found] == [False] * (len(found) - 1) + [True]
        return found

    first, *_, question = old_events(old_message("forecast"))
    assert state(question) == "input-required"
    *_, result, last = old_events(old_message("Oslo", taskId=first["id"]))
    wrapped = {"kind": "data", "data": {"value": [21, 23]}, "metadata": {"data_part_compat": True}}
    assert (result["artifact"]["parts"], state(last)) == ([wrapped], "completed")


# The method, the header `A2A-Version`, and the message.
STRAY_MESSAGES = {
    "1.0 with no version": ("SendMessage", None, message("echo", {"n": 7})),
    "1.0 with a patch number": ("SendMessage", "1.0.2", message("echo", {"n": 7})),
    "1.0 that says 0.3": ("SendMessage", "0.3", message("echo", {"n": 7})),
    "1.0 with the role's number": ("SendMessage", "1.0", message("echo", {"n": 7}, role=1)),
    "1.0 with unknown fields": ("SendMessage", "1.0", message("echo", {"n": 7}, kind="message", tone="calm")),
    "1.0 in snake case": (
        "SendMessage",
        "1.0",
        {"message_id": "m", "role": "ROLE_USER", "parts": [{"text": "echo"}, {"data": {"n": 7}}]},
    ),
    "0.3 that says 1.0": ("message/send", "1.0", old_message("echo", {"kind": "data", "data": {"n": 7}})),
    "0.2": ("message/send", "0.2", old_message("echo", {"kind": "data", "data": {"n": 7}})),
    "0.3 with no kinds": ("message/send", None, message("echo", {"n": 7}, role="user")),
    "0.3 with nulls": ("message/send", None, old_message("echo", {"data": {"n": 7}}, taskId=None, metadata=None)),
}


@pytest.mark.parametrize(("method", "version", "sent"), STRAY_MESSAGES.values(), ids=STRAY_MESSAGES)
def test_a_message_that_strays_is_understood(lead, join, method, version, sent):
    join("worker", {"echo": echo})
    options = body(method, {"message": sent}) | {"headers": {"a2a-version": version} if version else {}}
    result = lead.http.post("/a2a", **options).json()["result"]
    task = result["task"] if method == "SendMessage" else result
    assert task["artifacts"][0]["parts"][0]["data"] == {"n": 7}


TEXT = {"type": "string"}
NUMBER = {"type": "number"}
# The question's schema, the answer's text and data, and the request's status and answer as the handler sees them.
ANSWERS = {
    "text": (None, "Oslo", None, "approved", {"text": "Oslo", "reason": "Oslo"}),
    "a plain yes": ({"days": NUMBER | {"default": 1}}, "Yes!", None, "approved", {"reason": "Yes!"}),
    "a plain no": ({"days": NUMBER}, "no.", None, "rejected", {"reason": "no."}),
    "text for one field": ({"city": TEXT}, "Oslo", None, "approved", {"city": "Oslo", "reason": "Oslo"}),
    "text for one field in JSON Schema": (
        {"type": "object", "properties": {"city": TEXT}, "required": ["city"]},
        "Oslo",
        None,
        "approved",
        {"city": "Oslo", "reason": "Oslo"},
    ),
    "data": (
        {"city": TEXT, "days": NUMBER},
        None,
        {"city": "Oslo", "days": 2},
        "approved",
        {"city": "Oslo", "days": 2},
    ),
    "data with a reason": ({"days": NUMBER}, "no more", {"days": 2}, "approved", {"days": 2, "reason": "no more"}),
    "data that approves": ({"days": NUMBER}, None, {"approved": True, "days": 2}, "approved", {"days": 2}),
    "no as the input": ({"city": TEXT}, "no", None, "approved", {"city": "no", "reason": "no"}),
    "a rejection": ({"city": TEXT}, "too far", {"approved": False}, "rejected", {"reason": "too far"}),
}


@pytest.mark.parametrize(("schema", "text", "data", "status", "answer"), ANSWERS.values(), ids=ANSWERS)
def test_a_further_message_answers_the_handlers_question(lead, join, schema, text, data, status, answer):
    fields = {"answer_schema": schema} if schema else {}
    join("worker", {"plan": lambda attempt: ask_caller(attempt, "which city?", **fields)})
    ana = lead.named("ana")
    task = send(ana, message("plan"))
    question = task["status"]["message"]
    assert (state(task), "which city?" in words(question)) == ("INPUT_REQUIRED", True)
    assert "which city?" in repr([part["data"] for part in question["parts"] if "data" in part])
    ended = send(ana, message(text, data, taskId=task["id"]))
    request = ended["artifacts"][0]["parts"][0]["data"]
    assert (ended["id"], ended["contextId"], state(ended)) == (task["id"], task["contextId"], "COMPLETED")
    assert (request["status"], request["response_payload"], request["decided_by"]) == (status, answer, "ana")


NOTE = {"note": TEXT}
REQUIRED_NOTE = {"note": TEXT | {"required": True}}
# For a request that is not of the type `input`: its schema, the answer's text and data, and its status or the error.
DECISIONS = {
    "yes": (NOTE, "Yes.", None, "approved"),
    "words where a note is allowed": (NOTE, "No, wait", None, -32602),
    "words where a note is required": (REQUIRED_NOTE, "it was lost", None, "approved"),
    "no where a note is required": (REQUIRED_NOTE, "No", None, "rejected"),
    "no beside data": (NOTE, "no", {}, "rejected"),
}


@pytest.mark.parametrize(("schema", "text", "data", "expected"), DECISIONS.values(), ids=DECISIONS)
def test_words_decide_an_approval_only_if_they_are_plain_or_were_asked_for(lead, join, schema, text, data, expected):
    join("worker", {"refund": lambda attempt: ask_caller(attempt, "?", type="refund", answer_schema=schema)["status"]})
    task = send(lead, message("refund"))
    reply = rpc(lead, "SendMessage", message=message(text, data, taskId=task["id"]))
    assert (reply if isinstance(reply, int) else words(reply["task"]["artifacts"][0])) == expected


def interview(attempt):
    return [ask_caller(attempt, question, number)["reason"] for number, question in enumerate(["where?", "when?"])]


def test_a_task_keeps_its_history_and_a_resent_answer_answers_nothing_else(lead, join):
    join("worker", {"interview": interview})
    first = message("interview", {"n": 1}, contextId="talk")
    task_id = send(lead, first)["id"]
    where = message("Oslo", taskId=task_id, contextId="talk")
    for _ in range(2):
        task = send(lead, where)
        assert (state(task), "when?" in words(task["status"]["message"])) == ("INPUT_REQUIRED", True)
    assert state(send(lead, first)) == "INPUT_REQUIRED"
    ended = send(lead, message("May", taskId=task_id), historyLength=0)
    assert (ended["artifacts"][0]["parts"], ended.get("history", [])) == ([{"data": ["Oslo", "May"]}], [])

    task = rpc(lead, "GetTask", id=task_id)
    ParseDict(task, types.Task())
    history = task["history"]
    assert pluck(history, "role") == ["ROLE_USER", "ROLE_AGENT", "ROLE_USER", "ROLE_AGENT", "ROLE_USER"]
    for said, expected in zip(history, ["interview", "where?", "Oslo", "when?", "May"], strict=True):
        assert expected in words(said)
    assert (history[0]["messageId"], history[0]["parts"]) == (first["messageId"], first["parts"])
    assert len(set(pluck(history, "messageId"))) == 5
    cut = [rpc(lead, "GetTask", id=task_id, historyLength=length).get("history", []) for length in [0, 2, 99]]
    assert cut == [[], history[-2:], history]
    assert pluck(rpc(lead, "ListTasks", historyLength=2)["tasks"], "history") == [history[-2:]]


def test_a_bad_answer_leaves_the_question_open_and_a_cancel_withdraws_it(lead, join):
    worker = join("worker", {"forecast": forecast, "hold": hold})
    task_id = send(lead, message("forecast", contextId="talk"))["id"]
    cases = [
        (-32602, message(None, {"city": 7}, taskId=task_id)),
        (-32602, message(None, {"town": "Oslo"}, taskId=task_id)),
        (-32602, message(None, ["Oslo"], taskId=task_id)),
        (-32602, message(None, {"approved": "false", "city": "Oslo"}, taskId=task_id)),
        (-32602, message("Oslo", taskId=task_id, contextId="another")),
        (-32005, message(None, taskId=task_id, parts=[{"raw": "aGk="}])),
    ]
    assert [rpc(lead, "SendMessage", message=sent) for _, sent in cases] == [code for code, _ in cases]
    assert pluck(rpc(lead, "ListTasks", status="TASK_STATE_INPUT_REQUIRED")["tasks"], "id") == [task_id]
    assert state(rpc(lead, "CancelTask", id=task_id)) == "CANCELED"
    wait_for(lead.pending, lambda requests: requests == [])

    working = send(lead, message("hold"), returnImmediately=True)
    worker.started(skill="hold")
    assert rpc(lead, "SendMessage", message=message("Oslo", taskId=working["id"])) == -32004


@pytest.mark.parametrize(("to", "shown"), [("ana", "INPUT_REQUIRED"), ("finance", "AUTH_REQUIRED")])
def test_only_a_question_to_the_caller_is_input_required_and_unclear_words_approve_nothing(lead, join, to, shown):
    join("worker", {"refund": lambda attempt: attempt.ask("refund", to, {"amount": 5}).ended()["request"]["status"]})
    ana, addressee = lead.named("ana"), lead.named(to)
    # A name becomes a member by using the hub.
    addressee.inbox()
    task = send(ana, message("refund"))
    assert state(task) == shown
    with stream(ana, "SubscribeToTask", id=task["id"]) as events:
        assert state(next(events)) == shown
        text, code = ("no, don't", -32602) if to == "ana" else ("yes", -32004)
        assert rpc(ana, "SendMessage", message=message(text, taskId=task["id"])) == code
        addressee.respond(asked(addressee), "approve")
        *_, artifact, last = events
    assert (words(artifact["artifactUpdate"]["artifact"]), state(last)) == ("approved", "COMPLETED")


def test_a_handlers_words_do_not_change_its_tasks_state(lead, join):
    worker = join("worker", {"hold": hold, "deploy": Skill(echo, requires_approval="lead")})
    gated = send(lead.named("ana"), message("deploy"))
    assert state(gated) == "AUTH_REQUIRED"
    note = words(gated["status"]["message"])
    with stream(lead, "SendStreamingMessage", message=message("hold")) as events:
        task = next(events)["task"]
        attempt = worker.started()
        wait_for(lambda: state(rpc(lead, "GetTask", id=task["id"])), lambda seen: seen == "WORKING")
        attempt.progress(note)
        assert state(next(event for event in events if note in repr(event))) == "WORKING"
        assert state(rpc(lead, "GetTask", id=task["id"])) == "WORKING"


def test_a_task_that_waits_for_input_outlasts_a_kill_of_the_hub(own):
    hub = own(Embedded())
    lead = hub.client()
    own(RawAgent(lead, "worker", {"interview": interview}))
    task_id = send(lead, message("interview"))["id"]
    before = send(lead, message("Oslo", taskId=task_id))
    hub.restart()
    assert (state(before), rpc(lead, "GetTask", id=task_id)) == ("INPUT_REQUIRED", before)
    ended = send(lead, message("May", taskId=task_id))
    assert (ended["artifacts"][0]["parts"], len(ended["history"])) == ([{"data": ["Oslo", "May"]}], 5)


def add_artifacts(artifacts, event):
    """Applies an event to the parts of each artifact, as the official clients do."""
    for artifact in event.get("task", {}).get("artifacts", []):
        artifacts[artifact["artifactId"]] = artifact["parts"]
    if update := event.get("artifactUpdate"):
        name = update["artifact"]["artifactId"]
        earlier = artifacts[name] if update.get("append") else []
        artifacts[name] = earlier + update["artifact"]["parts"]


def test_chunks_are_streamed_as_an_artifact_and_those_of_a_failed_attempt_are_replaced(lead, join):
    def tell(attempt):
        attempt.emit("Once ", "upon " if attempt.number > 1 else "under ").hold()
        if attempt.number == 1:
            raise Fail("the model hung up")
        attempt.emit("a time", {"page": 1})
        return "The end"

    def read_until(events, artifacts, text):
        while text not in [words({"parts": parts}) for parts in artifacts.values()]:
            add_artifacts(artifacts, next(events))

    worker = join("worker", {"tell": tell})
    early, late = {}, {}
    with stream(lead, "SendStreamingMessage", message=message("tell")) as events:
        task = next(events)["task"]
        read_until(events, early, "Once under ")
        worker.started().release()
        read_until(events, early, "Once upon ")
        with stream(lead, "SubscribeToTask", id=task["id"]) as late_events:
            read_until(late_events, late, "Once upon ")
            worker.started(2).release()
            for artifacts, rest in [(early, events), (late, late_events)]:
                for event in rest:
                    ParseDict(event, types.StreamResponse())
                    add_artifacts(artifacts, event)
                assert state(event) == "COMPLETED"
                assert artifacts.pop("result") == [{"text": "The end"}]
                [chunks] = artifacts.values()
                assert (words({"parts": chunks}), {"data": {"page": 1}} in chunks) == ("Once upon a time", True)


def test_a_stream_has_the_chunks_that_lead_up_to_a_question(lead, join):
    def propose(attempt):
        attempt.emit("I would ", "refund 5.")
        return ask_caller(attempt, "shall I?")["status"]

    join("worker", {"propose": propose})
    sent = message("propose")
    # When the message is sent again, the question is there from the first event on.
    for _ in range(2):
        artifacts = {}
        with stream(lead, "SendStreamingMessage", message=sent) as events:
            for event in events:
                add_artifacts(artifacts, event)
        assert (state(event), words({"parts": artifacts["output"]})) == ("INPUT_REQUIRED", "I would refund 5.")


def test_many_clients_wait_for_their_tasks_at_once(own):
    # There are more of them than the store has readers. The hub is the test's own, since a deadlock would stop it.
    lead = own(Embedded()).client()
    own(RawAgent(lead, "worker", {"echo": echo}, concurrency=8))
    with ThreadPoolExecutor(8) as pool:
        states = pool.map(lambda _: state(send(lead, message("echo"))), range(64))
        assert set(states) == {"COMPLETED"}


def ask_and_wait_without_end(attempt):
    attempt.enter("ask:input#0", ask={"type": "input", "to": attempt.frame["from"]})
    attempt.lend()
    return hold(attempt)


@pytest.mark.slow
def test_every_task_is_listed_however_many_runs_came_later(lead, join):
    join("worker", {"echo": echo, "forecast": ask_and_wait_without_end}, concurrency=16)
    oldest = send(lead, message("forecast", contextId="old"))["id"]
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda _: send(lead, message("echo"))["id"], range(1100)))
        list(pool.map(lambda _: lead.run([node("a")]), range(1050)))
    listed = []
    token = ""
    while not listed or token:
        page = rpc(lead, "ListTasks", pageSize=100, pageToken=token)
        assert len(page["tasks"]) == min(100, 1101 - len(listed))
        listed += page["tasks"]
        token = page["nextPageToken"]
    assert sorted(pluck(listed, "id")) == sorted([oldest, *ids])
    assert listed[-1]["id"] == oldest
    for narrowing in [{"contextId": "old"}, {"status": "TASK_STATE_INPUT_REQUIRED"}]:
        assert pluck(rpc(lead, "ListTasks", **narrowing)["tasks"], "id") == [oldest]
