"""Scripted MCP servers over HTTP, both streamable and with the older SSE transport, on threads of the test."""

import base64
import contextlib
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from interop.scripted_server import MODERN, Exchange, Server, fails
from interop.scripted_steps import EVENTS, JSON, responds


class Site(ThreadingHTTPServer):
    """Serves each script at `/NAME`. Beside the usual steps, a script may have `get`, and `front`, which sees each
    request first and takes it by responding."""

    request_queue_size = 1024

    def __init__(self, scripts):
        super().__init__(("127.0.0.1", 0), Handler)
        self.servers = {name: Server(script) for name, script in scripts.items()}
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def url(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}"

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class HttpExchange(Exchange):
    def __init__(self, server, message, request):
        super().__init__(server, message)
        self.request = request
        self.headers = request.headers
        self.has_begun = False

    def begin(self, status, content_type, headers=None):
        self.has_begun = True
        self.request.send_response(status)
        if content_type:
            self.request.send_header("Content-Type", content_type)
        if self.message.get("method") == "initialize" and self.server.script.has_session:
            self.server.session += 1
            self.request.send_header("Mcp-Session-Id", f"session-{self.server.session}")
        for name, value in (headers or {}).items():
            self.request.send_header(name, value)
        self.request.end_headers()

    def write(self, data):
        if not self.has_begun:
            self.begin(200, EVENTS)
        self.request.wfile.write(data)

    def send(self, data):
        if self.server.script.over == "sse":
            self.server.outbox.put(data)
        else:
            self.write(b"event: message\ndata: %s\n\n" % data)

    def answer(self, data):
        if self.has_begun or self.server.script.over == "sse":
            self.send(data)
        else:
            self.begin(200, JSON, {"Content-Length": len(data)})
            self.write(data)

    def stream_outbox(self):
        self.write(b": open\n\n")
        outbox = self.server.outbox
        while not self.request.server.closed.is_set():
            with contextlib.suppress(queue.Empty):
                self.write(b"data: %s\n\n" % outbox.get(timeout=2))

    def header(self, name):
        """A header's value, decoded if it is in MCP's form of Base64."""
        value = self.headers.get(name)
        if value and value.startswith("=?base64?"):
            return base64.b64decode(value.removeprefix("=?base64?").removesuffix("?=")).decode()
        return value


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        name = urlsplit(self.path).path.split("/")[1]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server = self.server.servers[name]
        exchange = HttpExchange(server, json.loads(body or "{}"), self)
        serve_transport = serve_older if server.script.over == "sse" else serve_streamable
        with contextlib.suppress(ConnectionError):
            if front := server.script.steps.get("front"):
                front(exchange)
            if not exchange.has_begun:
                serve_transport(exchange)
            if not exchange.has_begun:
                exchange.begin(202, None, {"Content-Length": 0})

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


def serve_streamable(exchange):
    steps = exchange.server.script.steps
    if exchange.request.command == "GET":
        steps.get("get", responds(405))(exchange)
    elif exchange.request.command == "DELETE":
        responds(405)(exchange)
    elif refusal := check_headers(exchange):
        refusal(exchange)
    else:
        exchange.server.take(exchange)


def check_headers(exchange):
    """The step that refuses a POST whose headers are wrong, if they are."""
    script = exchange.server.script
    method = exchange.message.get("method")
    accepted = exchange.headers.get("Accept", "")
    if JSON not in accepted or EVENTS not in accepted or exchange.headers.get_content_type() != JSON:
        return responds(406)
    if method == "initialize":
        return responds(400, "a session is already named") if "Mcp-Session-Id" in exchange.headers else None
    if method == "server/discover" and script.version != MODERN:
        return None
    expected = {"Mcp-Session-Id": f"session-{exchange.server.session}" if script.has_session else None}
    if script.version:
        expected["MCP-Protocol-Version"] = script.version
    if script.version == MODERN:
        expected |= {"Mcp-Method": method, "Mcp-Name": exchange.params.get("name")}
    wrong = [name for name, value in expected.items() if exchange.header(name) != value]
    if not wrong:
        return None
    return fails(-32020, f"wrong headers: {wrong}") if "id" in exchange.message else responds(400)


def serve_older(exchange):
    steps = exchange.server.script.steps
    path = urlsplit(exchange.request.path).path
    if exchange.request.command == "GET":
        exchange.server.outbox = queue.SimpleQueue()
        if opening := steps.get("get"):
            opening(exchange)
        else:
            exchange.write(f"event: endpoint\ndata: {path}/messages?session=1\n\n".encode())
        exchange.stream_outbox()
    elif path.endswith("/messages"):
        # A notification takes effect before it is acknowledged. A request is acknowledged before it is worked on.
        if "id" in exchange.message:
            responds(202, "Accepted")(exchange)
        exchange.server.take(exchange)
    else:
        steps.get("post", responds(405))(exchange)
