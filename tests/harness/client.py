"""The hub's HTTP routes, as one member of one team."""

import contextlib
import json
import ssl
from decimal import Decimal
from urllib.parse import quote

import httpx
import pytest
from websockets.sync.client import connect

from harness.waiting import wait_for

ENVELOPE_FIELDS = ["to", "priority", "strategy", "labels", "budget"]


class HubError(Exception):
    """An answer of the form `{"error": {...}}`."""

    def __init__(self, error, status=None):
        super().__init__(f"{error['code']}: {error['message']}")
        self.code, self.message, self.details, self.status = error["code"], error["message"], error["details"], status


def refused(code, function, /, *args, **kwargs):
    """Checks that a call of `function` raises a `HubError` with this code, and returns it."""
    with pytest.raises(HubError) as caught:
        function(*args, **kwargs)
    assert caught.value.code == code, caught.value
    return caught.value


class Client:
    """Methods return the answer's JSON, or raise `HubError`. `http` is the `httpx.Client` underneath."""

    def __init__(self, url, name="lead", team="default", token=None):
        self.url, self.name, self.team, self.token = url, name, team, token
        self.headers = {"reach-as": quote(name), "reach-team": quote(team)}
        self.headers |= {"authorization": f"Bearer {token}"} if token else {}
        # No connection is kept, so that none is stale after a restart. Plain HTTP needs no certificates loaded.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self.http = httpx.Client(
            base_url=url, headers=self.headers, timeout=60, limits=limits, trust_env=False, verify=False
        )

    def named(self, name):
        """Another member of the same team."""
        return Client(self.url, name, self.team, self.token)

    def via(self, url):
        """The same member at another address, such as a proxy's."""
        return Client(url, self.name, self.team, self.token)

    def get(self, path, /, **query):
        return answer(self.http.get(path, params=query))

    def post(self, path, body=None, /, **fields):
        """Sends `fields` as an object, or `body`: text as it is, anything else as JSON."""
        text = body if isinstance(body, str | bytes) else json.dumps(fields if body is None else body)
        return answer(self.http.post(path, content=text))

    def delete(self, path):
        return answer(self.http.delete(path))

    @contextlib.contextmanager
    def events(self, path, body=None, /, *, headers=None, **query):
        """Opens a stream of server-sent events, and gives an iterator of its messages. With `body`, it is a POST."""
        with self.raw_events(path, body, headers=headers, **query) as events:
            yield (data for _, _, data in events)

    @contextlib.contextmanager
    def raw_events(self, path, body=None, /, *, headers=None, **query):
        """As `events`, with the id and the name of each event before its message."""
        headers = {"accept": "text/event-stream"} | (headers or {})
        with self.http.stream("POST" if body else "GET", path, json=body, params=query, headers=headers) as response:
            if response.is_error:
                response.read()
                answer(response)
            yield server_sent_events(response)

    def websocket(self):
        """Opens an agent's stream."""
        url = self.url.replace("http", "ws", 1) + "/v1/connect"
        options = {"max_size": None, "compression": None, "ping_interval": None, "proxy": None, "close_timeout": 1}
        if url.startswith("wss:"):
            # Like `http`, it checks no certificate.
            options["ssl"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            options["ssl"].check_hostname = False
            options["ssl"].verify_mode = ssl.CERT_NONE
        return connect(url, additional_headers=self.headers, **options)

    def call(self, intent, payload=None, *, key=None, routing=None, **options):
        """One call. Keywords that are not among `ENVELOPE_FIELDS`, such as `timeout_ms`, go in its `reach`."""
        return self.post("/v1/calls", intent=intent, routing=routing, **envelope(payload, key, options))

    def start_call(self, intent, payload=None, *, key, **options):
        """Stores a call, and returns its state at once. It takes the keywords of `call`."""
        return self.post("/v1/calls", intent=intent, wait=False, **envelope(payload, key, options))

    def calls(self, **query):
        """Every call that matches, newest first. `label` may be a list."""
        page = self.get("/v1/calls", **query)
        calls = page["calls"]
        while page["next_page_token"]:
            page = self.get("/v1/calls", **query, page_token=page["next_page_token"])
            calls += page["calls"]
        return calls

    def usage(self, **query):
        """The team's sums, as a dict by the name of each group."""
        return {group["name"]: group["usage"] for group in self.get("/v1/usage", **query)["groups"]}

    def exactly(self, path, /, **query):
        """As `get`, with each fraction as a `Decimal`."""
        return answer(self.http.get(path, params=query), parse_float=Decimal)

    def watch_link(self, key, **fields):
        """The path of a new link to a call's events."""
        return self.post(f"{call_path(key)}/watch-link", **fields)["path"]

    def call_ended(self, key):
        """Waits for a call to end, and returns it."""
        return wait_for(
            lambda: self.get(call_path(key), wait_ms=5000),
            lambda call: call["state"] not in {"waiting", "running", "suspended"},
        )

    def send_to_call(self, key, data, /, **fields):
        return self.post(f"{call_path(key)}/messages", data=data, **fields)

    def journal(self, key):
        """Every entry of a call's journal."""
        page = self.get(f"{call_path(key)}/journal")
        entries = page["entries"]
        while page["next_page_token"]:
            page = self.get(f"{call_path(key)}/journal", page_token=page["next_page_token"])
            entries += page["entries"]
        return entries

    def submit(self, nodes, **graph):
        """Starts a run, and returns its id."""
        return self.post("/v1/runs", nodes=nodes, **graph)["run_id"]

    def get_run(self, run_id, **query):
        """A run with all its nodes, as a dict by id."""
        run = page = self.get(f"/v1/runs/{run_id}", **query)
        nodes = list(run["nodes"])
        while page["next_page_token"]:
            page = self.get(f"/v1/runs/{run_id}", page_token=page["next_page_token"])
            nodes += page["nodes"]
        return run | {"nodes": {node["id"]: node for node in nodes}}

    def ended(self, run_id, timeout=60):
        """Waits for a run to end, and returns it as `get_run` does."""
        return wait_for(
            lambda: self.get_run(run_id, wait_ms=5000), lambda run: run["state"] != "RUNNING", timeout=timeout
        )

    def run(self, nodes, **graph):
        return self.ended(self.submit(nodes, **graph))

    def ask(self, kind, to, payload=None, **fields):
        """Makes a request, and returns it."""
        return self.post("/v1/requests", type=kind, to=to, payload={} if payload is None else payload, **fields)

    def respond(self, request, decision, **payload):
        return self.post(f"/v1/requests/{request['req_id']}/respond", decision=decision, payload=payload)

    def pending(self):
        """The requests that wait for this member."""
        return self.get("/v1/requests", to=self.name, status="pending")["requests"]

    def send(self, to, content, **fields):
        return self.post("/v1/messages", to=to, content=content, **fields)

    def inbox(self, **query):
        """This member's messages, which stay unacknowledged."""
        return self.get("/v1/inbox", **query)["messages"]

    def status(self, agent_id):
        return self.get(f"/v1/agents/{quote(agent_id)}")["status"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()


def call_path(key):
    return f"/v1/calls/{quote(key, safe='')}"


def envelope(payload, key, options):
    fields = {name: options.get(name) for name in ENVELOPE_FIELDS} | {"payload": payload, "idempotency_key": key}
    given = {name: value for name, value in fields.items() if value is not None}
    return given | {"reach": {name: value for name, value in options.items() if name not in ENVELOPE_FIELDS}}


def answer(response, **parsing):
    if response.status_code != 200:
        raise HubError(response.json()["error"], response.status_code)
    return response.json(**parsing)


def messages(response):
    return (data for _, _, data in server_sent_events(response))


def server_sent_events(response):
    """The id, the name and the message of each event. An id is a number if it has only digits."""
    # `iter_lines` would also split at U+2028 and the like, which may stand inside a JSON string.
    pending = b""
    for chunk in response.iter_bytes():
        *blocks, pending = (pending + chunk).split(b"\n\n")
        for lines in (block.split(b"\n") for block in blocks):
            if data := b"\n".join(line[5:] for line in lines if line.startswith(b"data:")):
                name = field_of(lines, b"event:")
                if name == "error":
                    raise HubError(json.loads(data)["error"])
                event_id = field_of(lines, b"id:")
                yield int(event_id) if event_id and event_id.isdigit() else event_id, name, json.loads(data)


def field_of(lines, prefix):
    return next((line.removeprefix(prefix).strip().decode() for line in lines if line.startswith(prefix)), None)
