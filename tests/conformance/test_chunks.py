"""Chunks: each is stored once and in order, under the right step, through crashes and cut connections."""

import pytest
from conformance.scripts import (
    Script,
    attempt,
    emit,
    emit_letters,
    hold,
    only_on,
    receive,
    replace,
    step,
    together,
    usage,
)

from harness import Embedded, Watcher, standing, texts, wait_for
from system.support import MIB, NO_RETRIES, cancel, names_all

# With its two quotes, a string of so many letters is the largest chunk.
MOST_LETTERS = MIB - 2


def resets(events):
    return [event for event in events if event.name == "reset"]


def test_chunks_keep_their_values_and_their_order_and_come_before_the_call_ends(agent, lead, own):
    values = ["", 'é财\n"😀\0\u2028', None, False, 2**63 + 1, -2.5, [], {"z": 1, "a": [None]}]
    script = Script(lead, *map(emit, values), step("model", *map(emit, range(300))), hold(), emit("last", times=2000))
    watcher = own(Watcher(lead, "k"))
    watcher.sees(*values, *range(300))
    assert list(watcher.texts[len(values) - 1]) == ["z", "a"]
    agent.release("go")
    assert watcher.ended()["state"] == "succeeded"
    assert watcher.texts == script.chunks() == [*values, *range(300), *["last"] * 2000]


@only_on("http+ws")
def test_after_a_crash_only_the_chunks_of_the_unfinished_step_are_reset_and_none_comes_twice(agent, start, lead, own):
    model = step("model", emit("Hel"), emit("lo"))
    tool = step("tool", emit("half"), hold(), emit("rest"))
    script = Script(lead, emit("intro"), model, emit("between"), tool, emit("outro"))
    watcher = own(Watcher(lead, "k"))
    watcher.sees("intro", "Hel", "lo", "between", "half")
    between = standing(watcher.events)[3]

    replace(agent, start, "go")
    watcher.ended()
    assert watcher.texts == ["intro", "Hel", "lo", "between", "half", "rest", "outro"]
    assert [reset.data["after"] for reset in resets(watcher.events)] == [between.id]
    assert script.events() == watcher.events


@only_on("grpc")
def test_a_chunk_belongs_to_the_innermost_step_around_it_also_beside_other_steps(agent, start, lead, own):
    outer = step("outer", emit("outer 1"), step("inner", emit("inner")), emit("outer 2"), hold())
    beside = step("beside", emit("beside"), until="beside")
    script = Script(lead, together(outer, beside))
    watcher = own(Watcher(lead, "k"))
    watcher.sees("outer 1", "inner", "outer 2")
    agent.release("beside")
    script.wait_for_entry("step:beside", "succeeded")

    heir = replace(agent, start, "go")
    # The chunks of the two recorded steps are sent again after the reset, and those of `outer` are emitted anew.
    assert script.chunks() == ["inner", "beside", "outer 1", "outer 2"]
    assert heir.steps() == ["outer"]


@only_on("http+ws")
def test_a_failed_step_that_runs_again_and_a_handler_with_no_steps_start_their_chunks_afresh(agent, lead):
    failure = {"kind": "plain", "message": "no network"}
    once_more = {"retry_policy": {"max_retries": 1, "backoff_base_ms": 10}}
    stepping = Script(lead, step("model", emit("kept")), step("tool", emit("tried"), **failure), key="a", **once_more)
    plain = Script(lead, emit("one"), emit("two"), {"op": "fail", **failure}, key="b", **once_more)
    for script, expected in [(stepping, ["kept", "tried"]), (plain, ["one", "two"])]:
        events = script.events()
        assert (texts(events), len(resets(events))) == (expected, 1)


@only_on("grpc")
def test_a_handler_that_is_suspended_and_resumes_repeats_no_chunk_and_no_usage(start, lead):
    agent = start(suspend_after_ms=50).connected()
    before = [emit("intro"), usage(turns=1), step("model", emit("token"), usage(usd=0.25))]
    script = Script(lead, *before, attempt(receive()), emit("outro"), usage(turns=1))
    script.wait_until_suspended()
    script.send("hello")
    events = script.events()
    assert (texts(events), resets(events)) == (["intro", "token", "outro"], [])
    assert (script.usage(), len(agent.events("start"))) == ({"turns": 2, "usd": 0.25}, 2)


@pytest.mark.parametrize("lost", ["output", "acknowledgements"])
def test_output_is_sent_again_after_a_cut_and_counts_once_and_the_handler_never_waits_for_it(wired, wire, lead, lost):
    unheard = [emit("unheard", times=3000), usage(tokens=10)]
    ops = [emit("heard"), usage(tokens=1), hold("first"), *unheard, hold("second"), emit("later"), usage(tokens=100)]
    script = Script(lead, *ops, retry_policy=NO_RETRIES)
    script.wait_for_usage(tokens=1)
    wire.stall(up=lost == "output", down=True)
    wired.release("first")
    wired.wait_for("holding", 2)
    if lost == "acknowledgements":
        script.wait_for_usage(tokens=11)
    wait_for(wire.swallowed)
    wire.cut()
    # Nothing new is emitted meanwhile, so it is the `welcome` that has the held output sent.
    script.wait_for_usage(tokens=11)
    wired.release("second")
    assert script.chunks() == ["heard", *["unheard"] * 3000, "later"]
    assert (script.usage(), len(wired.events("start"))) == ({"tokens": 111}, 1)


def test_a_held_step_and_a_held_result_do_not_overtake_output_that_fills_several_frames(wired, wire, lead):
    large = emit_letters(MIB // 2, times=5)
    scripts = [
        Script(lead, step("model", large, usage(tokens=1), until="go"), key="step", retry_policy=NO_RETRIES),
        Script(lead, hold(), large, usage(tokens=1), key="result", retry_policy=NO_RETRIES),
    ]
    scripts[0].wait_for_entry("step:model", "running")
    wired.wait_for("holding")
    wire.stall()
    wired.release("go")
    wired.wait_for("end", key="result")
    wire.cut()
    scripts[0].wait_for_entry("step:model", "succeeded")
    assert scripts[0].usage() == {"tokens": 1}
    for script in scripts:
        assert [len(chunk) for chunk in script.chunks()] == [MIB // 2] * 5
        assert script.usage() == {"tokens": 1}


@only_on("grpc")
def test_a_stream_has_no_gap_and_no_repeat_when_the_hub_is_killed(start, own):
    hub = own(Embedded())
    lead = hub.client()
    agent = start(lead).connected()
    meanwhile = [*map(emit, range(1, 50)), usage(tokens=49)]
    model = step("model", emit(0), usage(tokens=1), hold("first"), *meanwhile, hold("second"))
    script = Script(lead, model, emit(50), retry_policy=NO_RETRIES)
    watcher = own(Watcher(lead, "k"))
    watcher.sees(0)

    hub.kill()
    agent.release("first")
    agent.wait_for("holding", 2)
    agent.release("second")
    hub.start()
    assert watcher.ended()["usage"] == {"tokens": 50}
    assert (watcher.texts, resets(watcher.events)) == (list(range(51)), [])
    assert script.events() == watcher.events


@only_on("http+ws")
def test_after_a_cancel_usage_is_still_counted_and_chunks_are_dropped(agent, lead):
    script = Script(lead, emit("early"), usage(tokens=1), attempt(hold()), emit("late"), usage(tokens=10))
    script.wait_for_usage(tokens=1)
    cancel(lead, "k")
    script.wait_for_usage(tokens=11)
    assert script.chunks() == ["early"]


@only_on("grpc")
def test_a_chunk_that_is_too_large_is_refused_to_the_handler_and_leaves_no_gap(agent, lead):
    too_large = emit_letters(MOST_LETTERS + 1)
    caught = Script(lead, emit_letters(MOST_LETTERS), attempt(too_large), emit("next"), key="caught")
    names_all(caught.values()[1]["error"], "chunk")
    assert caught.chunks() == ["x" * MOST_LETTERS, "next"]

    for key, op in {"outside": too_large, "inside": step("model", too_large)}.items():
        names_all(Script(lead, op, key=key).error()["message"], "chunk")
        assert len(agent.events("start", key=key)) == 1


@pytest.mark.slow
@only_on("grpc")
@pytest.mark.parametrize(("letters", "most"), [(0, 1_000_000), (MOST_LETTERS, 256)], ids=["count", "size"])
def test_an_attempt_may_emit_up_to_its_limits_and_is_refused_the_next_chunk(agent, lead, letters, most):
    script = Script(lead, emit_letters(letters, times=most), attempt(emit(0)), timeout_ms=240_000)
    wait_for(script.state, lambda state: state not in {"waiting", "running"}, timeout=240, every=0.5)
    names_all(script.values()[1]["error"], "chunk")
