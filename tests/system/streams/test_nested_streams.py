"""With `nested`, a stream has the chunks of nested calls too. On PostgreSQL, parents and children use other routers."""

import pytest

from harness import RawAgent, Watcher, read_stream, standing, texts
from system.durable.support import after, begin, crash, finish, suspend
from system.support import NO_RETRIES, hold, on_shared_hubs, retries

pytestmark = on_shared_hubs


@pytest.fixture
def parent(lead, worker):
    return begin(lead, worker, retry_policy=retries(5))


@pytest.fixture
def helper(lead, own):
    return own(RawAgent(lead, "helper", {"search": hold, "fetch": hold}))


@pytest.fixture
def views(lead, parent, own):
    """Readers of the call's own chunks, and of those of all beneath it."""
    return own(Watcher(lead, "k")), own(Watcher(lead, "k", nested="true"))


def check_ends(lead, views):
    """Checks that the live readers have got just what a later one gets, from the start or from any event."""
    for watcher, nested in zip(views, ["false", "true"], strict=True):
        watcher.ended()
        whole = read_stream(lead, "k", nested=nested)
        assert watcher.events == whole
        for seen, event in enumerate(whole[:-1], 1):
            assert read_stream(lead, "k", last_id=event.id, nested=nested) == whole[seen:]


def test_chunks_of_any_depth_come_live_with_their_skill_and_key(lead, parent, helper, views):
    flat, deep = views
    entry = parent.emit("top").nest("search")
    child = helper.started().emit("child")
    deep.sees("top", "child")
    inner = child.nest("fetch")
    grandchild = helper.started(2).emit("grandchild")
    deep.sees("top", "child", "grandchild")
    grandchild.release()
    inner.ended()
    child.release()
    entry.ended()
    finish(lead, parent.emit("last"))
    check_ends(lead, views)

    sources = [(chunk.data["skill"], chunk.data["idempotency_key"]) for chunk in standing(deep.events)]
    assert sources == [("", ""), ("search", child.key), ("fetch", grandchild.key), ("", "")]
    assert flat.texts == ["top", "last"]
    # Each nested call has the same two views of its own.
    assert texts(read_stream(lead, child.key)) == ["child"]
    beneath = standing(read_stream(lead, child.key, nested="true"))
    assert [(chunk.data["data"], chunk.data["skill"]) for chunk in beneath] == [("child", ""), ("grandchild", "fetch")]


def test_a_childs_last_chunk_comes_before_what_its_parent_makes_of_the_result(lead, join, own):
    def ask_often(attempt):
        for number in range(10):
            attempt.nest("say", number).ended()
            attempt.emit(f"heard {number}")

    def say(attempt):
        attempt.emit(f"said {attempt.payload}")

    join("asker", {"ask_often": ask_often})
    own(RawAgent(lead, "sayer", {"say": say}))
    lead.call("ask_often", key="k")
    expected = [f"{verb} {number}" for number in range(10) for verb in ["said", "heard"]]
    assert texts(read_stream(lead, "k", nested="true")) == expected


def test_a_childs_retry_takes_back_its_chunks_and_no_others(lead, parent, helper, views):
    flat, deep = views
    entries = [parent.nest(skill, reach={"retry_policy": retries(1)}) for skill in ["search", "fetch"]]
    search, fetch = helper.started(skill="search"), helper.started(skill="fetch")
    for attempt, chunk in [(parent, "P1"), (search, "S1"), (fetch, "F1"), (parent, "P2"), (search, "S2")]:
        attempt.emit(chunk).stored()
    deep.sees("P1", "S1", "F1", "P2", "S2")
    again = crash(search)
    deep.sees("P1", "F1", "P2")
    again.emit("S3").release()
    fetch.release()
    for entry in entries:
        entry.ended()
    finish(lead, parent)
    check_ends(lead, views)
    assert deep.texts == ["P1", "F1", "P2", "S3"]
    assert [chunk.data["skill"] for chunk in standing(deep.events)] == ["", "fetch", "", "search"]
    # Whoever reads only the parent is not disturbed.
    assert [event.name for event in flat.events] == ["chunk", "chunk", "end"]


def test_a_parents_retry_leaves_the_chunks_of_its_replayed_child(lead, parent, helper, views):
    flat, deep = views
    entry = parent.emit("asking").nest("search")
    helper.started().emit("found").release()
    entry.ended()
    second = crash(parent.emit("half"))
    flat.sees()
    deep.sees("found")
    second.emit("asking").nest("search").ended()
    finish(lead, second.emit("whole"))
    check_ends(lead, views)
    assert (flat.texts, deep.texts, len(helper.attempts)) == (["asking", "whole"], ["found", "asking", "whole"], 1)


def test_a_failed_child_that_is_tried_afresh_goes_on_with_its_stream(lead, parent, helper, views):
    _, deep = views
    entry = parent.nest("search", reach={"retry_policy": NO_RETRIES})
    child = helper.started()
    child.emit("plan", step="plan").step("plan")
    child.emit("half", step="answer").fail()
    entry.ended()
    second = crash(parent)
    entry = second.nest("search", reach={"retry_policy": NO_RETRIES})
    helper.started(2).emit("whole", step="answer").release()
    entry.ended()
    finish(lead, second)
    check_ends(lead, views)
    assert deep.texts == texts(read_stream(lead, child.key)) == ["plan", "whole"]


def test_a_grandchilds_retry_shows_in_every_stream_above_it(lead, parent, helper, views, own):
    parent.nest("search")
    child = helper.started()
    child.nest("fetch", reach={"retry_policy": retries(1)})
    middle = own(Watcher(lead, child.key, nested="true"))
    grandchild = helper.started(2)
    for attempt, chunk in [(grandchild, "old"), (child, "child"), (parent, "top")]:
        attempt.emit(chunk).stored()
    crash(grandchild).emit("new")
    views[1].sees("child", "top", "new")
    middle.sees("child", "new")


def test_a_childs_chunks_arrive_while_its_parent_is_suspended(lead, parent, helper, views):
    parent.nest("search")
    child = helper.started()
    suspend(lead, parent, parent.receive())
    child.emit("meanwhile")
    views[1].sees("meanwhile")
    lead.send_to_call("k", "go on")
    finish(lead, after(parent))
    check_ends(lead, views)


def test_a_child_that_outlives_its_parent_does_not_move_the_parents_end(lead, parent, helper, views):
    parent.nest("search")
    child = helper.started()
    child.emit("early").stored()
    finish(lead, parent)
    views[1].ended()
    finish(lead, child.emit("late"))
    check_ends(lead, views)
    assert (views[1].texts, texts(read_stream(lead, child.key))) == (["early"], ["early", "late"])


def test_the_chunks_of_a_call_over_http_and_of_a_delegated_one_are_nested_too(parent, join, views):
    join("talker", {"talk": lambda attempt: attempt.emit(attempt.payload["text"]).payload})
    parent.call("talk", {"text": "called"})
    parent.delegate("talk", {"text": "delegated"})
    views[1].sees("called", "delegated")
