"""Every error has its code, its status and its cause."""

import socket

import pytest

from harness import Embedded, RawAgent, Skill, background, refused
from system.support import BASICS, MIB, NO_RETRIES, asked, at_once, cancel, echo, hold, names_all, relay

STATUS = {
    400: "INVALID_ARGUMENT INVALID_GRAPH",
    402: "BUDGET_EXCEEDED",
    403: "PERMISSION_DENIED REJECTED",
    404: "NOT_FOUND NO_ROUTE",
    409: "KEY_CONFLICT ALREADY_RESOLVED CANCELLED",
    413: "LIMIT_EXCEEDED",
    422: "INVALID_PAYLOAD HOPS_EXCEEDED",
    502: "HANDLER_FAILED INVALID_RESULT OUTCOME_UNKNOWN",
    503: "AGENT_UNREACHABLE",
    504: "TIMED_OUT",
}


def fails(code, function, /, *args, **kwargs):
    error = refused(code, function, *args, **kwargs)
    assert code in STATUS[error.status].split()
    assert isinstance(error.details, dict)
    return error


BAD_INPUT = [
    ("POST /v1/calls", '{"intent": "echo"', "INVALID_ARGUMENT", "JSON"),
    ("POST /v1/calls", "intent=echo", "INVALID_ARGUMENT", "JSON"),
    ("POST /v1/calls", '{"intent": "echo"} {}', "INVALID_ARGUMENT", "JSON"),
    ("POST /v1/calls", '{"intent": "echo", "payload": NaN}', "INVALID_ARGUMENT", "JSON"),
    ("POST /v1/calls", b'{"intent": "\xff"}', "INVALID_ARGUMENT", "UTF-8"),
    ("POST /v1/calls", r'{"intent": "\ud800"}', "INVALID_ARGUMENT", "intent"),
    ("POST /v1/calls", "", "INVALID_ARGUMENT", "intent"),
    ("POST /v1/calls", "[]", "INVALID_ARGUMENT", "object"),
    ("POST /v1/calls", '{"intnet": "echo"}', "INVALID_ARGUMENT", "intnet `intent`"),
    ("POST /v1/calls", '{"intent": "a", "intent": "b"}', "INVALID_ARGUMENT", "intent repeated"),
    ("POST /v1/calls", '{"intent": 7, "reach": {"max_hops": "x"}}', "INVALID_ARGUMENT", "intent string reach.max_hops"),
    ("POST /v1/calls", '{"intent": "echo", "priority": "urgent"}', "INVALID_ARGUMENT", "priority review batch"),
    ("POST /v1/calls", '{"intent": "echo", "reach": {"timeout_ms": -1}}', "INVALID_ARGUMENT", "timeout_ms"),
    ("POST /v1/calls", '{"intent": "echo", "reach": {"trace_id": "xyz"}}', "INVALID_ARGUMENT", "trace_id"),
    ("POST /v1/calls", '{"intent": "echo", "from": "another"}', "PERMISSION_DENIED", "another"),
    ("POST /v1/calls", '{"intent": "echo", "to": "nobody"}', "NOT_FOUND", "nobody"),
    ("POST /v1/calls", '{"intent": "no_such_skill"}', "NO_ROUTE", "no_such_skill"),
    ("POST /v1/calls", f'{{"intent": "{"x" * 8193}"}}', "LIMIT_EXCEEDED", "max_intent_bytes"),
    ("POST /v1/calls", f'{{"intent": "echo", "payload": {"[" * 10**5}{"]" * 10**5}}}', "LIMIT_EXCEEDED", "depth"),
    ("POST /v1/route", "{}", "INVALID_ARGUMENT", "intent"),
    ("POST /v1/members", '{"name": "two words"}', "INVALID_ARGUMENT", "name"),
    ("POST /v1/runs", '{"nodes": []}', "INVALID_GRAPH", "nodes"),
    (
        "POST /v1/runs",
        '{"nodes": [{"id": "a", "intent": "x", "depend_on": []}]}',
        "INVALID_GRAPH",
        "nodes[0] depends_on",
    ),
    ("POST /v1/runs", "nodes: [", "INVALID_GRAPH", "line"),
    ("POST /v1/requests", '{"type": "plan", "to": "laed"}', "NOT_FOUND", "laed lead"),
    ("POST /v1/requests", '{"to": "lead"}', "INVALID_ARGUMENT", "type"),
    ("POST /v1/requests/x/respond", '{"decision": "maybe"}', "INVALID_ARGUMENT", "approve reject"),
    ("POST /v1/requests/gone/respond", '{"decision": "approve"}', "NOT_FOUND", "gone"),
    ("POST /v1/messages", '{"to": "lead"}', "INVALID_ARGUMENT", "content"),
    ("POST /v1/inbox/ack", '{"ids": "7"}', "INVALID_ARGUMENT", "ids"),
    ("GET /v1/agents?page_size=many", "", "INVALID_ARGUMENT", "page_size"),
    ("GET /v1/agents?page_size=-1", "", "INVALID_ARGUMENT", "page_size"),
    ("GET /v1/agents?pagesize=1", "", "INVALID_ARGUMENT", "pagesize page_size"),
    ("GET /v1/runs?page_token=made-up", "", "INVALID_ARGUMENT", "page_token"),
    ("GET /v1/requests?status=done", "", "INVALID_ARGUMENT", "status pending"),
    ("GET /v1/inbox?wait_ms=-1", "", "INVALID_ARGUMENT", "wait_ms"),
    ("GET /v1/calls/%ff", "", "INVALID_ARGUMENT", "UTF-8"),
    ("GET /v1/calls?state=done", "", "INVALID_ARGUMENT", "state waiting suspended"),
    ("GET /v1/calls?label=acme", "", "INVALID_ARGUMENT", "label NAME=VALUE acme"),
    ("GET /v1/calls?since=yesterday", "", "INVALID_ARGUMENT", "since yesterday 1h"),
    ("GET /v1/calls?page_token=made-up", "", "INVALID_ARGUMENT", "page_token"),
    ("GET /v1/calls?agent=w", "", "INVALID_ARGUMENT", "agent_id"),
    ("GET /v1/calls/gone/events", "", "NOT_FOUND", "gone"),
    ("POST /v1/calls/gone/watch-link", "{}", "NOT_FOUND", "gone"),
    ("GET /v1/watch/made-up", "", "PERMISSION_DENIED", "link"),
    ("GET /v1/usage?since=1", "", "INVALID_ARGUMENT", "since"),
    ("GET /v1/runs?label=acme", "", "INVALID_ARGUMENT", "label NAME=VALUE"),
    ("GET /v1/runs?since=soon", "", "INVALID_ARGUMENT", "since soon"),
    ("GET /v1/traces/xyz", "", "INVALID_ARGUMENT", "hex"),
    ("GET /v1/traces/5c1e77a0b94d3f28", "", "NOT_FOUND", "5c1e77a0b94d3f28"),
    ("GET /v1/connect", "", "INVALID_ARGUMENT", "WebSocket"),
    ("GET /v1/agnets", "", "NOT_FOUND", "/v1/agnets"),
    ("PUT /v1/calls", "{}", "NOT_FOUND", "PUT POST"),
    *[(f"GET /v1/{things}/gone", "", "NOT_FOUND", "gone") for things in ["agents", "calls", "runs", "requests"]],
    *[(f"POST /v1/{path}", "", "NOT_FOUND", "gone") for path in ["runs/gone/cancel", "runs/gone/retry"]],
    ("POST /v1/requests/gone/cancel", "", "NOT_FOUND", "gone"),
    ("GET /v1/runs/gone/events", "", "NOT_FOUND", "gone"),
    ("DELETE /v1/agents/gone", "", "NOT_FOUND", "gone"),
]


@pytest.mark.parametrize(
    ("route", "body", "code", "words"), BAD_INPUT, ids=[f"{r} {b!s:.40}" for r, b, *_ in BAD_INPUT]
)
def test_bad_input_is_refused_with_its_cause(lead, route, body, code, words):
    response = lead.http.request(*route.split(), content=body)
    error = response.json()["error"]
    assert (list(error), error["code"]) == (["code", "message", "details"], code)
    assert code in STATUS[response.status_code].split()
    names_all(error["message"], *words.split())


def test_each_ending_of_a_call_has_its_status(lead, join):
    whole_number = {"n": {"type": "integer", "required": True}}
    skills = {"strict": Skill(echo, input_schema=whole_number), "sloppy": Skill(echo, output_schema=whole_number)}
    skills |= {"gated": Skill(echo, requires_approval="boss"), "once": Skill(hold, delivery="at_most_once")}
    agent, boss = join("worker", BASICS | skills | {"relay": relay}), lead.named("boss")
    lead.post("/v1/members", name="boss")

    fails("INVALID_PAYLOAD", lead.call, "strict")
    fails("INVALID_RESULT", lead.call, "sloppy", retry_policy=NO_RETRIES)
    assert "out of ink" in fails("HANDLER_FAILED", lead.call, "give_up", key="taken").message
    fails("KEY_CONFLICT", lead.call, "echo", key="taken")
    fails("TIMED_OUT", lead.call, "hold", timeout_ms=50, retry_policy=NO_RETRIES)
    fails("LIMIT_EXCEEDED", lead.call, "echo", "x" * 17 * MIB)
    cancel(lead, "early")
    fails("CANCELLED", lead.call, "echo", key="early")

    gated = background(lead.call, "gated")
    request = asked(boss)
    fails("PERMISSION_DENIED", lead.respond, request, "approve")
    boss.respond(request, "reject")
    fails("ALREADY_RESOLVED", boss.respond, request, "approve")
    fails("REJECTED", gated.result, 30)

    lost = background(lead.call, "once", max_hops=1)
    parent = {"context": agent.started(skill="once").frame["context"]}
    fails("HOPS_EXCEEDED", lead.post, "/v1/calls", intent="echo", parent=parent)
    agent.leave()
    fails("OUTCOME_UNKNOWN", lost.result, 30)
    fails("AGENT_UNREACHABLE", lead.call, "echo", queue_timeout_ms=50)


def test_a_full_queue_is_429_with_a_time_to_retry(own):
    lead = own(Embedded(max_waiting_calls=2)).client()
    own(RawAgent(lead, "gone", BASICS)).leave()
    envelope = {"intent": "echo", "reach": {"queue_timeout_ms": 2000}}
    answers = at_once(lambda _: lead.http.post("/v1/calls", json=envelope), range(6))
    full = next(answer for answer in answers if answer.status_code == 429)
    assert full.json()["error"]["code"] == "OVERLOADED"
    assert int(full.headers["retry-after"]) * 1000 >= full.json()["error"]["details"]["retry_after_ms"] > 0


def test_a_body_that_says_it_is_huge_is_refused_before_it_is_sent(lead):
    address = lead.http.base_url
    with socket.create_connection((address.host, address.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/calls HTTP/1.1\r\nhost: localhost\r\ncontent-length: 10000000000\r\n\r\n{")
        assert connection.recv(1 << 16).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "application/json; charset=utf-8"])
def test_a_body_is_json_whatever_its_content_type_and_however_it_was_saved(lead, content_type):
    headers = {"content-type": content_type} if content_type else {}
    answer = lead.http.post("/v1/members", content='\ufeff{\r\n"name": "a+b"}\r\n\r\n', headers=headers)
    assert answer.json()["name"] == "a+b"


@pytest.mark.parametrize(
    ("header", "value"),
    [("Host", "other.test"), ("Origin", "http://other.test"), ("Origin", "http://127.0.0.1:1"), ("Origin", "null")],
)
def test_a_foreign_host_or_origin_is_refused(lead, header, value):
    lead.http.headers[header] = value
    assert header in fails("PERMISSION_DENIED", lead.post, "/v1/members", name="added").message
    del lead.http.headers[header]
    lead.http.headers["Origin"] = lead.url
    assert [member["name"] for member in lead.get("/v1/members")["members"]] == ["lead"]


def test_a_query_cannot_overrule_the_body(lead):
    request = lead.named("ana").ask("review", "lead")
    path = f"/v1/requests/{request['req_id']}/respond"
    assert "decision" in refused("INVALID_ARGUMENT", lead.post, f"{path}?decision=approve", decision="reject").message
    assert lead.post(f"{path}?decision=reject", decision="reject")["status"] == "rejected"


@pytest.mark.parametrize(("key", "advice"), [("timeout_ms", "`reach.timeout_ms`"), ("topic", "go in `payload`")])
def test_a_key_in_the_wrong_place_is_told_where_it_goes(lead, key, advice):
    assert advice in refused("INVALID_ARGUMENT", lead.post, "/v1/calls", {"intent": "echo", key: 1}).message
