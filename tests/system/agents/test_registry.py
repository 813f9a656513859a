"""Cards, epochs, heartbeats, status and the directory feed."""

import json

import pytest

from harness import Proxy, RawAgent, Skill, background, refused, stays, wait_for
from system.support import MORTAL, echo, hold, names_all, on_both_stores, own_hub, pages, pluck, whoami


def first_answer(client, **hello):
    with client.websocket() as stream:
        stream.send(json.dumps({"hello": hello}))
        return json.loads(stream.recv(30))


def becomes(lead, agent_id, status):
    wait_for(lambda: lead.status(agent_id), lambda seen: seen == status)


def test_a_card_is_listed_as_it_was_given(lead, join):
    fields = {
        "description": "Collects news.",
        "examples": ["what is new"],
        "input_schema": {"topic": {"type": "string", "required": True}},
        "output_schema": {"type": "object"},
        "delivery": "idempotent",
        "requires_approval": "lead",
        "timeout_ms": 5,
        "max_duration_ms": 6,
        "fill_defaults": False,
        "suspend_after_ms": 7,
        "concurrency": {"limit": 2, "by": "topic"},
        "rate": {"limit": 3, "per_ms": 4, "by": "topic", "name": "news"},
    }
    join("collector", {"collect": Skill(echo, **fields)}, role="news", concurrency=3)
    join("teammate")
    collector, teammate = lead.get("/v1/agents")["agents"]
    assert collector == lead.get("/v1/agents/collector")
    assert (collector["role"], collector["status"], collector["max_task_concurrency"]) == ("news", "idle", 3)
    assert collector["skills"] == [{"name": "collect", **fields}]
    assert (teammate["agent_id"], teammate["skills"]) == ("teammate", [])


def test_agents_are_listed_in_pages(lead, join):
    for name in "cab":
        join(name)
    found = pages(lead, "/v1/agents", "agents", page_size=2)
    assert [pluck(page, "agent_id") for page in found] == [["a", "b"], ["c"]]


def test_an_unknown_agent_is_not_found_with_the_nearest(lead, join):
    join("tester")
    names_all(refused("NOT_FOUND", lead.get, "/v1/agents/tseter").message, "tseter", "tester")


def test_a_bad_card_is_refused_with_every_fault_and_its_place(lead):
    skills = [{"name": "a", "input_schema": {"x": {"type": "strin"}}}, {"name": "a", "timeout_ms": -1}]
    error = first_answer(lead.named("w"), process_id="p", card={"agent_id": "w", "skills": skills})["error"]
    assert error["code"] == "INVALID_ARGUMENT"
    places = pluck(error["details"]["faults"], "place")
    assert len(places) == 3
    names_all(" ".join(places), "skills[0].input_schema.x", "skills[1].name", "skills[1].timeout_ms")
    assert lead.get("/v1/agents")["agents"] == []


def test_a_heartbeat_timeout_under_three_intervals_is_refused(join):
    hello = {"heartbeat_interval_ms": 1000, "heartbeat_timeout_ms": 2999}
    assert "heartbeat_timeout_ms" in refused("INVALID_ARGUMENT", join, "w", hello=hello).message


def test_the_default_heartbeat_is_every_five_seconds_for_fifteen(join):
    [welcome] = join("w").welcomes
    assert (welcome["heartbeat_interval_ms"], welcome["heartbeat_timeout_ms"]) == (5000, 15000)


@on_both_stores()
def test_a_skill_can_be_called_as_soon_as_its_card_is_acknowledged(lead, join):
    for n in range(20):
        join(f"w{n}", {f"skill_{n}": whoami})
        assert lead.call(f"skill_{n}", queue_timeout_ms=5000)["result"] == f"w{n}"


def test_status_follows_the_work_the_drain_and_the_goodbye(lead, join):
    worker = join("w", {"hold": hold})
    call = background(lead.call, "hold")
    becomes(lead, "w", "working")
    worker.started().release()
    call.result()
    becomes(lead, "w", "idle")
    worker.drain()
    becomes(lead, "w", "draining")
    assert worker.leave(shutdown=True)["reason"] == "goodbye"
    assert lead.status("w") == "shutdown"


def test_an_agent_that_goes_unheard_is_offline_and_keeps_its_card(lead, join):
    join("w", {"echo": echo}, hello=MORTAL).kill()
    becomes(lead, "w", "offline")
    assert pluck(lead.get("/v1/agents/w")["skills"], "name") == ["echo"]


def test_an_open_stream_that_carries_nothing_does_not_keep_an_agent_online(hub, lead, own):
    proxy = own(Proxy(hub.url))
    own(RawAgent(lead.via(proxy.url), "w", hello=MORTAL))
    stays(lambda: lead.status("w"), "idle", seconds=2)
    proxy.stall()
    becomes(lead, "w", "offline")


def test_any_bytes_count_as_a_heartbeat(lead):
    with lead.named("w").websocket() as stream:
        stream.send(json.dumps({"hello": {"process_id": "p", "card": {"agent_id": "w"}, **MORTAL}}))
        stream.recv(30)

        def pieces_of_one_frame():
            for _ in range(15):
                yield " " * 20_000
                stays(lambda: lead.status("w"), "idle", seconds=0.2)
            yield "{}"

        stream.send(pieces_of_one_frame())
        assert lead.status("w") == "idle"


@on_both_stores()
def test_a_new_process_evicts_the_old_one_for_good(lead, join):
    old = join("w", {"who": lambda _: "old"})
    new = join("w", {"who": lambda _: "new"})
    assert new.hello["epoch"] > old.hello["epoch"]
    stop = old.stopped()
    assert (stop["reason"], "w" in stop["message"]) == ("evicted", True)
    assert lead.call("who")["result"] == "new"
    new.leave()
    assert first_answer(old.client, **old.hello)["stop"]["reason"] == "evicted"


def test_an_evicted_process_cannot_answer(hub, lead, join, own):
    proxy = own(Proxy(hub.url))
    old = own(RawAgent(lead.via(proxy.url), "w", {"work": hold}))
    call = background(lead.call, "work", {"by": "old"})
    attempt = old.started()
    proxy.stall(up=False)
    new = join("w", {"work": lambda attempt: attempt.hold() and "new"})
    second = new.started()
    attempt.release()
    stays(call.done, False)
    second.release()
    assert (call.result()["result"], call.result()["attempts"]) == ("new", 2)


def test_a_removed_agent_is_told_and_cannot_return_but_its_id_is_free(lead, join):
    worker = join("w", {"echo": echo})
    lead.delete("/v1/agents/w")
    assert worker.stopped()["reason"] == "removed"
    assert first_answer(worker.client, **worker.hello)["stop"]["reason"] == "removed"
    assert refused("NOT_FOUND", lead.get, "/v1/agents/w").details["removed_by"] == "lead"
    refused("NOT_FOUND", lead.delete, "/v1/agents/w")
    join("w", {"echo": echo})
    assert lead.call("echo", 1)["result"] == 1


def test_an_agent_may_not_remove_another(lead, join):
    join("victim")
    refused("PERMISSION_DENIED", join("peer").client.delete, "/v1/agents/victim")
    assert lead.status("victim") == "idle"


@own_hub(card_retention_ms=1000)
def test_an_offline_card_is_forgotten_after_its_retention(lead, join):
    join("gone", {"old_skill": echo}).leave()
    join("here")
    wait_for(lambda: pluck(lead.get("/v1/agents")["agents"], "agent_id"), lambda ids: ids == ["here"])
    wait_for(lambda: lead.post("/v1/route", intent="old_skill")["chosen"], lambda chosen: chosen is None)


@on_both_stores()
def test_a_watcher_gets_a_snapshot_then_changes_and_resumes_by_revision(lead, join):
    join("a")
    with lead.events("/v1/agents") as feed:
        snapshot = next(feed)
        assert (snapshot["snapshot"], pluck(snapshot["agents"], "agent_id")) == (True, ["a"])
        join("b")
        change = next(feed)
        assert (change["snapshot"], pluck(change["agents"], "agent_id")) == (False, ["b"])
    join("c")
    lead.delete("/v1/agents/a")
    with lead.events("/v1/agents", headers={"last-event-id": str(change["revision"])}) as feed:
        missed = next(feed)
    assert (missed["snapshot"], pluck(missed["agents"], "agent_id"), missed["removed"]) == (False, ["c"], ["a"])


@pytest.mark.parametrize(("skills", "news"), [({"echo": echo}, "marker"), ({"other": echo}, "w")])
def test_a_quick_return_is_news_only_with_another_card(lead, join, skills, news):
    worker = join("w", {"echo": echo})
    with lead.events("/v1/agents") as feed:
        next(feed)
        worker.leave()
        join("w", skills)
        join("marker")
        assert next(feed)["agents"][0]["agent_id"] == news


@own_hub(return_window_ms=200)
def test_watchers_hear_of_an_agent_that_stays_away(lead, join):
    worker = join("w")
    with lead.events("/v1/agents") as feed:
        next(feed)
        worker.leave()
        assert pluck(next(feed)["agents"], "status") == ["offline"]
