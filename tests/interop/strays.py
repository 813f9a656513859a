"""Each way in which an MCP server may stray and still be adopted. Run with a row's name, it is that row's server."""

import sys

from interop import scripted_server as do
from interop import scripted_steps as web
from interop.scripted_server import ABOUT, DONE, MODERN, Script, text, tool
from interop.scripted_steps import JSON

# The official clients that can use a row's server too.
PY = ("python",)
TS = ("typescript",)
BOTH = PY + TS
NEITHER = ()


class Row:
    """The agent must have skills that match the patterns `tools`. A call of the first with `payload` must give
    `result`, or else fail with `code`, and with `error` in its message. The server must get that call `sent` times.
    Other keywords make the `Script`."""

    def __init__(self, clients, over="http", **options):
        self.clients = clients
        self.tools = options.pop("tools", ["work"])
        self.payload = options.pop("payload", {"n": 1})
        self.result = options.pop("result", {"text": "done"})
        self.error = options.pop("error", None)
        self.code = options.pop("code", "HANDLER_FAILED")
        self.sent = options.pop("sent", 1)
        self.is_slow = options.pop("slow", False)
        self.script = Script(over, **options)


def modern(clients, over="http", **options):
    return Row(clients, over, version=MODERN, **options)


def with_field(clients, field, **schema):
    """A tool whose input has one field, `n`."""
    return Row(clients, listing=do.lists(tool(inputSchema={"type": "object", "properties": {"n": field}, **schema})))


def with_result(clients, raw, **options):
    return Row(clients, call=do.answers(f'{{"jsonrpc": "2.0", "id": @id, "result": {raw}}}'), **options)


def with_output(clients, schema, given, **options):
    return Row(clients, listing=do.lists(tool(outputSchema=schema)), call=do.gives(given), **options)


def with_lost_session(refusal):
    return Row(NEITHER, call=do.by_turn(web.loses_session(refusal), WORKS), sent=2)


def with_older_opening(clients, events):
    return Row(clients, "sse", get=lambda exchange: exchange.write(events.format(exchange.request.path).encode()))


def pings_with_the_same_id(exchange):
    assert exchange.ask("ping", request_id=exchange.message["id"])["result"] == {}


def comes_back_with_state(exchange):
    is_back = exchange.params.get("requestState") == "état 1" and "inputResponses" not in exchange.params
    do.gives(DONE if is_back else {"resultType": "input_required", "requestState": "état 1"})(exchange)


def lists_anew_after_a_call(exchange):
    field = {"type": "integer", "x-mcp-header": "N"} if exchange.server.sent("tools/call") else {"type": "integer"}
    do.lists(tool(inputSchema={"type": "object", "properties": {"n": field}}))(exchange)


def lists_without_end(exchange):
    page = int(exchange.params.get("cursor", 0))
    do.lists(tool(), nextCursor=str(page + 1))(exchange)


WORKS = do.gives(DONE)
GREETS = do.gives({"protocolVersion": "2025-11-25", **ABOUT})
RESULT = '"result": {"content": [{"type": "text", "text": "done"}]}'
NO_ID = '{"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "out of order"}}'
NO_SESSION = '{"jsonrpc": "2.0", "id": @id, "error": {"code": -32000, "message": "No valid session ID provided"}}'
BAD_INPUT = '{"jsonrpc": "2.0", "id": @id, "error": {"code": -32602, "message": "n is too small"}}'
LOG = '{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "hello"}}'
ODD_PROGRESS = '{"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": @token}}'
SAMPLING = {"messages": [], "maxTokens": 1}
COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
NULLS = dict.fromkeys(["description", "title", "annotations", "outputSchema", "icons", "_meta"])
MIRRORED = {
    "city": {"type": "string", "x-mcp-header": "City"},
    "dry": {"type": "boolean", "x-mcp-header": "Dry"},
    "page": {"type": "object", "properties": {"size": {"type": "integer", "x-mcp-header": "Size"}}},
    "unused": {"type": "string", "x-mcp-header": "Unused"},
}
MIRRORS = {"Mcp-Param-City": "Zürich", "Mcp-Param-Dry": "true", "Mcp-Param-Size": "7", "Mcp-Param-Unused": None}
BAD_MIRROR = {"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": "no token"}}}
HOLOGRAM = [{"type": "text", "text": "done"}, {"type": "hologram", "depth": 3}]
LONG_TEXT = "word " * 300_000

ROWS = {
    # Starting, and agreeing on a version.
    "exits-unless-initialize-is-first": Row(TS, "stdio", discover=do.exits),
    "is-broken-by-the-probe": Row(TS, "stdio", discover=do.in_order(do.breaks, do.fails(-32602))),
    "ignores-the-probe": Row(BOTH, "stdio", discover=do.hangs, slow=True),
    "ignores-the-probe-over-http": Row(BOTH, discover=do.hangs, slow=True),
    "refuses-the-probe-with-no-id": Row(BOTH, "stdio", discover=do.answers(NO_ID), slow=True),
    "probe-gets-an-empty-result": Row(BOTH, discover=do.gives({})),
    "probe-finds-only-old-versions": Row(BOTH, discover=do.discovers(["2025-11-25"])),
    "probe-is-told-of-old-versions": Row(BOTH, discover=do.fails(-32022, data={"supported": ["2025-11-25"]})),
    "probe-gets-202": Row(BOTH, discover=web.responds(202)),
    "probe-gets-400": Row(BOTH, discover=web.responds(400, NO_ID, JSON)),
    "probe-gets-404": Row(BOTH, discover=web.responds(404, "Not Found")),
    "probe-gets-500": Row(BOTH, discover=web.responds(500, "Traceback")),
    "probe-gets-a-web-page": Row(BOTH, discover=web.responds(200, "<html>", "text/html")),
    "probe-is-hung-up-on": Row(TS, discover=web.hangs_up),
    "initialize-is-told-to-discover": modern(
        PY,
        "stdio",
        discover=do.by_turn(do.fails(-32603), do.discovers([MODERN])),
        initialize=do.fails(-32022, data={"supported": [MODERN], "requested": "2025-11-25"}),
    ),
    "version-2025-06-18": Row(BOTH, version="2025-06-18"),
    "version-2025-03-26": Row(BOTH, version="2025-03-26"),
    "version-2024-11-05": Row(BOTH, version="2024-11-05"),
    "version-2024-10-07": Row(TS, version="2024-10-07"),
    "version-unknown": Row(NEITHER, version="1.0"),
    "says-nothing-of-itself": Row(NEITHER, version=None, initialize=do.gives({})),
    "declares-no-tools-but-has-them": Row(
        PY, initialize=do.gives({**ABOUT, "protocolVersion": "2025-11-25", "capabilities": {}})
    ),
    "speaks-before-it-is-initialized": Row(
        BOTH, "stdio", initialize=do.in_order(do.sends(LOG), do.asks("ping"), GREETS)
    ),
    "initialized-gets-200": Row(BOTH, initialized=web.responds(200, "null", JSON)),
    "initialized-gets-204": Row(BOTH, initialized=web.responds(204)),
    "initialized-gets-400": Row(PY, initialized=web.responds(400)),
    # Standard input and output.
    "prints-noise": Row(BOTH, "stdio", call=do.prints('ready\n\n42\n{"level": "info"}\n[1]\n@done\r\n')),
    "logs-the-id-of-the-call": Row(BOTH, "stdio", call=do.prints('{"id": @id, "level": "info"}\n@done\n')),
    "logs-an-id-and-an-error": Row(BOTH, "stdio", call=do.prints('{"id": "req-9", "error": "cache miss"}\n@done\n')),
    "prints-no-line-break-first": Row(NEITHER, "stdio", call=do.prints("\ufeffloading...@done\n")),
    "prints-a-batch": Row(NEITHER, "stdio", call=do.prints(f"[{LOG}, @done]\n")),
    "prints-latin-1": Row(
        BOTH,
        "stdio",
        call=do.answers(b'{"jsonrpc": "2.0", "id": @id, "result": {"content": [{"type": "text", "text": "caf\xe9"}]}}'),
        result={"text": "caf\ufffd"},
    ),
    "prints-a-long-line": Row(BOTH, "stdio", call=do.gives(text(LONG_TEXT)), result={"text": LONG_TEXT}),
    # Streamable HTTP.
    "has-no-session": Row(BOTH, session=False),
    "answers-with-201": Row(BOTH, call=web.responds(201, "@done", JSON)),
    "spells-its-content-type": Row(BOTH, call=web.responds(200, "@done", "Application/JSON; charset=UTF-8")),
    "calls-json-plain-text": Row(NEITHER, call=web.responds(200, "@done")),
    "answers-with-a-batch": Row(TS, call=web.responds(200, f"[{LOG}, @done]", JSON)),
    "events-have-no-name": Row(BOTH, call=do.prints("data:@done\n\n")),
    "events-of-other-kinds": Row(BOTH, call=do.prints(": hi\n\nevent: ping\ndata: 1\n\ndata:\n\ndata: @done\n\n")),
    "an-event-is-not-json": Row(TS, call=do.prints("data: working\n\ndata: @done\n\n")),
    "events-end-with-crlf": Row(BOTH, call=do.prints("event: message\r\ndata: @done\r\n\r\n")),
    "events-end-with-cr": Row(BOTH, call=do.prints("event: message\rdata: @done\r\r: end\r")),
    "events-start-with-a-bom": Row(TS, call=do.prints("\ufeffdata: @done\n\n")),
    "an-event-has-many-lines": Row(
        BOTH, call=do.prints(f'data: {{"jsonrpc": "2.0",\ndata: "id": @id,\ndata: {RESULT}}}\n\n')
    ),
    "keeps-the-stream-open": Row(BOTH, call=do.in_order(do.sends("@done"), do.hangs)),
    "answers-on-the-get-stream": Row(TS, call=web.queues("@done"), get=web.streams_outbox),
    "answers-with-another-id": Row(PY, call=do.sends(f'{{"jsonrpc": "2.0", "id": "other", {RESULT}}}')),
    "refuses-with-no-id": Row(PY, call=do.answers(NO_ID), error="out of order"),
    "refuses-with-500": Row(BOTH, call=web.responds(500, NO_ID, JSON), error="out of order"),
    "refuses-the-input-with-400": Row(BOTH, call=web.responds(400, BAD_INPUT, JSON), error="n is too small"),
    "ends-the-stream-early": Row(
        BOTH,
        call=do.prints("id: a\nretry: 10\ndata:\n\n"),
        get=web.resumes({"a": "id: b\ndata:\n\n", "b": "id: c\ndata: @done\n\n"}),
    ),
    "breaks-the-stream": Row(
        BOTH, call=web.cuts_off("id: a\nretry: 10\ndata:\n\n"), get=web.resumes({"a": "data: @done\n\n"})
    ),
    "get-gets-404": Row(BOTH, get=web.responds(404)),
    "get-gets-500": Row(BOTH, get=web.responds(500)),
    "get-gets-a-web-page": Row(BOTH, get=web.responds(200, "<html>", "text/html")),
    "get-is-never-answered": Row(BOTH, get=do.hangs),
    "redirects-with-307": Row(BOTH, front=web.adds_slash(307)),
    "redirects-with-308": Row(BOTH, front=web.adds_slash(308)),
    "wants-its-cookie-back": Row(PY, front=web.wants_cookie),
    "loses-the-session-with-404": with_lost_session(web.responds(404)),
    "loses-the-session-with-400": with_lost_session(web.responds(400, NO_SESSION, JSON)),
    "loses-the-session-with-no-id": with_lost_session(web.responds(400, NO_SESSION.replace("@id", "null"), JSON)),
    "loses-the-session-in-plain-text": with_lost_session(web.responds(400, "No valid session ID provided")),
    # The older SSE transport.
    "older-post-gets-405": Row(BOTH, "sse", version="2024-11-05"),
    "older-post-gets-404": Row(BOTH, "sse", post=web.responds(404, "<pre>Cannot POST</pre>", "text/html")),
    "older-post-gets-400": Row(BOTH, "sse", post=web.responds(400, "sessionId is missing")),
    "older-post-opens-a-stream": Row(
        BOTH, "sse", post=do.in_order(do.prints("event: endpoint\ndata: /nowhere\n\n"), do.hangs)
    ),
    "older-endpoint-is-relative": with_older_opening(BOTH, "event: endpoint\ndata: .{}/messages\n\n"),
    "older-endpoint-comes-late": with_older_opening(
        BOTH, ": hi\r\n\r\nevent: ping\r\ndata: 1\r\n\r\nevent: endpoint\r\ndata: {}/messages\r\n\r\n"
    ),
    # Messages and their ids.
    "id-comes-back-as-text": Row(BOTH, "stdio", call=do.answers(f'{{"jsonrpc": "2.0", "id": "@id", {RESULT}}}')),
    "id-comes-back-as-a-fraction": Row(TS, "sse", call=do.answers(f'{{"jsonrpc": "2.0", "id": @id.0, {RESULT}}}')),
    "answers-twice-and-unasked": Row(
        BOTH, "stdio", call=do.in_order(do.sends('{"jsonrpc": "2.0", "id": 9999, "result": {}}'), WORKS, WORKS)
    ),
    "has-a-null-error": Row(PY, call=do.answers(f'{{"jsonrpc": "2.0", "id": @id, "error": null, {RESULT}}}')),
    "has-a-null-result": Row(
        PY, call=do.answers(NO_ID.replace('"id": null', '"id": @id, "result": null')), error="out of order"
    ),
    "has-no-result-and-no-error": Row(
        NEITHER, "stdio", call=do.answers('{"jsonrpc": "2.0", "id": @id}'), error="neither", code="OUTCOME_UNKNOWN"
    ),
    "has-no-jsonrpc-field": Row(NEITHER, "stdio", call=do.answers(f'{{"id": @id, {RESULT}}}')),
    "has-text-as-its-error": Row(
        NEITHER, call=do.answers('{"jsonrpc": "2.0", "id": @id, "error": "out of order"}'), error="out of order"
    ),
    "sends-odd-notifications": Row(
        BOTH, call=do.in_order(do.sends('{"jsonrpc": "2.0", "method": "x/y"}'), do.sends(ODD_PROGRESS), WORKS)
    ),
    # The server's own requests.
    "pings-with-the-id-of-the-call": Row(BOTH, call=do.in_order(pings_with_the_same_id, WORKS)),
    "pings-with-the-id-0": Row(BOTH, "sse", call=do.in_order(do.asks("ping", request_id=0), WORKS)),
    "asks-for-roots": Row(BOTH, listing=do.in_order(do.asks("roots/list"), do.lists(tool()))),
    "asks-for-a-model": Row(BOTH, call=do.in_order(do.asks("sampling/createMessage", SAMPLING), WORKS)),
    "asks-for-the-unknown": Row(BOTH, call=do.in_order(do.asks("x/y"), WORKS)),
    # Listing.
    "cursor-is-null": Row(PY, listing=do.lists(tool(), nextCursor=None)),
    "cursor-is-empty-and-leads-on": Row(BOTH, listing=do.pages(do.lists(nextCursor=""), {"": do.lists(tool())})),
    "cursor-is-empty-at-the-end": Row(TS, listing=do.lists(tool(), nextCursor="")),
    "cursor-repeats": Row(TS, listing=do.lists(tool(), nextCursor="again")),
    "cursors-never-end": Row(NEITHER, listing=lists_without_end, slow=True),
    "a-page-is-empty": Row(
        BOTH,
        listing=do.pages(do.lists(tool(), nextCursor="2"), {"2": do.lists(nextCursor="3"), "3": do.lists(tool("z"))}),
        tools=["work", "z"],
    ),
    "a-page-fails": Row(NEITHER, listing=do.pages(do.lists(tool(), nextCursor="2"), {"2": do.fails(-32603)})),
    "a-page-has-no-tools": Row(NEITHER, listing=do.pages(do.lists(tool(), nextCursor="2"), {"2": do.gives({})})),
    "a-tool-is-listed-twice": Row(BOTH, listing=do.lists(tool(), tool())),
    "some-entries-are-no-tools": Row(NEITHER, listing=do.lists(None, 7, {}, tool(""), tool(), {"name": 7})),
    "optional-fields-are-null": Row(PY, listing=do.lists(tool(**NULLS))),
    "fields-are-unknown": Row(BOTH, listing=do.lists(tool(colour="red", annotations={"mood": 1}), total=1)),
    "hints-are-text": Row(PY, listing=do.lists(tool(annotations={"readOnlyHint": "true", "idempotentHint": 0}))),
    "fields-have-other-types": Row(NEITHER, listing=do.lists(tool(description=["a"], annotations=[], icons="x"))),
    "name-is-any-text": Row(BOTH, listing=do.lists(tool("files/读 it")), tools=["files/读 it"]),
    "name-has-spaces-around-it": Row(
        BOTH,
        listing=do.lists(tool(" work ")),
        call=lambda exchange: do.gives(text(exchange.params["name"]))(exchange),
        tools=["work-????????"],
        result={"text": " work "},
    ),
    "description-has-half-a-pair": Row(TS, listing=do.lists(tool(description="cut \ud83d"))),
    # Schemas.
    "schema-is-missing": Row(NEITHER, listing=do.lists({"name": "work"})),
    "schema-is-null": Row(NEITHER, listing=do.lists(tool(inputSchema=None))),
    "schema-is-empty": Row(NEITHER, listing=do.lists(tool(inputSchema={}))),
    "schema-has-a-boolean-bound": with_field(BOTH, {"type": "number", "minimum": 0, "exclusiveMinimum": True}),
    "schema-has-a-list-as-items": with_field(BOTH, {"items": [{"type": "number"}, {"type": "string"}]}),
    "schema-has-required-in-a-field": with_field(BOTH, {"type": "number", "required": True}),
    "schema-has-an-unknown-type": with_field(BOTH, {"type": "int"}),
    "schema-has-a-dangling-ref": with_field(BOTH, {"$ref": "#/$defs/Missing"}),
    "schema-refers-to-another-file": with_field(BOTH, {"$ref": "common.json#/Count"}),
    "schema-refers-to-itself": with_field(BOTH, {"$ref": "#/properties/n"}),
    "schema-has-a-bad-pattern": with_field(BOTH, {"pattern": "(?<=a)[\\w-.(+"}),
    "schema-is-of-draft-4": with_field(BOTH, {"minimum": 0, "exclusiveMinimum": True}, **{"$schema": DRAFT_4}),
    "schema-is-of-an-unknown-draft": with_field(BOTH, {"type": "number"}, **{"$schema": "urn:example:draft"}),
    "output-schema-is-broken": with_output(NEITHER, {"type": "object", "required": True}, DONE),
    "output-is-missing": with_output(NEITHER, COUNT, DONE),
    "output-does-not-fit": with_output(
        NEITHER, COUNT, {"content": [], "structuredContent": {"count": None}}, result={"count": None}
    ),
    # Results.
    "result-has-half-a-pair": Row(TS, call=do.gives(text("\ude00 😀 \ud83d")), result={"text": "\ufffd 😀 \ufffd"}),
    "result-has-half-a-pair-in-a-key": Row(
        TS, call=do.gives({"content": [], "structuredContent": {"\ud83d": "\\ud83d"}}), result={"\ufffd": "\\ud83d"}
    ),
    "result-has-half-a-pair-in-its-json": Row(BOTH, call=do.gives(text('["\\ud83d"]')), result=["\ufffd"]),
    "error-has-half-a-pair": Row(TS, call=do.gives({**text("cut \ud83d"), "isError": True}), error="cut \ufffd"),
    "result-has-a-nul": Row(BOTH, call=do.gives(text("a\0b")), result={"text": "a\0b"}),
    "result-has-nan": with_result(
        PY, '{"content": [], "structuredContent": {"NaN": [NaN, -Infinity]}}', result={"NaN": [None, None]}
    ),
    "result-has-no-content": with_result(TS, '{"structuredContent": {"n": 2}}', result={"n": 2}),
    "result-is-empty": with_result(TS, "{}", result={"text": ""}),
    "result-is-null": with_result(NEITHER, "null", result={"text": ""}),
    "result-has-nulls": Row(PY, call=do.gives({**DONE, "structuredContent": None, "_meta": None})),
    "result-has-a-null-flag": Row(NEITHER, call=do.gives({**DONE, "isError": None})),
    "result-has-text-as-its-flag": Row(PY, call=do.gives({**text("no"), "isError": "true"}), error="no"),
    "result-has-bare-text": with_result(NEITHER, '{"content": "done"}'),
    "result-has-an-unknown-block": Row(
        NEITHER, call=do.gives({"content": HOLOGRAM}), result={"text": "done", "content": HOLOGRAM}
    ),
    "result-is-of-2024-10-07": with_result(TS, '{"toolResult": {"n": 2}}', version="2024-10-07", result={"n": 2}),
    # The version 2026-07-28.
    "modern-over-stdio": modern(BOTH, "stdio"),
    "modern-discovery-is-bare": modern(PY, discover=do.gives({"supportedVersions": [MODERN], "capabilities": {}})),
    "modern-result-has-no-type": modern(NEITHER, call=do.answers("@done")),
    "modern-result-is-a-list": modern(BOTH, call=do.gives({"content": [], "structuredContent": [1]}), result=[1]),
    "modern-name-is-not-ascii": modern(BOTH, listing=do.lists(tool("grüße")), tools=["grüße"]),
    "modern-wants-arguments-as-headers": modern(
        BOTH,
        listing=do.lists(tool(inputSchema={"type": "object", "properties": MIRRORED})),
        call=web.wants_headers(MIRRORS, WORKS),
        payload={"city": "Zürich", "dry": True, "page": {"size": 7}},
    ),
    "modern-wants-a-new-header": modern(
        BOTH, listing=lists_anew_after_a_call, call=web.wants_headers({"Mcp-Param-N": "1"}, WORKS), sent=2
    ),
    "modern-names-a-bad-header": modern(NEITHER, listing=do.lists(tool(inputSchema=BAD_MIRROR))),
    "modern-says-to-come-back": modern(BOTH, call=comes_back_with_state, sent=2),
    "modern-subscription-is-never-answered": modern(BOTH, listen=do.hangs),
}

if __name__ == "__main__":
    do.serve_stdio(ROWS[sys.argv[1]].script)
