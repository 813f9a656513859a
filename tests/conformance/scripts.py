"""The operations of the skill `script`, and a call of it that a test follows."""

import pytest
from conformance.agent import PROGRAMS

from harness import read_stream, texts, wait_for
from system.support import call_state, get_call, retries

HOUR_MS = 3_600_000


def only_on(transport):
    """For a case in which the transport plays no part. It runs once for each SDK."""
    return pytest.mark.parametrize("kind", [(sdk, transport) for sdk in PROGRAMS], indirect=True, ids="-".join)


def step(name, *ops, **fields):
    return {"op": "step", "name": name, **({"ops": ops} if ops else {}), **fields}


def sleep(ms):
    return {"op": "sleep", "ms": ms}


def ask(kind, payload=None, **fields):
    return {"op": "ask", "type": kind, "to": "lead", "payload": payload or {}, **fields}


def receive(**fields):
    return {"op": "receive", **fields}


def call(intent, payload=None, **fields):
    return {"op": "call", "intent": intent, "payload": payload or {}, **fields}


def hold(until="go"):
    return {"op": "hold", "until": until}


def emit(data=None, **fields):
    return {"op": "emit", "data": data, **fields}


def emit_letters(count, **fields):
    return {"op": "emit", "bytes": count, **fields}


def usage(**amounts):
    return {"op": "usage", "amounts": amounts}


def retry_after(ms, unless="go"):
    return {"op": "retry_after", "ms": ms, "unless": unless}


def attempt(*ops):
    """The operation `try`."""
    return {"op": "try", "ops": ops}


def if_file(name, *ops):
    """Does `ops` only while the agent's folder has this file. So a test can change a handler between attempts."""
    return attempt({"op": "fail", "kind": "plain", "message": "no such file", "unless": name}, *ops)


def together(*ops):
    """The operation `all`."""
    return {"op": "all", "ops": ops}


def race(*ops):
    return {"op": "race", "ops": ops}


class Script:
    """A started call of `script`. Other keywords are those of the harness's `start_call`."""

    def __init__(self, lead, *ops, key="k", skill="script", **options):
        self.lead = lead
        self.key = key
        lead.start_call(skill, {"ops": ops}, key=key, **{"retry_policy": retries(3)} | options)

    def values(self):
        """Waits for it to succeed."""
        ended = self.lead.call_ended(self.key)
        assert ended["state"] == "succeeded", ended
        return ended["result"]["values"]

    def error(self):
        """Waits for it to fail."""
        ended = self.lead.call_ended(self.key)
        assert ended["error"], ended
        return ended["error"]

    def send(self, data):
        self.lead.send_to_call(self.key, data)

    def state(self):
        return call_state(self.lead, self.key)

    def wait_until_suspended(self):
        wait_for(self.state, lambda state: state == "suspended")

    def events(self, **query):
        """Its whole stream, once it has ended."""
        return read_stream(self.lead, self.key, **query)

    def chunks(self, **query):
        """The data of the chunks that stand, once it has ended."""
        return texts(self.events(**query))

    def usage(self):
        return get_call(self.lead, self.key).get("usage")

    def wait_for_usage(self, **amounts):
        """Waits until the hub has stored these sums, and so all the output that came before them."""
        wait_for(self.usage, lambda sums: sums == amounts)

    def journal(self):
        """Its entries by their ids."""
        return {entry["id"]: entry for entry in self.lead.journal(self.key)}

    def wait_for_entry(self, prefix, state):
        """Waits until an entry whose id starts so is in this state."""

        def holds(journal):
            return any(entry["state"] == state for entry_id, entry in journal.items() if entry_id.startswith(prefix))

        wait_for(self.journal, holds)


def replace(agent, start, *files, **settings):
    """`kill -9` of an agent. Returns the next process of its id, which has these files."""
    agent.process.kill()
    return start(id=agent.id, files=files, **settings).connected()
