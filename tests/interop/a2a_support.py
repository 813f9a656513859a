"""A raw client of the hub's A2A server, and a handler that asks its caller."""

import contextlib
import uuid

from harness.client import messages

CARD = "/.well-known/agent-card.json"


def body(method, params):
    """The options of a request. As with the official clients, only a method of 1.0 comes with a version."""
    headers = {} if "/" in method else {"a2a-version": "1.0"}
    return {"json": {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, "headers": headers}


def rpc(client, method, **params):
    """The result, or the error's code."""
    reply = client.http.post("/a2a", **body(method, params)).json()
    return reply["result"] if "result" in reply else reply["error"]["code"]


@contextlib.contextmanager
def stream(client, method, **params):
    with client.http.stream("POST", "/a2a", **body(method, params)) as response:
        yield (event["result"] for event in messages(response))


def message(text, data=None, **fields):
    parts = [] if text is None else [{"text": text}]
    parts += [] if data is None else [{"data": data}]
    return {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": parts, **fields}


def send(client, sent, **configuration):
    return rpc(client, "SendMessage", message=sent, configuration=configuration)["task"]


def state(event):
    return (event.get("task") or event.get("statusUpdate") or event)["status"]["state"].removeprefix("TASK_STATE_")


def words(holder):
    """The text of a message or an artifact."""
    return "".join(part.get("text", "") for part in holder["parts"])


def ask_caller(attempt, question, number=0, **fields):
    """Asks whoever made the call, and returns the request once it has ended."""
    ask = {"type": "input", "to": attempt.frame["from"], "payload": {"message": question}, **fields}
    return attempt.enter(f"ask:input#{number}", ask=ask).ended()["request"]


def forecast(attempt):
    """Asks for a city, and streams its weather."""
    request = ask_caller(attempt, "which city?", answer_schema={"city": {"type": "string"}})
    attempt.emit("Sun in ", request["response_payload"]["city"]).stored()
    return [21, 23]
