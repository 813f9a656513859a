"""A full disk fails writes clearly and corrupts nothing, and the hub goes on once there is room."""

import contextlib
import itertools
import resource

import pytest
from stored.tables import databases, sql, tables

from harness import Cluster, Embedded, HubError, RawAgent, background, binary, psql, refused, stays
from system.support import BASICS, MIB, cancel, get_call, names_all, node, outcome, pluck, resending

TEXT = "x" * 100_000


class Cramped(Embedded):
    """A write past the limit on a file's size fails part way, as it does on a full disk."""

    def _launch(self):
        unharmed = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh"]
        return self._serve("dev", self._reserve_address(), *unharmed, binary("reach"), "dev", "--data-dir", self.folder)

    @contextlib.contextmanager
    def full(self, room=0):
        pid = self.processes["dev"].pid
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (room, before[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


class CrampedCluster(Cluster):
    """Every write gets the error that PostgreSQL gives when it cannot extend a file."""

    @contextlib.contextmanager
    def full(self):
        self._before_writes("RETURN NULL")
        # Each is a transaction of its own, so that none holds one table while it waits for another.
        for table in tables(self):
            psql(f"CREATE TRIGGER room BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION room()", self.database_url)
        self._before_writes("RAISE disk_full USING MESSAGE = 'No space left on device'")
        yield
        self._before_writes("RETURN NULL")

    def _before_writes(self, statement):
        function = f"room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; END $$"
        psql(f"CREATE OR REPLACE FUNCTION {function}", self.database_url)


def writers(lead, content):
    """One function for each kind of write, which takes a key."""
    return {
        "call": lambda key: lead.call("echo", content, key=key),
        "run": lambda key: lead.post("/v1/runs", nodes=[node("a")], input=content, idempotency_key=key),
        "request": lambda key: lead.ask("review", "w", content, idempotency_key=key),
        "message": lambda key: lead.send("w", content, idempotency_key=key),
        "cancel": lambda key: cancel(lead, key),
    }


@pytest.mark.parametrize("kind", [Cramped, CrampedCluster], ids=["sqlite", "postgres"])
def test_with_no_room_writes_are_refused_reads_are_served_and_a_result_waits(own, kind):
    hub = own(kind())
    lead = hub.client()
    worker, writes = own(RawAgent(lead, "w", BASICS)), writers(lead, "text")
    lead.call("echo", 1, key="before")
    open_call = background(resending, lead.call, "hold", 2, key="open")
    held = worker.started(skill="hold")

    with hub.full():
        for name, write in writes.items():
            message = refused("UNAVAILABLE", write, name).message
            names_all(message, "database", "disk" if kind is Cramped else "No space left")
        assert get_call(lead, "before")["result"] == 1
        assert (lead.get("/v1/runs")["runs"], worker.client.inbox()) == ([], [])
        held.release()
        stays(open_call.done, False)
        assert len(worker.attempts) == 2

    assert (open_call.result(30)["result"], len(worker.ran("hold"))) == (2, 1)
    answers = {name: resending(write, name) for name, write in writes.items()}
    assert (answers["call"]["attempts"], lead.ended(answers["run"]["run_id"])["state"]) == (1, "SUCCEEDED")
    assert pluck(worker.client.inbox(), "type") == ["review_request", "message"]


def test_all_that_was_acknowledged_as_the_disk_filled_is_there_after_a_crash(own):
    hub = own(Cramped())
    lead = hub.client()
    worker, writes = own(RawAgent(lead, "w", BASICS)), writers(lead, TEXT)

    def fill(name):
        answers = (outcome(writes[name], f"{name}-{n}") for n in range(1000))
        return list(itertools.takewhile(lambda answer: not isinstance(answer, HubError), answers))

    with hub.full(room=MIB):
        messages = [writes["message"]("first")]
        stored = {name: fill(name) for name in ["request", "message", "run", "cancel"]}
        assert all(0 < len(stored[name]) < 1000 for name in ["request", "run", "cancel"])
    hub.restart()

    assert lead.get("/v1/requests")["requests"] == stored["request"]
    plain = [(one["id"], one["content"]) for one in worker.client.inbox() if one["type"] == "message"]
    assert plain == [(sent["receipts"][0]["id"], TEXT) for sent in messages + stored["message"]]
    assert {lead.ended(run["run_id"])["state"] for run in stored["run"]} == {"SUCCEEDED"}
    assert {get_call(lead, call["idempotency_key"])["state"] for call in stored["cancel"]} == {"cancelled"}
    assert [sql(path, "PRAGMA integrity_check") for path in databases(hub)] == [["ok"]] * 4
