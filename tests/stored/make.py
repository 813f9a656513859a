"""Makes a numbered folder of data for `test_earlier_data.py`: a data folder, a PostgreSQL dump, and their answers.

Add a folder with each release that changes what is stored. Never change one that has been released.

    PYTHONPATH=tests scripts/with-services python -m stored.make NUMBER
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from stored import durable_work
from stored.archives import EXACT, KEPT, pack
from stored.tables import sql, tables

from harness import Cluster, Embedded, RawAgent, Skill, background, new_database, psql, refused, wait_for
from system.shim import Shim
from system.support import (
    BASICS,
    STORES,
    approval,
    asked,
    call_state,
    cancel,
    echo,
    get_request,
    hold,
    node,
    node_when,
    pluck,
)

DAY_MS = 86_400_000
# The data is made this many seconds in the past, so that whatever could lapse fails the test now, and not years on.
AGE = 5 * 365 * 86_400
PATIENT = {"timeout_ms": 30 * DAY_MS, "queue_timeout_ms": 30 * DAY_MS}

SCHEMA = {"text": {"type": "string", "required": True}, "times": {"type": "integer", "default": 2}}
SKILLS = BASICS | {
    "shout": Skill(echo, description="Repeats a text.", examples=["say it twice"], input_schema=SCHEMA),
    "once": Skill(echo, delivery="at_most_once"),
    "gated": Skill(echo, requires_approval="lead"),
}
# No call may ask for more than 30 days. A field that is appended to a record outranks the first of its number, and
# this is `deadline` (28), in the year 2255.
NO_DEADLINE = "e001" + "8080808080808010"


def end_calls(lead):
    lead.call("echo", EXACT, key="succeeded")
    lead.call("once", 1, key="once")
    refused("HANDLER_FAILED", lead.call, "give_up", key="failed")
    cancel(lead, "cancelled")


def leave_calls(lead, worker, doomed):
    with lead.events("/v1/calls", {"intent": "gated", "payload": 4, "idempotency_key": "approved"}):
        request = asked(lead)
    wait_for(lambda: call_state(lead, "approved") is None)
    lead.respond(request, "approve")
    for key, skill in [("kept", "hold"), ("lost", "work"), ("unknown", "work_once")]:
        background(lead.call, skill, key, key=key, **PATIENT)
    worker.started(skill="hold")
    doomed.started(2)


def end_runs(lead):
    nodes = [
        node("each", for_each="input.list", data_mapping={"n": "item"}),
        node("second", "each", intent="give_up", payload=EXACT, fallback={"intent": "echo"}),
        node("skipped", when="size(input.list) > 2"),
    ]
    succeeded = lead.run(nodes, input={"list": [1, 2]}, graph_name="every kind")
    failed = lead.run([node("a"), node("b", "a", intent="give_up"), node("c", "b")])
    cancelled = lead.submit([approval("ok")])
    asked(lead)
    lead.post(f"/v1/runs/{cancelled}/cancel")
    lead.ended(cancelled)
    wait_for(lambda: not lead.pending())
    return {"succeeded": succeeded["run_id"], "failed": failed["run_id"], "cancelled": cancelled}


def leave_runs(lead):
    first = node("a", payload=EXACT)
    last = node("c", "b", data_mapping={"a": "a", "b": "b"}, **PATIENT)
    working = lead.submit([first, node("b", "a", intent="hold", payload={"n": 1}, **PATIENT), last])
    node_when(lead, working, "b", "RUNNING")
    waiting = lead.submit([first, approval("b", "a"), last])
    asked(lead)
    return {"working": working, "waiting": waiting}


def talk(lead):
    ana = lead.named("ana")
    lead.post("/v1/members", name="absent")
    lead.respond(ana.ask("plan", "lead", {"summary": "small", "files": ["a.py"]}), "approve", note="go")
    lead.respond(ana.ask("plan", "lead", "large"), "reject", reason="too wide", suggestion="split it")
    ana.post(f"/v1/requests/{ana.ask('review', 'lead')['req_id']}/cancel")
    assert get_request(ana, ana.ask("review", "lead", expires_in_ms=1), wait_ms=25_000)["status"] == "expired"
    ana.ask("budget", "absent", {"euros": 40}, idempotency_key="pending")
    lead.send("absent", EXACT, idempotency_key="sent")
    ana.send("*", "lunch")


def fill(hub):
    """Gives the hub work in every state. Returns what the test needs to know."""
    lead, hello = hub.client(), {"heartbeat_timeout_ms": DAY_MS}
    doomed_skills = {"work": hold, "work_once": Skill(hold, delivery="at_most_once")}
    worker = hub.enter_context(RawAgent(lead, "worker", SKILLS, role="helper", hello=hello))
    doomed = hub.enter_context(RawAgent(lead, "doomed", doomed_skills, hello=hello))
    RawAgent(lead, "retired", {"old": echo}).leave(shutdown=True)
    hub.client("ana", "other").send("lead", "for another team")
    end_calls(lead)
    leave_calls(lead, worker, doomed)
    runs = end_runs(lead) | leave_runs(lead)
    talk(lead)

    paths = ["/v1/agents", "/v1/members", "/v1/requests", "/v1/runs", *(f"/v1/runs/{run}" for run in runs.values())]
    paths += [f"/v1/calls/{key}" for key in ["succeeded", "once", "failed", "cancelled", "kept", "lost", "unknown"]]
    paths.append("/v1/traces/" + lead.get_run(runs["succeeded"])["trace_id"])
    reads = [("lead", "default", path) for path in paths] + [("lead", "other", "/v1/inbox")]
    reads += [(name, "default", "/v1/inbox") for name in ["lead", "ana", "absent", "retired"]]
    reads += [("lead", durable_work.TEAM, path) for path in durable_work.leave(hub)]
    answers = [[name, team, path, hub.client(name, team).get(path)] for name, team, path in reads]
    held = pluck([attempt.frame for attempt in worker.ran("hold")], "attempt_id")
    return {"hello": worker.hello, "held": held, "runs": runs, "answers": answers}


def save(hub, folder):
    notes = fill(hub)
    hub.kill()
    longer = (
        f"record || '\\x{NO_DEADLINE}'" if isinstance(hub, Cluster) else f"CAST(record || x'{NO_DEADLINE}' AS BLOB)"
    )
    sql(tables(hub)["calls"], f"UPDATE calls SET record = {longer} WHERE expires_at IS NULL")
    pack(hub, folder)
    (folder / f"{STORES[type(hub)]}.json").write_text(json.dumps(notes, ensure_ascii=False) + "\n")


def set_back(database_url):
    """Gives a database's sessions a clock that is `AGE` behind, in a schema that is not dumped."""
    clock = f"timestamptz LANGUAGE sql AS $$ SELECT pg_catalog.clock_timestamp() - interval '{AGE} s' $$"
    psql(f"CREATE SCHEMA past; CREATE FUNCTION past.clock_timestamp() RETURNS {clock}", database_url)
    psql(f"ALTER DATABASE {database_url.rpartition('/')[2]} SET search_path = public, past, pg_catalog")


def main(number):
    folder = Path(__file__).with_name(number)
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, new_database() as database_url:
        set_back(database_url)
        os.environ.update({name: str(value) for name, value in Shim(Path(scratch)).skewed(-AGE, "UTC").items()})
        with Embedded(**KEPT) as hub:
            save(hub, folder)
        with Cluster(database_url=database_url, **KEPT) as hub:
            save(hub, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
