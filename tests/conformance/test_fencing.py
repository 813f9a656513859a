"""An attempt that the hub has given up on does nothing more, and one that still stands loses nothing in an outage."""

from conformance.scripts import HOUR_MS, Script, ask, attempt, call, only_on, receive, sleep, step, together

from harness import Embedded, RawAgent, wait_for
from system.support import NO_RETRIES, asked, cancel, hold


@only_on("grpc")
def test_a_cancel_ends_the_open_entries_and_no_later_one_runs_even_if_the_handler_catches_it(start, lead):
    agent = start(suspend_after_ms=2 * HOUR_MS).connected()
    waits = together(attempt(sleep(HOUR_MS)), attempt(receive()), attempt(ask("refund")))
    script = Script(lead, waits, attempt(step("late")), attempt(call("echo")))
    asked(lead)
    cancel(lead, "k")
    wait_for(lambda: lead.status(agent.id), lambda status: status == "idle")
    agent.wait_for("end", key="k")
    assert (agent.steps(), len(agent.events("start")), len(script.journal())) == ([], 1, 3)


@only_on("http+ws")
def test_a_replaced_attempt_records_nothing_and_runs_no_further_step(start, lead):
    stale = start(id="stale", heartbeat_interval_ms=100, heartbeat_timeout_ms=1200).connected()
    script = Script(lead, step("model", until="go"), step("tool"), receive())
    stale.wait_for("step", name="model")
    stale.process.freeze()
    heir = start(id="heir", files=["go"]).connected()
    script.wait_for_entry("receive", "waiting")
    journal = script.journal()

    stale.release("go")
    stale.process.thaw()
    stale.wait_for("end", key="k")
    stale.serves()
    assert script.journal() == journal
    script.send("hello")
    assert script.values() == [journal["step:model#0"]["result"], journal["step:tool#0"]["result"], "hello"]
    assert (stale.steps(), heir.steps()) == (["model"], ["model", "tool"])


def test_entries_whose_answers_are_lost_are_sent_again_and_done_once(wired, wire, lead):
    script = Script(lead, together(step("model", until="go"), receive()), receive(), retry_policy=NO_RETRIES)
    script.wait_for_entry("step:model", "running")
    wire.stall(up=False)
    wired.release("go")
    script.send("first")
    script.send("second")
    script.wait_for_entry("step:model", "succeeded")
    script.wait_for_entry("receive#0", "succeeded")
    wire.cut()
    assert script.values() == [[script.journal()["step:model#0"]["result"], "first"], "second"]
    assert (wired.steps(), len(wired.events("start"))) == (["model"], 1)


def test_open_entries_are_sent_again_after_the_hub_is_killed(start, own):
    hub = own(Embedded())
    lead = hub.client()
    other = own(RawAgent(lead, "other", {"slow": hold}))
    agent = start(lead).connected()
    entries = together(step("model", until="go"), receive(), ask("refund"), call("slow", {"n": 1}))
    script = Script(lead, entries, step("next"), retry_policy=NO_RETRIES)
    request = asked(lead)
    child = other.started()
    agent.wait_for("step", name="model")

    hub.kill()
    agent.release("go")
    child.release()
    hub.start()
    script.send("hello")
    lead.respond(request, "approve")
    [_, message, answer, result], _ = script.values()
    assert (message, answer["approved"], result) == ("hello", True, {"n": 1})
    assert (agent.steps(), len(agent.events("start")), len(other.attempts)) == (["model", "next"], 1, 1)
    assert len(lead.get("/v1/requests")["requests"]) == 1
