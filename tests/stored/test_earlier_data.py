"""This version opens the data of each earlier one, and finishes its work. `make.py` says what the folders hold."""

import json
from pathlib import Path

import pytest
from stored import durable_work
from stored.archives import EXACT, KEPT, unpack
from stored.tables import layout

from harness import RawAgent, Skill, read_stream, refused, wait_for
from system.support import STORES, asked, echo, get_call, pluck, states

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))


def cut(answer, stored):
    """`answer` without the fields that came after `stored` was written."""
    if isinstance(stored, dict) and isinstance(answer, dict):
        return {key: cut(answer[key], stored[key]) for key in answer if key in stored}
    if isinstance(stored, list) and isinstance(answer, list) and len(answer) == len(stored):
        return list(map(cut, answer, stored))
    return answer


def in_order(spans):
    """Spans that started in one microsecond were given in any order, and now go by their ids."""
    spans = sorted(spans, key=lambda span: (span["started_at"], span["id"]))
    return [span | {"children": in_order(span["children"])} for span in spans]


def come_back(lead, hello):
    """The worker's process, which has lived through the upgrade. Now each of its handlers returns at once."""
    return RawAgent(lead, "worker", dict.fromkeys(pluck(hello["card"]["skills"], "name"), echo), hello=hello)


def check_lists(lead, runs):
    """The hub indexes the calls of an earlier format in the background, just after it has started."""

    def listed(**query):
        return pluck(lead.calls(**query), "idempotency_key")

    named = {"succeeded", "once", "failed", "kept", "lost", "unknown"}
    calls = wait_for(lead.calls, lambda calls: named <= set(pluck(calls, "idempotency_key")))
    # Some of these were made in the same microsecond, and a page may end between them.
    assert listed(page_size=1) == pluck(calls, "idempotency_key")
    assert pluck(calls, "created_at") == sorted(pluck(calls, "created_at"), reverse=True)
    assert sorted(listed(state="running", agent_id="doomed")) == ["lost", "unknown"]
    assert (listed(skill="once"), listed(skill="give_up", **{"from": "lead"})) == (["once"], ["failed"])
    wait_for(lambda: listed(**{"from": f"run:{runs['failed']}"}) == [f"{runs['failed']}.{node}" for node in "ba"])
    assert (listed(since="30d"), lead.usage()) == ([], {})
    assert pluck(lead.get("/v1/runs", graph_name="every kind")["runs"], "run_id") == [runs["succeeded"]]
    [end] = read_stream(lead, "succeeded")
    assert json.dumps(end.data["result"]) == json.dumps(EXACT)


def check_keys(lead):
    again = lead.call("echo", EXACT, key="succeeded")
    assert (again["deduplicated"], json.dumps(again["result"])) == (True, json.dumps(EXACT))
    assert lead.call("once", 1, key="once")["deduplicated"]
    refused("KEY_CONFLICT", lead.call, "once", 2, key="once")
    refused("HANDLER_FAILED", lead.call, "give_up", key="failed")
    refused("CANCELLED", lead.call, "echo", key="cancelled")

    absent = lead.named("absent")
    before = absent.inbox()
    lead.named("ana").ask("budget", "absent", {"euros": 40}, idempotency_key="pending")
    lead.send("absent", EXACT, idempotency_key="sent")
    lead.send("absent", "new")
    assert [(after := absent.inbox())[:-1], after[-1]["content"]] == [before, "new"]


def finish_calls(lead):
    ended = [get_call(lead, key, wait_ms=25_000) for key in ["kept", "lost", "unknown"]]
    assert [(call["result"], call["attempts"]) for call in ended] == [("kept", 1), ("lost", 2), (None, 1)]
    assert ended[2]["error"]["code"] == "OUTCOME_UNKNOWN"
    assert "kept" in pluck(lead.calls(state="succeeded", skill="hold"), "idempotency_key")
    assert lead.call("gated", 4, key="approved")["result"] == 4
    assert lead.call("shout", {"text": "hi"})["result"] == {"text": "hi", "times": 2}


def finish_runs(lead, runs):
    lead.respond(asked(lead), "approve", n=1)
    for name in ["working", "waiting"]:
        assert lead.ended(runs[name])["nodes"]["c"]["output"] == {"a": EXACT, "b": {"n": 1}}
    lead.post(f"/v1/runs/{runs['failed']}/retry")
    assert states(lead.ended(runs["failed"])) == dict.fromkeys("abc", "SUCCEEDED")
    for run_id in runs.values():
        with lead.events(f"/v1/runs/{run_id}/events") as stream:
            numbers = pluck(stream, "seq")
        assert numbers == list(range(1, max(numbers) + 1))


def finish_request(lead):
    absent = lead.named("absent")
    request = absent.respond(asked(absent), "approve")
    answer = lead.named("ana").inbox()[-1]
    assert (answer["type"], answer["req_id"]) == ("budget_response", request["req_id"])
    ids = pluck(absent.inbox(), "id")
    assert (absent.post("/v1/inbox/ack", ids=ids)["acknowledged"], absent.inbox()) == (len(ids), [])


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_everything_is_there_and_unfinished_work_finishes(start_hub, own, folder):
    hub = start_hub(**KEPT)
    notes, fresh = json.loads((folder / f"{STORES[type(hub)]}.json").read_bytes()), layout(hub)
    hub.kill()
    unpack(hub, folder)
    hub.start()
    assert layout(hub) == fresh, "a released migration has been edited; add a new one instead"
    # Slots in use are not stored. The router counts the attempts that it has loaded, and reports that a moment later.
    wait_for(lambda: pluck(hub.client().get("/v1/agents")["agents"], "slots_in_use") == [2, 0, 2])
    for name, team, path, stored in notes["answers"]:
        if "spans" in stored:
            stored["spans"] = in_order(stored["spans"])
        assert cut(hub.client(name, team).get(path), stored) == stored, path

    lead = hub.client()
    check_lists(lead, notes["runs"])
    worker = own(come_back(lead, notes["hello"]))
    own(RawAgent(lead, "doomed", {"work": echo, "work_once": Skill(echo, delivery="at_most_once")}))
    check_keys(lead)
    finish_calls(lead)
    finish_runs(lead, notes["runs"])
    finish_request(lead)
    assert sorted(attempt.id for attempt in worker.ran("hold")) == sorted(notes["held"])
    # Only each run's last node has run `echo`. No call or node that had ended has run again.
    assert (len(worker.ran("echo")), len(worker.ran("give_up")), worker.ran("once")) == (3, 1, [])
    if int(folder.name) >= 2:
        durable_work.go_on(hub, own)
