"""An A2A agent with no SDK. It answers from a script, however odd, and is strict about what it is sent."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from a2a import types
from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.compat.v0_3 import types as old_types
from google.protobuf.json_format import ParseDict
from interop.a2a_support import CARD

from harness import background


@dataclass(frozen=True)
class Dialect:
    """A version and a binding, with the forms that they give to cards, parts and tasks."""

    version: str
    binding: str

    def __str__(self):
        return f"{self.version}-{self.binding}"

    def interface(self, **fields):
        return {"url": "BASE/rpc", "protocolBinding": self.binding, "protocolVersion": self.version, **fields}

    def card(self, **fields):
        card = {"name": "Outsider", "skills": [{"id": "act", "name": "Act", "description": "Acts.", "tags": []}]}
        if self.version == "1.0":
            return card | {"supportedInterfaces": [self.interface()]} | fields
        return card | {"url": "BASE/rpc", "preferredTransport": self.binding, "protocolVersion": "0.3.0"} | fields

    def part(self, content):
        """A text part for a string. Anything else is a part already."""
        if not isinstance(content, str):
            return content
        return {"kind": "text", "text": content} if self == OLD_RPC else {"text": content}

    def data(self, value):
        if self == OLD_RPC:
            return {"kind": "data", "data": value}
        return {"data": {"data": value} if self == OLD_REST else value}

    def message(self, *contents, message_id="said"):
        parts = [self.part(content) for content in contents]
        if self == OLD_RPC:
            return {"kind": "message", "messageId": message_id, "role": "agent", "parts": parts}
        return {"messageId": message_id, "role": "ROLE_AGENT", "content" if self == OLD_REST else "parts": parts}

    def task(self, state, *contents, says=None, **fields):
        """A task whose artifact has `contents`, and whose status has the message `says`."""
        task = {"id": "task-1", "contextId": "talk-1", "status": {"state": state}}
        if self == OLD_RPC:
            task["kind"] = "task"
        else:
            task["status"]["state"] = f"TASK_STATE_{state.upper().replace('-', '_')}"
        if says:
            task["status"]["message"] = self.message(says) if isinstance(says, str) else says
        if contents:
            task["artifacts"] = [{"artifactId": "answer", "parts": [self.part(content) for content in contents]}]
        return task | fields

    def check_send(self, params):
        """Raises unless the official SDK's types take these parameters."""
        if self == OLD_RPC:
            old_types.MessageSendParams.model_validate(params)
            assert all("kind" in each for each in [params["message"], *params["message"]["parts"]])
            # Servers of 0.2 refuse a configuration without this field.
            assert "acceptedOutputModes" in params.get("configuration", {"acceptedOutputModes": []})
        else:
            ParseDict(params, (a2a_v0_3_pb2 if self == OLD_REST else types).SendMessageRequest())


NEW_RPC = Dialect("1.0", "JSONRPC")
NEW_REST = Dialect("1.0", "HTTP+JSON")
OLD_RPC = Dialect("0.3", "JSONRPC")
OLD_REST = Dialect("0.3", "HTTP+JSON")
DIALECTS = [NEW_RPC, NEW_REST, OLD_RPC, OLD_REST]
METHODS = {
    NEW_RPC: {"SendMessage": "send", "GetTask": "get", "CancelTask": "cancel"},
    OLD_RPC: {"message/send": "send", "tasks/get": "get", "tasks/cancel": "cancel"},
}
ROUTES = {"send": "POST /message:send", "get": "GET /tasks/([^/:]+)", "cancel": "POST /tasks/([^/]+):cancel"}


@dataclass
class Raw:
    """A whole HTTP answer. A body that is no text is sent as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def refusal(code, text, status=200):
    return Raw({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": text}}, status)


class ScriptedAgent:
    """Speaks one dialect at `endpoint`, and serves `pages` by their paths. `BASE` in an answer becomes its address."""

    def __init__(self, dialect, pages=None, endpoint="/rpc"):
        self.dialect = dialect
        self.pages = pages or {CARD: dialect.card()}
        self.endpoint = endpoint
        # The headers of every request, in order.
        self.headers = []
        self._lock = threading.Lock()
        self.play([dialect.task("completed", "done")])
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.agent = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        background(self._server.serve_forever, 0.01)

    def play(self, *turns):
        """Each message starts the next turn. Its first reply answers the message, and the others the polls.

        The last reply of a turn is repeated, as is the last turn. A reply is a task, a message or a `Raw`.
        """
        with self._lock:
            self._turns = list(turns)
            self._replies = []
            self.received = {"send": [], "get": [], "cancel": []}

    @property
    def messages(self):
        return [params["message"] for params in self.received["send"]]

    def answer(self, verb, path, headers, body):
        self.headers.append(headers)
        if verb == "GET" and path in self.pages:
            page = self.pages[path]
            return page if isinstance(page, Raw) else Raw(page)
        if self.dialect in METHODS:
            if verb == "POST" and path.rstrip("/") == self.endpoint:
                return self._answer_rpc(headers, json.loads(body))
            return Raw("no such page", 404)
        prefix = self.endpoint + ("/v1" if self.dialect == OLD_REST else "")
        for operation, route in ROUTES.items():
            if found := re.fullmatch(route.replace(" ", f" {prefix}"), f"{verb} {path}"):
                params = {"id": unquote(found[1])} if found.groups() else json.loads(body)
                reply = self._reply(operation, headers, params)
                return reply if isinstance(reply, Raw) else Raw(reply)
        return Raw("no such page", 404)

    def _answer_rpc(self, headers, request):
        operation = METHODS[self.dialect].get(request["method"])
        if not operation:
            return refusal(-32601, "Method not found")
        reply = self._reply(operation, headers, request["params"])
        return reply if isinstance(reply, Raw) else Raw({"jsonrpc": "2.0", "id": request["id"], "result": reply})

    def _reply(self, operation, headers, params):
        if headers.get("a2a-version", "0.3")[0] != self.dialect.version[0]:
            return refusal(-32009, "Version not supported", 400)
        with self._lock:
            self.received[operation].append(params)
            if operation == "cancel":
                return self.dialect.task("canceled")
            if operation == "send":
                self.dialect.check_send(params)
                self._replies = list(take(self._turns))
            reply = take(self._replies) if self._replies else refusal(-32001, "Task not found", 404)
        if operation == "get" or self.dialect == OLD_RPC or isinstance(reply, Raw):
            return reply
        return {"task" if "status" in reply else "message": reply}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def take(items):
    """Removes and returns the first item, but leaves the last one there."""
    return items.pop(0) if len(items) > 1 else items[0]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        agent = self.server.agent
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            answer = agent.answer(self.command, urlsplit(self.path).path, self.headers, body)
        except Exception as error:
            answer = refusal(-32602, f"the scripted agent raised {error!r}", 400)
        text = answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
        content = text.replace("BASE", agent.url).encode()
        self.send_response(answer.status)
        for name, value in (
            {"content-type": "application/json", "content-length": len(content)} | answer.headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
