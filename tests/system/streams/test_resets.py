"""Work that is done again takes back its chunks, and work that is replayed adds none."""

import pytest

from harness import Watcher, read_stream, texts
from system.durable.support import after, begin, crash, finish, suspend
from system.support import NO_RETRIES, hold, node, on_shared_hubs, retries

pytestmark = on_shared_hubs


@pytest.fixture
def first(lead, worker):
    return begin(lead, worker, retry_policy=retries(5))


def story(events):
    """Each chunk's data. A reset shows as a tuple of the data of the chunk that it names, which is empty for none."""
    by_id = {event.id: (event.data["data"],) for event in events if event.name == "chunk"} | {0: ()}
    return [event.data["data"] if event.name == "chunk" else by_id[event.data["after"]] for event in events[:-1]]


def test_a_handler_without_steps_resets_its_stream_and_adds_its_usage_in_each_attempt(lead, first):
    second = crash(first.emit("a", "b").usage(usd=1))
    third = crash(second.emit("a").usage(usd=1))
    # An attempt that emitted nothing leaves nothing to take back.
    fourth = crash(third)
    assert finish(lead, fourth.emit("a", "c").usage(usd=1))["usage"] == {"usd": 3}
    assert story(read_stream(lead, "k")) == ["a", "b", (), "a", (), "a", "c"]


def test_only_the_chunks_of_the_unfinished_step_are_taken_back(lead, first, own):
    watcher = own(Watcher(lead, "k"))
    first.emit("plan", step="plan").usage(usd=1, step="plan").step("plan")
    first.emit("Hel", "lo", step="answer").usage(usd=2, step="answer")
    watcher.sees("plan", "Hel", "lo")
    second = crash(first)
    # The reader is told before the new attempt has emitted anything.
    watcher.sees("plan")
    second.emit("Hi", step="answer").usage(usd=4, step="answer").step("answer")
    assert finish(lead, crash(second))["usage"] == {"usd": 7}
    watcher.ended()
    assert story(watcher.events) == ["plan", "Hel", "lo", ("plan",), "Hi"]
    assert watcher.events == read_stream(lead, "k")


def test_the_chunks_of_a_finished_step_that_ran_beside_it_come_again(lead, first):
    for chunk, step in [("L1", "left"), ("R1", "right"), ("L2", "left"), ("R2", "right"), ("L3", "left")]:
        first.emit(chunk, step=step)
    first.step("left")
    second = crash(first).emit("R3", step="right").emit("M", step="middle")
    second.step("middle")
    third = crash(second).emit("R4", step="right")
    finish(lead, third)
    whole = read_stream(lead, "k")
    assert story(whole)[5:] == [("L1",), "L2", "L3", "R3", "M", ("L3",), "M", "R4"]
    assert texts(whole) == ["L1", "L2", "L3", "M", "R4"]
    # A reader who resumes anywhere ends up with the same.
    for seen, event in enumerate(whole[:-1], 1):
        assert texts(whole[:seen] + read_stream(lead, "k", last_id=event.id)) == texts(whole)


def test_thousands_of_chunks_that_stand_come_again_in_order(lead, first):
    first.emit("unfinished", step="right").emit(*range(2500), step="left").step("left")
    finish(lead, crash(first).emit("again", step="right"))
    assert texts(read_stream(lead, "k")) == [*range(2500), "again"]


def test_outside_steps_a_handler_with_recorded_steps_skips_what_is_stored(lead, first):
    first.emit("intro").usage(usd=1).step("model")
    second = crash(first.emit("middle"))
    # This attempt gets less far than the one before it.
    third = crash(second.emit("intro"))
    call = finish(lead, third.emit("intro").usage(usd=1).emit("middle").usage(usd=2).emit("last"))
    assert (story(read_stream(lead, "k")), call["usage"]) == (["intro", "middle", "last"], {"usd": 3})


def test_what_was_taken_back_before_the_first_step_is_not_skipped_later(lead, first):
    second = crash(first.emit("a", "b", "c").usage(usd=1).usage(usd=1))
    second.emit("a").usage(usd=1).step("model")
    call = finish(lead, crash(second).emit("a", "b").usage(usd=1).usage(usd=10))
    assert (texts(read_stream(lead, "k")), call["usage"]) == (["a", "b"], {"usd": 13})


def test_chunks_outside_steps_stand_when_an_unfinished_step_between_them_is_taken_back(lead, first):
    first.step("plan")
    first.emit("before").emit("half", step="model").emit("beside")
    finish(lead, crash(first).emit("before").emit("whole", step="model").emit("beside", "last"))
    assert texts(read_stream(lead, "k")) == ["before", "beside", "whole", "last"]


def test_a_suspension_takes_nothing_back(lead, first):
    suspend(lead, first.emit("thinking").usage(usd=1), first.receive())
    lead.send_to_call("k", "go on")
    call = finish(lead, after(first).emit("thinking").usage(usd=1).emit("done"))
    assert (story(read_stream(lead, "k")), call["usage"]) == (["thinking", "done"], {"usd": 1})


def test_a_failed_steps_chunks_stand_only_if_it_is_replayed_as_failed(lead, first):
    first.emit("kept", step="handled").step("handled", error="no network")
    first.enter("step:handled#0", keep=True).ended()
    first.emit("dropped", step="last").step("last", error="no network")
    finish(lead, crash(first).emit("afresh", step="last"))
    assert texts(read_stream(lead, "k")) == ["kept", "afresh"]


def test_a_step_inside_another_stands_if_either_of_them_is_replayed(lead, first):
    def emit(chunk, step_id):
        first.put_out([{"chunk": chunk}], step_id)

    emit("of an unfinished step", "step:open#0")
    emit("finished inside it", "step:open#0/step:inner#0")
    first.enter("step:open#0/step:inner#0", step_ended={"name": "inner", "result": 1}).ended()
    emit("cancelled inside a finished one", "step:done#0/step:inner#0")
    first.step("done")
    # This id only starts with the same letters as that of the finished step.
    emit("of a namesake", "step:done#01")
    finish(lead, crash(first))
    assert texts(read_stream(lead, "k")) == ["finished inside it", "cancelled inside a finished one"]


def test_a_step_that_waits_inside_runs_again_after_a_suspension_and_does_not_double_its_chunks(lead, first):
    first.emit("asking", step="tool")
    suspend(lead, first, first.enter("step:tool#0/receive#0", receive={}))
    lead.send_to_call("k", "yes")
    second = after(first).emit("asking", "answered", step="tool")
    second.step("tool")
    finish(lead, second)
    assert texts(read_stream(lead, "k")) == ["asking", "answered"]


def test_another_agent_takes_back_what_a_lost_one_left_unfinished(lead, join):
    doomed = join("doomed", {"loop": hold})
    attempt = begin(lead, doomed, retry_policy=retries(1))
    attempt.emit("plan", step="plan").step("plan")
    attempt.emit("half", step="answer").stored()
    doomed.leave()
    finish(lead, join("heir", {"loop": hold}).started().emit("whole", step="answer"))
    assert story(read_stream(lead, "k")) == ["plan", "half", ("plan",), "whole"]


def test_a_retried_runs_node_goes_on_with_its_stream_and_a_fresh_one_starts_anew(lead, worker):
    run_id = lead.submit([node("a", intent="loop", retry_policy=NO_RETRIES)])

    def retry(attempt, **options):
        attempt.fail()
        lead.ended(run_id)
        lead.post(f"/v1/runs/{run_id}/retry", **options)
        return worker.started(worker.attempts.index(attempt) + 2)

    one = worker.started()
    one.emit("plan", step="plan").step("plan")
    two = retry(one.emit("half", step="answer"))
    three = retry(two.emit("whole", step="answer"), fresh=True)
    assert texts(read_stream(lead, two.key)) == ["plan", "whole"]
    finish(lead, three.emit("new plan", step="plan"))
    assert texts(read_stream(lead, three.key)) == ["new plan"]
