"""The steps of a script that only make sense over HTTP."""

JSON = "application/json"
EVENTS = "text/event-stream"


def responds(status, body="", content_type="text/plain", headers=None):
    def step(exchange):
        data = exchange.fill(body)
        exchange.begin(status, content_type, {"Content-Length": len(data)} | (headers or {}))
        exchange.write(data)

    return step


def hangs_up(exchange):
    """Closes the connection with no response."""
    exchange.has_begun = True


def cuts_off(events):
    """Starts a stream, and breaks the connection in the middle of it."""
    return responds(200, events, EVENTS, {"Content-Length": 1_000_000})


def streams_outbox(exchange):
    exchange.stream_outbox()


def queues(template):
    """Sends raw text on the stream that a GET opens."""
    return lambda exchange: exchange.server.outbox.put(exchange.fill(template))


def resumes(after):
    """A step for GET. `after` has the events that follow each event id, in which `@done` answers the last call."""

    def step(exchange):
        events = after.get(exchange.headers.get("Last-Event-ID"))
        if events is None:
            responds(405)(exchange)
            return
        exchange.message = exchange.server.sent("tools/call")[-1]
        exchange.write(exchange.fill(events))

    return step


def loses_session(refusal):
    """Acts as a server that has restarted."""

    def step(exchange):
        exchange.server.session += 1
        exchange.server.is_initialized = False
        refusal(exchange)

    return step


def adds_slash(status):
    """A step for `front`, which redirects to the same path with a slash at its end."""

    def step(exchange):
        path = exchange.request.path
        if not path.endswith("/"):
            responds(status, headers={"Location": f"{path}/"})(exchange)

    return step


def wants_cookie(exchange):
    """A step for `front`: a load balancer that knows a session's server only by the cookie that it has set."""
    if exchange.message.get("method") == "initialize":
        exchange.begin(200, EVENTS, {"Set-Cookie": "backend=two; Path=/"})
        exchange.server.take(exchange)
    elif "Mcp-Session-Id" in exchange.headers and "backend=two" not in exchange.headers.get("Cookie", ""):
        responds(404)(exchange)


def wants_headers(expected, step):
    """Refuses a request unless it has these headers. None means that one must be absent."""

    def checked(exchange):
        if all(exchange.header(name) == value for name, value in expected.items()):
            step(exchange)
        else:
            mismatch = '{"jsonrpc": "2.0", "id": @id, "error": {"code": -32020, "message": "a header is wrong"}}'
            responds(400, mismatch, JSON)(exchange)

    return checked
