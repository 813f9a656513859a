"""A handler that only waits frees its slot, and is unloaded after a while or when its agent drains."""

import itertools
import signal

from conformance.agent import PROGRAMS, Agent
from conformance.scripts import HOUR_MS, Script, ask, attempt, call, only_on, receive, sleep, step, together

from harness import Skill, background, stays, wait_for
from system.support import NO_RETRIES, asked, echo, hold, pluck

SOON = {"suspend_after_ms": 50}


def drain(agent):
    agent.process.signal(signal.SIGTERM)
    wait_for(lambda: agent.lead.status(agent.id), lambda status: status in {"draining", "shutdown"})


@only_on("grpc")
def test_waiting_frees_the_slot_and_is_no_silence_and_the_handler_needs_a_slot_to_go_on(start, lead):
    agent = start(max_task_concurrency=1, suspend_after_ms=2 * HOUR_MS).connected()
    waits = {"sleep": sleep(HOUR_MS), "ask": ask("refund"), "receive": receive(), "inside": step("outer", receive())}
    scripts = {
        key: Script(lead, wait, step("next"), key=key, timeout_ms=700, retry_policy=NO_RETRIES)
        for key, wait in waits.items()
    }
    agent.wait_for("start", len(waits))
    occupant = agent.hold("occupant")
    stays(lambda: {script.state() for script in scripts.values()}, {"running"}, seconds=0.9)
    scripts["receive"].send("hello")
    stays(agent.steps, ["outer"], seconds=0.2)
    agent.finishes_once("occupant", occupant)
    assert scripts["receive"].values()[0] == "hello"


@only_on("http+ws")
def test_a_step_that_works_beside_a_wait_keeps_the_slot_and_the_handler_loaded(start, lead):
    agent = start(max_task_concurrency=1, **SOON).connected()
    script = Script(lead, together(receive(), step("model", until="go")))
    script.wait_for_entry("step:model", "running")
    outsider = background(agent.call, "echo", 1)
    stays(lambda: (outsider.done(), script.state()), (False, "running"), seconds=0.3)
    agent.release("go")
    assert outsider.result(30)["result"] == 1
    script.wait_until_suspended()
    script.send("hello")
    assert (script.values()[0][0], agent.steps()) == ("hello", ["model"])


def test_a_handler_is_unloaded_at_each_kind_of_wait_and_catches_none_of_it(start, lead, join):
    bank = join("bank", {"refund": Skill(echo, requires_approval="lead")})
    agent = start(**SOON).connected()
    waits = [ask("advice"), step("outer", receive()), call("refund", {"amount": 5}), sleep(300)]
    script = Script(lead, step("model"), *map(attempt, waits), step("last"), retry_policy=NO_RETRIES)
    wakers = [
        lambda: lead.respond(asked(lead), "reject", reason="ask later"),
        lambda: script.send("hello"),
        lambda: lead.respond(asked(lead), "approve", amount=3),
    ]
    for starts, wake in enumerate(wakers, 1):
        agent.wait_for("start", starts)
        script.wait_until_suspended()
        assert agent.events("end") == []
        wake()

    advice, outer, refund, slept = (value["values"][0] for value in script.values()[1:-1])
    assert advice == {"status": "rejected", "approved": False, "response_payload": {"reason": "ask later"}}
    assert (outer["values"], refund, slept) == (["hello"], {"amount": 3}, None)
    assert agent.steps() == ["model", "outer", "outer", "last"]
    assert (len(bank.attempts), len(lead.get("/v1/requests")["requests"])) == (1, 2)


@only_on("grpc")
def test_a_long_sleep_unloads_at_once_and_a_short_one_does_not(start, lead):
    agent = start(suspend_after_ms=HOUR_MS).connected()
    Script(lead, sleep(2 * HOUR_MS), key="long").wait_until_suspended()
    Script(lead, sleep(100), key="short").values()
    assert pluck(agent.events("start"), "key") == ["long", "short"]


@only_on("http+ws")
def test_a_handler_stays_loaded_if_it_runs_at_most_once_or_only_calls_or_its_nested_call_works(start, lead, join):
    other = join("other", {"refund": Skill(echo, requires_approval="lead"), "slow": hold})
    agent = start(**SOON).connected()
    scripts = [
        Script(lead, step("model"), receive(), key="once", skill="script_once"),
        Script(lead, call("refund"), key="only calls"),
        Script(lead, step("model"), call("slow"), key="child works"),
    ]
    request = asked(lead)
    child = other.started()
    scripts[0].wait_for_entry("receive", "waiting")
    stays(lambda: {script.state() for script in scripts}, {"running"}, seconds=0.4)
    scripts[0].send("hello")
    lead.respond(request, "approve")
    child.release()
    assert [script.values()[-1] for script in scripts] == ["hello", {}, {}]
    assert len(agent.events("start")) == 3


def test_a_call_moves_through_the_agents_of_every_sdk(lead, join, own, tmp_path):
    other = join("other", {"ticket": lambda attempt: attempt.id})
    payload = {"z": [1, 2.5, None, True], "a": 'é财\n"😀'}
    turns = [[step("model"), call("ticket", payload), ask("refund", payload)] for _ in PROGRAMS]
    script = None
    requests = []
    for turn, sdk in enumerate([*PROGRAMS, *PROGRAMS][: len(turns) + 1]):
        agent = own(Agent((sdk, "grpc"), lead, tmp_path, id=f"agent-{turn}", **SOON)).connected()
        script = script or Script(lead, *itertools.chain(*turns), retry_policy=NO_RETRIES)
        if turn == len(turns):
            break
        requests.append(asked(lead))
        script.wait_until_suspended()
        assert (agent.steps(), len(other.attempts)) == (["model"], turn + 1), sdk
        assert agent.process.terminate() == 0
        lead.respond(requests[-1], "approve", turn=turn)
    values = script.values()
    assert values[1::3] == [attempt.id for attempt in other.attempts]
    assert [value["response_payload"]["turn"] for value in values[2::3]] == list(range(len(turns)))


def test_a_drain_lets_a_step_end_starts_no_other_and_spends_no_retry(start, lead, join):
    other = join("other", {"slow": hold})
    agent = start().connected()
    ops = {
        "stepping": [step("model", until="go"), step("next")],
        "waiting": [receive()],
        "calling": [sleep(1), call("slow")],
    }
    scripts = {key: Script(lead, *each, key=key, retry_policy=NO_RETRIES) for key, each in ops.items()}
    agent.wait_for("step", name="model")
    scripts["waiting"].wait_for_entry("receive", "waiting")
    child = other.started()
    drain(agent)
    scripts["waiting"].wait_until_suspended()
    assert agent.process.running
    agent.release("go")
    assert (agent.process.wait(), agent.steps(), agent.events("end")) == (0, ["model"], [])

    heir = start().connected()
    scripts["waiting"].send("hello")
    child.release()
    assert [len(script.values()) for script in scripts.values()] == [2, 1, 2]
    assert (heir.steps(), len(other.attempts), child.cancelled.is_set()) == (["next"], 1, False)


@only_on("grpc")
def test_a_drain_waits_for_a_handler_that_runs_at_most_once(agent, lead):
    script = Script(lead, receive(), step("last"), skill="script_once")
    script.wait_for_entry("receive", "waiting")
    drain(agent)
    stays(script.state, "running", seconds=0.2)
    script.send("hello")
    assert (script.values()[0], agent.process.wait(), agent.steps()) == ("hello", 0, ["last"])
