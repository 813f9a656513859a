"""Who may read a call's events, and what a link can and cannot do."""

import time
from datetime import datetime

import pytest
from identity.tokens import SECRET, bearer

from harness import (
    Client,
    Embedded,
    RawAgent,
    Watcher,
    events_path,
    open_stream,
    read_stream,
    refused,
    texts,
    wait_for,
)
from system.durable.support import begin, finish, wait_for_state
from system.support import hold, on_both_stores, on_shared_hubs, own_hub

ELSEWHERE = {"origin": "https://shop.example"}


@pytest.fixture
def visitor(hub, own):
    """A page of another site, which has no token, no name and no team."""
    client = own(Client(hub.url))
    client.http.headers = ELSEWHERE
    return client


def read_link(client, path, **options):
    with open_stream(client, path, **options) as events:
        return list(events)


@on_shared_hubs
def test_a_link_that_one_router_made_gives_the_events_through_any_and_to_any_origin(lead, far, worker, visitor, own):
    attempt = begin(lead, worker, "order/17 ?%")
    path = far.watch_link(attempt.key)
    assert path.startswith("/v1/watch/")
    watcher = own(Watcher(visitor, path=path))
    attempt.emit("a")
    watcher.sees("a")
    finish(lead, attempt.emit("b"))
    assert watcher.ended()["result"] == "done"
    assert watcher.events[:-1] == read_stream(lead, attempt.key)[:-1]
    assert read_link(visitor, path, last_id=watcher.events[0].id) == watcher.events[1:]

    # A browser shows a page none of these answers without the header.
    end = watcher.events[-1].id
    for last_id, status in [(0, 200), (end, 204), (end + 1, 400)]:
        answer = visitor.http.get(path, headers={"last-event-id": str(last_id)})
        assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, "*")
    refused("PERMISSION_DENIED", read_stream, visitor, attempt.key)


def test_a_page_that_resumes_with_fetch_may_send_the_last_id(lead, worker, visitor):
    begin(lead, worker)
    asking = {"access-control-request-method": "GET", "access-control-request-headers": "last-event-id"}
    answer = visitor.http.options(lead.watch_link("k"), headers=asking)
    assert (answer.is_success, answer.headers.get("access-control-allow-origin")) == (True, "*")
    assert answer.headers["access-control-allow-headers"].lower() in {"last-event-id", "*"}


def test_a_link_shows_nested_chunks_only_if_it_was_made_to(lead, worker, visitor):
    parent = begin(lead, worker)
    entry = parent.nest("loop")
    worker.started(2).emit("inner").release()
    entry.ended()
    finish(lead, parent.emit("outer"))
    assert texts(read_link(visitor, lead.watch_link("k", nested=True))) == ["inner", "outer"]
    plain = lead.watch_link("k")
    assert texts(read_link(visitor, plain)) == ["outer"]
    refused("INVALID_ARGUMENT", read_link, visitor, plain, nested="true")


def test_a_link_does_not_show_the_messages_that_were_sent_to_the_call(lead, worker, visitor):
    attempt = begin(lead, worker)
    lead.send_to_call("k", "for the handler alone")
    finish(lead, attempt)
    assert "for the handler alone" not in visitor.http.get(lead.watch_link("k")).text


def test_a_link_that_was_altered_or_has_expired_is_refused(lead, worker, visitor):
    finish(lead, begin(lead, worker))
    path = lead.watch_link("k")
    start = len("/v1/watch/")
    altered = [f"{path[:at]}{'B' if path[at] == 'A' else 'A'}{path[at + 1 :]}" for at in range(start, len(path) - 1, 7)]
    for wrong in [*altered, path[:-4], f"{path}AAAA", "/v1/watch/k"]:
        refused("PERMISSION_DENIED", read_link, visitor, wrong)

    brief = lead.watch_link("k", expires_in_ms=1)
    wait_for(lambda: visitor.http.get(brief).status_code, lambda status: status == 403)
    assert "expired" in refused("PERMISSION_DENIED", read_link, visitor, brief).message


def test_a_link_lasts_an_hour_unless_it_asks_for_up_to_30_days(lead, worker):
    def hours(**fields):
        expires_at = lead.post("/v1/calls/k/watch-link", **fields)["expires_at"]
        return round((datetime.fromisoformat(expires_at.replace("Z", "+00:00")).timestamp() - time.time()) / 3600)

    begin(lead, worker)
    month_ms = 30 * 86_400_000
    assert (hours(), hours(expires_in_ms=month_ms)) == (1, 720)
    for ms in [0, -1, month_ms + 1]:
        assert "expires_in_ms" in refused("INVALID_ARGUMENT", hours, expires_in_ms=ms).message


@own_hub(key_retention_ms=300)
def test_a_link_ends_with_its_call_and_does_not_read_a_later_one_of_that_key(lead, worker, visitor):
    first = begin(lead, worker)
    path = lead.watch_link("k")
    finish(lead, first.emit("old"))
    wait_for_state(lead, "k", None)
    refused("NOT_FOUND", read_stream, lead, "k")
    refused("NOT_FOUND", read_link, visitor, path)

    lead.start_call("loop", key="k")
    second = worker.started(2)
    second.emit("somebody else's").stored()
    refused("PERMISSION_DENIED", open_stream(visitor, path).__enter__)
    second.release()
    assert texts(read_stream(lead, "k")) == ["somebody else's"]


def test_a_link_works_only_on_the_hub_that_made_it(lead, worker, own):
    finish(lead, begin(lead, worker))
    other = own(Embedded()).client(team=lead.team)
    finish(other, begin(other, own(RawAgent(other, "w", {"loop": hold}))))
    refused("PERMISSION_DENIED", read_link, other, lead.watch_link("k"))


@on_both_stores(auth_secret=SECRET)
def test_with_tokens_the_team_reads_its_own_and_a_link_reads_one_stream_and_nothing_else(hub, visitor, own):
    lead, viewer = bearer(hub, "lead", "operator", team="ours"), bearer(hub, "vic", "viewer", team="ours")
    stranger = bearer(hub, "lead", "operator", team="theirs")
    agent = own(RawAgent(bearer(hub, "w", "agent", team="ours"), "w", {"loop": hold}))
    finish(lead, begin(lead, agent).emit("private").usage(usd=1))
    assert (texts(read_stream(viewer, "k")), len(viewer.calls()), viewer.usage()) == (
        ["private"],
        1,
        {"loop": {"usd": 1}},
    )
    assert (stranger.calls(), stranger.usage()) == ([], {})
    refused("NOT_FOUND", read_stream, stranger, "k")
    refused("NOT_FOUND", stranger.watch_link, "k")
    refused("UNAUTHENTICATED", read_stream, hub.client(team="ours"), "k")
    refused("UNAUTHENTICATED", hub.client(team="ours").watch_link, "k")

    path = viewer.watch_link("k")
    hub.restart()
    # The link names the team, whatever else the reader has.
    for reader in [visitor, stranger, hub.client(token="stale")]:
        assert texts(read_link(reader, path)) == ["private"]
    as_token = hub.client(team="ours", token=path.rpartition("/")[2])
    for route in ["/v1/calls", "/v1/calls/k", "/v1/calls/k/journal", events_path("k")]:
        refused("UNAUTHENTICATED", as_token.get, route)
    refused("PERMISSION_DENIED", read_link, visitor, f"/v1/watch/{lead.token}")
