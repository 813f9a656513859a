"""An MCP server with no SDK, whose answers are scripted. It is strict with its client.

A script has a step for each kind of message. A step is a function of one `Exchange`. In raw text, `@id` stands for the
request's id, `@token` for its progress token, and `@done` for a whole good answer to a call.
"""

import json
import os
import queue
import sys
import threading

MODERN = "2026-07-28"
META = "io.modelcontextprotocol/"
DONE = {"content": [{"type": "text", "text": "done"}]}
ABOUT = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "scripted", "version": "1"}}
CACHING = {"ttlMs": 0, "cacheScope": "private"}


def tool(name="work", **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def encode(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode()


class Script:
    """`over` is "stdio", "http", or "sse" for the older transport. Steps that are not given are well behaved."""

    def __init__(self, over="http", *, version="2025-11-25", session=True, **steps):
        self.over = over
        self.version = version
        self.has_session = session and over == "http" and version != MODERN
        self.steps = {
            "discover": discovers([MODERN]) if version == MODERN else fails(-32601),
            "initialize": gives({"protocolVersion": version, **ABOUT}),
            "listing": lists(tool()),
            "call": gives(DONE),
            **steps,
        }


class Server:
    """The state of one script. `received` has every message so far."""

    STEPS = {  # noqa: RUF012
        "server/discover": "discover",
        "initialize": "initialize",
        "notifications/initialized": "initialized",
        "tools/list": "listing",
        "tools/call": "call",
        "subscriptions/listen": "listen",
    }

    def __init__(self, script):
        self.script = script
        self.received = []
        self.is_initialized = False
        self.is_broken = False
        self.session = 0
        # What waits to go out on the stream that a GET opens.
        self.outbox = queue.SimpleQueue()
        self._replies = {}

    def sent(self, method):
        """The client's messages with this method."""
        return [message for message in self.received if message.get("method") == method]

    def replies(self, request_id):
        """A queue of the client's answers to a request of the server's."""
        return self._replies.setdefault(request_id, queue.SimpleQueue())

    def take(self, exchange):
        message = exchange.message
        self.received.append(message)
        method = message.get("method")
        if method is None:
            self.replies(message["id"]).put(message)
            return
        if method == "notifications/initialized":
            self.is_initialized = True
        step = self.script.steps.get(self.STEPS.get(method))
        if "id" in message:
            step = self.objection(exchange) or step or fails(-32601)
        if step:
            step(exchange)

    def objection(self, exchange):
        """The step that refuses a request which the protocol does not allow now, if it is one."""
        if self.is_broken:
            return fails(-32603, "an earlier message has broken this server")
        if exchange.message["method"] in {"server/discover", "initialize"}:
            return None
        if self.script.version != MODERN:
            return None if self.is_initialized else fails(-32600, "not initialized")
        meta = exchange.params.get("_meta", {})
        if meta.get(META + "protocolVersion") != MODERN or META + "clientCapabilities" not in meta:
            return fails(-32602, "the request's _meta is incomplete")
        return None


class Exchange:
    """One message of the client's, and the ways to answer it. This one uses standard output."""

    printing = threading.Lock()

    def __init__(self, server, message):
        self.server = server
        self.message = message
        self.params = message.get("params") or {}

    def write(self, data):
        with self.printing:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def send(self, data):
        """Sends a message that is not the answer."""
        self.write(data + b"\n")

    def answer(self, data):
        self.send(data)

    def ask(self, method, params=None, request_id="question"):
        """Sends a request to the client, and returns its whole answer."""
        self.send(encode(id=request_id, method=method, params=params or {}))
        return self.server.replies(request_id).get()

    def fill(self, template):
        data = template if isinstance(template, bytes) else template.encode()
        token = self.params.get("_meta", {}).get("progressToken", 0)
        data = data.replace(b"@done", b'{"jsonrpc": "2.0", "id": @id, "result": %s}' % json.dumps(DONE).encode())
        data = data.replace(b"@token", json.dumps(token).encode())
        return data.replace(b"@id", json.dumps(self.message.get("id")).encode())


def gives(result):
    def step(exchange):
        kind = {"resultType": "complete"} if exchange.server.script.version == MODERN else {}
        exchange.answer(encode(id=exchange.message["id"], result=kind | result))

    return step


def fails(code, message="no", **more):
    error = {"code": code, "message": message, **more}
    return lambda exchange: exchange.answer(encode(id=exchange.message["id"], error=error))


def discovers(versions):
    about = {"capabilities": ABOUT["capabilities"], "_meta": {META + "serverInfo": ABOUT["serverInfo"]}}
    return gives({"resultType": "complete", "supportedVersions": versions, **about, **CACHING})


def lists(*tools, **fields):
    return gives({"tools": tools, **CACHING, **fields})


def pages(first, later):
    """`later` has the step for each cursor."""

    def step(exchange):
        chosen = later[exchange.params["cursor"]] if "cursor" in exchange.params else first
        chosen(exchange)

    return step


def answers(template):
    """Answers with raw text."""
    return lambda exchange: exchange.answer(exchange.fill(template))


def sends(template):
    """Sends raw text as a message of its own."""
    return lambda exchange: exchange.send(exchange.fill(template))


def prints(template):
    """Writes raw text with no framing."""
    return lambda exchange: exchange.write(exchange.fill(template))


def asks(method, params=None, request_id="question"):
    """Waits until the client has answered a request, in whatever way."""
    return lambda exchange: exchange.ask(method, params, request_id)


def in_order(*steps):
    def step(exchange):
        for each in steps:
            each(exchange)

    return step


def by_turn(*steps):
    """Uses the next step for each message of its kind, and then stays with the last."""

    def step(exchange):
        turn = len(exchange.server.sent(exchange.message["method"]))
        steps[min(turn, len(steps)) - 1](exchange)

    return step


def exits(_):
    os._exit(1)


def breaks(exchange):
    exchange.server.is_broken = True


def hangs(_):
    """Never answers."""
    threading.Event().wait(600)


def serve_stdio(script):
    server = Server(script)
    for line in sys.stdin.buffer:
        exchange = Exchange(server, json.loads(line))
        # A request may wait for the client's next message. All else is taken in order.
        if {"id", "method"} <= exchange.message.keys():
            threading.Thread(target=server.take, args=[exchange], daemon=True).start()
        else:
            server.take(exchange)


if __name__ == "__main__":
    # Run by itself, it has three tools that tell how it was started.
    start = {"args": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd()}
    listing = lists(tool("work"), tool("read"), tool("wipe"))
    serve_stdio(Script("stdio", listing=listing, call=gives({"content": [], "structuredContent": start})))
