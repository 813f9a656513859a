"""An adopted MCP server's elicitation becomes a request, and its call goes on with the answer."""

import json
import sys
from pathlib import Path

import pytest
from interop import scripted_server as do
from interop.scripted_http import Site
from interop.scripted_server import DONE, MODERN, Script

from harness import Process, background, refused, stays, wait_for
from harness.client import messages
from harness.process import reserved_address
from harness.waiting import DEADLINE
from system.support import asked, cancel, get_request, names_all, node

HERE = Path(__file__).parent
COLOUR = {"type": "object", "properties": {"colour": {"type": "string"}}}
each_version = pytest.mark.parametrize("version", ["2025-11-25", MODERN])


def form(message="Which colour?", schema=COLOUR):
    return {"message": message, "requestedSchema": schema}


def needs_input(state=None, **forms):
    requests = {key: {"method": "elicitation/create", "params": params} for key, params in forms.items()}
    result = {"resultType": "input_required", "inputRequests": requests}
    return do.gives(result | ({"requestState": state} if state else {}))


def reports(value):
    return do.gives({"content": [], "structuredContent": value})


def asks_its_arguments(exchange):
    """A tool that puts its arguments as a question, and returns the answer that it gets."""
    question = exchange.params["arguments"]
    if exchange.server.script.version != MODERN:
        answer = exchange.ask("elicitation/create", question, request_id=f"for-{exchange.message['id']}")
        reports(answer.get("result", answer))(exchange)
    elif "inputResponses" in exchange.params:
        reports(exchange.params["inputResponses"]["only"])(exchange)
    else:
        needs_input(only=question)(exchange)


@pytest.fixture
def serve(own, adopt):
    """Adopts a scripted server, and gives its state."""

    def start(*flags, over="http", call=asks_its_arguments, **options):
        site = own(Site({"asker": Script(over, call=call, **options)}))
        adopt("mcp", *flags, site.url("asker"))
        return site.servers["asker"]

    return start


def test_a_python_server_asks_the_caller_in_both_versions(lead, adopt, own):
    address = own(reserved_address())
    own(Process(sys.executable, HERE / "http_server.py", address)).wait_for_output("Uvicorn running")
    ana = own(lead.named("ana"))
    for path in ["mcp", "sse"]:
        adopt("mcp", "--as", path, f"http://{address}/{path}")
        call = background(ana.call, "pay", {"bill": 40}, to=path)
        request = asked(ana)
        assert (request["type"], request["from"]) == ("input", "call:pay")
        assert request["payload"] == {"message": "What tip on 40?"}
        assert request["answer_schema"]["properties"]["euros"]["minimum"] == 0
        refused("INVALID_PAYLOAD", ana.respond, request, "approve", euros=-1)
        ana.respond(request, "approve", euros=4)
        assert call.result()["result"] == {"action": "accept", "paid": 44}

        call = background(ana.call, "pay", {"bill": 40}, to=path)
        ana.respond(asked(ana), "reject", reason="slow service")
        assert call.result()["result"] == {"action": "decline", "paid": 40}


def test_a_typescript_server_has_forms_filled_in_and_links_opened(lead, adopt):
    adopt("mcp", "--", HERE / "node_modules/.bin/mcp-server-everything")
    # This server adds its tools that ask only after the handshake.
    wait_for(lambda: "trigger-url-elicitation" in json.dumps(lead.get("/v1/agents")))
    call = background(lead.call, "trigger-elicitation-request", {})
    lead.respond(asked(lead), "approve", name="Ana", integer=7, titledMultipleSelectEnum=["fish-2"])
    names_all(call.result()["result"]["text"], "Name: Ana", "Favorite Integer: 7", "fish-2")

    # With `errorPath`, the server first refuses the call until another link has been opened.
    link = {"url": "https://example.com/connect", "message": "Connect your account."}
    call = background(lead.call, "trigger-url-elicitation", link | {"errorPath": True})
    first = asked(lead)
    assert "prerequisite" in first["payload"]["message"]
    lead.respond(first, "approve")
    second = asked(lead)
    assert second["payload"] == link
    lead.respond(second, "approve")
    assert "completed the URL elicitation" in call.result()["result"]["text"]


@each_version
def test_the_server_gets_just_what_it_asked_for(lead, serve, version):
    serve(version=version)
    why = {"type": "object", "properties": {"reason": {"type": "string"}}}
    broken = {"type": "object", "properties": {"colour": {"type": "string", "required": True}}}
    preset = {"type": "object", "properties": {"colour": {"type": "string", "default": "blue"}}, "required": ["colour"]}
    link = {"mode": "url", "message": "Sign in.", "url": "https://example.com/", "elicitationId": "1"}
    for question, fields, content in [
        (form(), {"colour": "red", "reason": "it is mine"}, {"content": {"colour": "red"}}),
        (form(schema=why), {"reason": "it is mine"}, {"content": {"reason": "it is mine"}}),
        (form(schema={"type": "object", "properties": {}}), {}, {"content": {}}),
        (form(schema=broken), {"colour": "red"}, {"content": {"colour": "red"}}),
        (form(schema=preset), {}, {"content": {"colour": "blue"}}),
        (link, {"reason": "done"}, {}),
    ]:
        call = background(lead.call, "work", question)
        lead.respond(asked(lead), "approve", **fields)
        assert call.result()["result"] == {"action": "accept", **content}


@each_version
def test_each_question_goes_to_the_caller_of_its_own_call(lead, serve, own, version):
    serve(version=version)
    callers = [own(lead.named(name)) for name in ["ana", "bo"]]
    calls = [background(caller.call, "work", form(f"For {caller.name}")) for caller in callers]
    requests = [asked(caller) for caller in callers]
    assert [request["payload"]["message"] for request in requests] == ["For ana", "For bo"]
    for caller, request in zip(callers, requests, strict=True):
        caller.respond(request, "approve", colour=caller.name)
    assert [call.result()["result"]["content"]["colour"] for call in calls] == ["ana", "bo"]


@pytest.mark.parametrize(("other_caller", "addressee"), [("ana", "ana"), ("bo", "lead")])
def test_a_question_that_could_be_of_either_call_is_never_put_to_the_wrong_caller(
    lead, serve, own, other_caller, addressee
):
    def asks_once_another_call_is_open(exchange):
        wait_for(lambda: len(server.sent("tools/call")) == 2)
        asks_its_arguments(exchange)

    server = serve(over="sse", call=do.by_turn(asks_once_another_call_is_open, do.hangs))
    ana = own(lead.named("ana"))
    call = background(ana.call, "work", form())
    wait_for(lambda: server.sent("tools/call"))
    own(lead.named(other_caller)).start_call("work", {}, key="other")
    answerer = own(lead.named(addressee))
    first = asked(answerer)

    # The question outlives the call that has not asked it.
    cancel(lead, "other")
    wait_for(lambda: get_request(lead, first)["status"] == "cancelled")
    answerer.respond(asked(answerer), "approve", colour="red")
    assert call.result()["result"] == {"action": "accept", "content": {"colour": "red"}}


def test_the_approver_is_asked_in_place_of_the_caller(lead, serve, own):
    serve("--requires-approval", "lead")
    call = background(own(lead.named("ana")).call, "work", form())
    gate = asked(lead)
    lead.respond(gate, "approve")
    question = asked(lead)
    assert (gate["type"], question["type"]) == ("call", "input")
    lead.respond(question, "approve", colour="red")
    assert call.result()["result"]["content"] == {"colour": "red"}


def test_in_a_graph_the_member_who_submitted_it_is_asked(lead, serve, own):
    serve()
    ana = own(lead.named("ana"))
    run_id = ana.submit([node("paint", intent="work", payload=form())])
    ana.respond(asked(ana), "approve", colour="red")
    assert ana.ended(run_id)["nodes"]["paint"]["output"]["content"] == {"colour": "red"}


def test_a_model_that_delegates_is_told_of_the_question_at_once_and_answers_it(lead, serve, own):
    serve()
    coder = own(lead.named("coder"))

    def use(name, **arguments):
        message = do.encode(id=1, method="tools/call", params={"name": name, "arguments": arguments})
        headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        with coder.http.stream("POST", "/mcp", content=message, headers=headers) as response:
            return next(messages(response))["result"]["content"][0]["text"]

    # With no question, the tool would wait for longer than this deadline.
    answer, pending = background(use, "delegate", intent="work", payload=form()).result(DEADLINE).split("\n\n")
    request = asked(coder)
    assert request["req_id"] in pending
    use("respond_to_request", req_id=request["req_id"], decision="approve", fields={"colour": "red"})
    result = use("wait_for_result", call_id=json.loads(answer)["call_id"])
    assert json.loads(result) == {"action": "accept", "content": {"colour": "red"}}


def test_questions_may_come_several_at_once_and_in_rounds(lead, serve):
    rounds = do.by_turn(needs_input("one", a=form("A"), b=form("B")), needs_input(c=form("C")), do.gives(DONE))
    server = serve(version=MODERN, call=rounds)
    call = background(lead.call, "work", {"n": 1})
    for _ in "ABC":
        request = wait_for(lead.pending)[0]
        lead.respond(request, "approve", colour=request["payload"]["message"])
    assert call.result()["result"] == {"text": "done"}

    def accepted(keys):
        return {key: {"action": "accept", "content": {"colour": key.upper()}} for key in keys}

    sent = server.sent("tools/call")
    assert len({message["id"] for message in sent}) == 3
    assert [message["params"]["arguments"] for message in sent] == [{"n": 1}] * 3
    assert [message["params"].get("requestState") for message in sent] == [None, "one", None]
    assert [message["params"].get("inputResponses") for message in sent] == [None, accepted("ab"), accepted("c")]


@each_version
def test_cancelling_the_call_withdraws_its_question(lead, serve, version):
    serve(version=version)
    lead.start_call("work", form(), key="k")
    request = asked(lead)
    cancel(lead, "k")
    wait_for(lambda: get_request(lead, request)["status"] == "cancelled")


@pytest.mark.parametrize("says_so", [True, False])
def test_a_question_that_the_server_gives_up_on_is_withdrawn_when_its_call_ends(lead, serve, says_so):
    requests = []

    def gives_up(exchange):
        exchange.send(do.encode(id=7, method="elicitation/create", params=form()))
        requests.append(asked(lead))
        if says_so:
            exchange.send(do.encode(method="notifications/cancelled", params={"requestId": 7}))
        do.gives(DONE)(exchange)

    serve(call=gives_up)
    assert lead.call("work", {})["result"] == {"text": "done"}
    wait_for(lambda: get_request(lead, requests[0])["status"] == "cancelled")


def test_an_answer_to_a_withdrawn_question_does_not_reach_the_server(lead, serve):
    def asks_something_else(exchange):
        exchange.send(do.encode(id="first", method="elicitation/create", params=form("First")))
        first = asked(lead)
        exchange.send(do.encode(method="notifications/cancelled", params={"requestId": "first"}))
        exchange.send(do.encode(id="second", method="elicitation/create", params=form("Second")))
        pending = wait_for(lead.pending, lambda requests: len(requests) == 2)
        [second] = [request for request in pending if request["req_id"] != first["req_id"]]
        lead.respond(first, "approve", colour="red")
        lead.respond(second, "approve", colour="blue")
        reports(exchange.server.replies("second").get()["result"])(exchange)

    server = serve(call=asks_something_else)
    assert lead.call("work", {})["result"]["content"] == {"colour": "blue"}
    assert server.replies("first").empty()


def test_a_tool_that_wants_a_model_fails(lead, serve):
    sampling = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}
    wants_model = do.gives({"resultType": "input_required", "inputRequests": {"a": sampling}})
    serve(version=MODERN, call=wants_model)
    assert "sampling" in refused("HANDLER_FAILED", lead.call, "work", {}).message


@pytest.mark.slow
def test_a_tool_that_always_says_to_come_back_fails(lead, serve):
    serve(version=MODERN, call=needs_input("again"))
    assert "no result" in refused("HANDLER_FAILED", lead.call, "work", {}).message


@pytest.mark.slow
@each_version
def test_an_answer_may_take_longer_than_the_calls_timeout_and_the_tool_runs_once(lead, serve, version):
    server = serve(version=version)
    lead.start_call("work", form(), key="k", timeout_ms=10_000)
    request = asked(lead)
    # This is also longer than a handler may wait before it is suspended.
    stays(lambda: get_request(lead, request)["status"], "pending", seconds=35)
    lead.respond(request, "approve", colour="red")
    assert lead.call_ended("k")["result"]["content"] == {"colour": "red"}
    assert len([call for call in server.sent("tools/call") if "inputResponses" not in call["params"]]) == 1
