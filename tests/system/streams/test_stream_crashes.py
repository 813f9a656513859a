"""No crash leaves a gap or a repeat in a stream, or changes a sum."""

import threading

from harness import Embedded, RawAgent, Sides, Watcher, background, read_stream, wait_for
from system.durable.support import after, begin, finish
from system.support import get_call, hold, on_both_stores, own_hub, resending, retries


def flood(attempt, done):
    """Emits numbers, each with a report of usage, until `done` is set. Returns how many."""
    count = 0
    while not done.wait(0.002):
        attempt.emit(count).usage(tokens=1)
        count += 1
    return count


def goes_on(watcher):
    """Waits until a reader has got some more."""
    target = len(watcher.events) + 30
    wait_for(lambda: len(watcher.events) >= target)


@on_both_stores()
def test_the_hub_is_killed_in_the_middle_of_a_childs_stream(hub, lead, worker, own):
    parent = begin(lead, worker)
    entry = parent.nest("loop")
    child, done = worker.started(2), threading.Event()
    watchers = [own(Watcher(lead, child.key)), own(Watcher(lead, "k", nested="true"))]
    flooding = background(flood, child, done)
    try:
        for _ in range(2):
            goes_on(watchers[1])
            hub.restart()
        goes_on(watchers[1])
    finally:
        done.set()
    count = flooding.result()
    child.release()
    entry.ended()
    assert finish(lead, parent)["usage"] == lead.usage()["loop"] == {"tokens": count}
    for watcher in watchers:
        assert watcher.ended()["attempts"] == 1
        assert (watcher.texts, len(watcher.events), watcher.connections >= 2) == (list(range(count)), count + 1, True)


@on_both_stores()
def test_a_recorded_step_has_all_its_output_though_hub_and_agent_die_at_once(hub, lead, join, own):
    doomed = join("w", {"loop": hold})
    first = begin(lead, doomed, retry_policy=retries(3))
    watcher = own(Watcher(lead, "k"))
    first.emit(*range(500), step="plan").usage(usd=1, step="plan").step("plan")
    first.emit("half", step="answer")
    doomed.kill()
    hub.restart()

    second = join("w", {"loop": hold}).started()
    # The reset is stored with this attempt's claim, and must not come twice.
    hub.restart()
    finish(lead, second.emit("whole", step="answer").usage(usd=2, step="answer"))
    assert (watcher.ended()["usage"], watcher.texts) == ({"usd": 3}, [*range(500), "whole"])
    assert watcher.events == read_stream(lead, "k")
    assert sum(event.name == "reset" for event in watcher.events) <= 1


@own_hub(Embedded)
def test_the_count_of_output_to_skip_outlives_a_restart_in_the_middle_of_a_replay(hub, lead, worker):
    first = begin(lead, worker, retry_policy=retries(1))
    first.emit("a", "b", "c").usage(usd=1).step("model")
    first.fail()
    second = after(first)
    second.emit("a").stored()
    hub.restart()
    call = finish(lead, second.emit("b", "c").usage(usd=1).emit("d"))
    assert ([event.data.get("data") for event in read_stream(lead, "k")[:-1]], call["usage"]) == (
        list("abcd"),
        {"usd": 1},
    )


@own_hub(Sides)
def test_a_stream_goes_on_without_redis_and_then_without_its_router_and_gateway(hub, lead, far, own):
    agent = own(RawAgent(far, "w", {"loop": hold}))
    attempt, done = begin(lead, agent), threading.Event()
    watchers = [own(Watcher(side, "k")) for side in [lead, far]]
    flooding = background(flood, attempt, done)
    try:
        goes_on(watchers[0])
        hub.redis.kill()
        goes_on(watchers[0])
        agent.client, watchers[1].client = lead.named("w"), lead
        hub.kill("router-2", "gateway-2")
        wait_for(lambda: len(agent.welcomes) == 2)
        goes_on(watchers[1])
    finally:
        done.set()
    count = flooding.result()
    attempt.release()
    for watcher in watchers:
        assert watcher.ended()["attempts"] == 1
        assert (watcher.texts, len(watcher.events)) == (list(range(count)), count + 1)
    assert resending(get_call, lead, "k")["usage"] == {"tokens": count}


@own_hub(Embedded)
def test_a_reader_does_not_hold_up_a_hub_that_stops(hub, lead, worker, own):
    attempt = begin(lead, worker).emit("before")
    watcher = own(Watcher(lead, "k"))
    watcher.sees("before")
    assert hub.processes["dev"].terminate() == 0
    hub.start()
    finish(lead, attempt.emit("after"))
    assert (watcher.ended()["attempts"], watcher.texts) == (1, ["before", "after"])
