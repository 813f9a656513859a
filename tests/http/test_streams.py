"""Server-sent events, and the agents' WebSocket."""

import json
import re

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from harness import Embedded, HubError, refused
from system.support import BASICS, approval, names_all, node, pluck

SSE = {"accept": "text/event-stream"}
HELLO = json.dumps({"hello": {"card": {"agent_id": "worker", "skills": [{"name": "echo"}]}, "process_id": "p"}})


def resume(cursor):
    return {"last-event-id": str(cursor)}


def test_a_call_streams_its_start_its_reports_and_its_outcome(lead, join):
    agent = join("worker", BASICS)
    with lead.events("/v1/calls", {"intent": "hold", "payload": {"n": 1}}) as events:
        assert next(event for event in events if "waiting" not in event)["started"]["agent_id"] == "worker"
        agent.started().progress("a\n\nb", {"n": 2})
        assert next(events)["progress"] == {"note": "a\n\nb", "data": {"n": 2}}
        agent.started().release()
        assert [event["response"]["result"] for event in events] == [{"n": 1}]
    with lead.events("/v1/calls", {"intent": "give_up"}) as events:
        assert list(events)[-1]["error"]["code"] == "HANDLER_FAILED"


def test_a_calls_stored_events_each_have_an_id_a_name_and_data(lead, join):
    join("worker", {"talk": lambda attempt: attempt.emit("a\n\nb").payload})
    lead.call("talk", key="k")
    # `curl` sends no `Accept` that asks for events.
    raw = lead.http.get("/v1/calls/k/events")
    assert (raw.headers["content-type"], raw.headers["cache-control"]) == ("text/event-stream", "no-cache")
    assert "access-control-allow-origin" not in raw.headers
    blocks = [block for block in raw.text.split("\n\n") if block and not block.startswith(":")]
    chunk, end = (dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks)
    assert (chunk["id"], chunk["event"], json.loads(chunk["data"])["data"]) == ("1", "chunk", "a\n\nb")
    assert (end["id"], end["event"], json.loads(end["data"])["state"]) == ("2", "end", "succeeded")


def test_line_breaks_in_a_users_json_do_not_break_an_event(lead):
    lead.named("coder").post("/v1/requests", '{"type": "t", "to": "lead", "payload": {\r\n\r\n"a":\r1,\n\n"b": 2}}')
    with lead.http.stream("GET", "/v1/requests", headers=SSE) as response:
        # As a browser reads it: a lone CR ends a line too.
        lines = iter(response.iter_lines().__next__, "")
        data = "\n".join(line.removeprefix("data:") for line in lines if line.startswith("data:"))
    assert json.loads(data)["requests"][0]["payload"] == {"a": 1, "b": 2}


def test_a_runs_events_are_numbered_and_resume_after_any_of_them(lead, join):
    join("worker", BASICS)
    path = f"/v1/runs/{lead.submit([node('a'), node('b', 'a')])}/events"
    with lead.events(path) as events:
        whole = list(events)
    assert pluck(whole, "seq") == list(range(1, len(whole) + 1))
    assert whole[-1]["run_state"] == "SUCCEEDED"
    for seen in range(len(whole) + 1):
        with lead.events(path, headers=resume(seen)) as by_header, lead.events(path, after_seq=seen) as by_query:
            assert list(by_header) == list(by_query) == whole[seen:]

    raw = lead.http.get(path)
    assert raw.headers["content-type"] == "text/event-stream"
    assert re.findall(r"(?m)^id: (\d+)$", raw.text) == [str(event["seq"]) for event in whole]
    # A browser that reconnects keeps its first URL, so the header has to win.
    with lead.events(path, headers=resume(2), after_seq=1) as events:
        assert list(events) == whole[2:]
    refused("INVALID_ARGUMENT", lead.events(path, headers=resume("x")).__enter__)


def test_a_watch_of_agents_starts_with_a_snapshot_and_resumes_with_what_was_missed(lead, join):
    join("first")
    with lead.events("/v1/agents") as events:
        snapshot = next(events)
    assert (snapshot["snapshot"], pluck(snapshot["agents"], "agent_id")) == (True, ["first"])
    join("second")
    with lead.events("/v1/agents", headers=resume(snapshot["revision"])) as events:
        missed = next(events)
        assert (missed["snapshot"], pluck(missed["agents"], "agent_id")) == (False, ["second"])
        lead.delete("/v1/agents/first")
        assert next(events)["removed"] == ["first"]


def test_a_watch_of_requests_is_filtered_and_resumes_with_what_was_missed(lead):
    coder = lead.named("coder")
    seen = coder.ask("plan", "lead", "one")
    with lead.events("/v1/requests", type="plan") as events:
        first = next(events)
    assert first["requests"] == [seen]
    coder.ask("deploy", "lead")
    missed = coder.ask("plan", "lead", "two")
    with lead.events("/v1/requests", headers=resume(first["revision"]), type="plan") as events:
        assert next(events)["requests"] == [missed]
        approved = lead.respond(seen, "approve")
        assert next(events)["requests"] == [approved]


def test_a_stopping_hub_ends_a_watch_with_an_error_and_the_next_resumes_it(own):
    hub = own(Embedded())
    lead = hub.client()
    run_id = lead.submit([approval("a")])
    [message] = lead.inbox(wait_ms=25_000)
    with lead.events(f"/v1/runs/{run_id}/events") as events:
        seen = [next(events)]
        assert hub.processes["dev"].terminate() == 0
        with pytest.raises(HubError, match="UNAVAILABLE"):
            seen.extend(events)
    hub.start()
    lead.respond(message, "approve")
    with lead.events(f"/v1/runs/{run_id}/events", headers=resume(seen[-1]["seq"])) as events:
        seen.extend(events)
    assert pluck(seen, "seq") == list(range(1, len(seen) + 1))
    assert seen[-1]["run_state"] == "SUCCEEDED"


@pytest.mark.slow
def test_a_quiet_stream_carries_comments(lead):
    with lead.http.stream("GET", "/v1/requests", headers=SSE) as response:
        lines = response.iter_lines()
        list(iter(lines.__next__, ""))
        assert next(lines).startswith(":")


def test_a_websocket_is_welcomed_has_its_heartbeat_answered_and_is_stopped_after_goodbye(lead):
    with lead.websocket() as stream:
        stream.send(HELLO)
        welcome = json.loads(stream.recv(30))["welcome"]
        assert (welcome["heartbeat_interval_ms"], welcome["max_result_bytes"]) == (5000, 16 << 20)
        assert lead.status("worker") == "idle"
        stream.send("{}")
        assert not any(json.loads(stream.recv(10)).values())
        stream.send('{"goodbye": {"shutdown": true}}')
        assert json.loads(list(stream)[-1])["stop"]["reason"] == "goodbye"
    assert lead.status("worker") == "shutdown"


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        (["{"], "JSON"),
        ([b"\x00"], "text"),
        (["{}"], "hello"),
        (['{"helo": {}}'], "helo `hello`"),
        (['{"hello": {"card": {"agent_id": "a/b"}, "process_id": "p"}}'], "agent_id"),
        ([HELLO, '{"started": 7}'], "started"),
    ],
    ids=["malformed", "binary", "no hello", "unknown key", "bad card", "wrong type later"],
)
def test_a_bad_frame_gets_an_error_and_then_a_close(lead, frames, words):
    with lead.websocket() as stream:
        for frame in frames:
            stream.send(frame)
            answer = json.loads(stream.recv(30))
        assert answer["error"]["code"] == "INVALID_ARGUMENT"
        names_all(answer["error"]["message"], *words.split())
        with pytest.raises(ConnectionClosed) as closed:
            stream.recv(30)
    assert closed.value.rcvd


def test_a_page_of_another_site_cannot_open_a_websocket(lead):
    lead.headers["origin"] = "http://other.test"
    with pytest.raises(InvalidStatus, match="403"), lead.websocket():
        pass
