"""Steps: their ids and keys, what is replayed after a crash, and what a failure leaves."""

import hashlib
import re

from conformance.scripts import Script, ask, attempt, call, hold, only_on, receive, replace, sleep, step, together

from harness import wait_for
from system.support import MIB, NO_RETRIES, asked, echo, fail, names_all, node, pluck, retries
from system.support import hold as holding


def step_key(lineage, step_id):
    return "step-" + hashlib.sha256(f"{lineage}\n{step_id}".encode()).hexdigest()[:32]


def test_after_a_crash_every_entry_is_replayed_and_only_the_unfinished_step_runs_again(agent, start, lead, join):
    other = join("other", {"ticket": lambda attempt: attempt.id})
    question = ask("refund", {"order": 7}, answer_schema={"amount": {"type": "number"}})
    ops = [step("model"), step("model"), sleep(1), question, receive(), call("ticket"), step("tool", until="go")]
    script = Script(lead, *ops)
    lead.respond(asked(lead), "approve", amount=5)
    script.send({"text": "财经"})
    script.wait_for_entry("step:tool", "running")
    journal = script.journal()

    heir = replace(agent, start, "go")
    assert script.values()[:-1] == [
        journal["step:model#0"]["result"],
        journal["step:model#1"]["result"],
        None,
        {"status": "approved", "approved": True, "response_payload": {"amount": 5}},
        {"text": "财经"},
        other.started().id,
    ]
    assert (agent.steps(), heir.events("step")) == (["model", "model", "tool"], agent.events("step")[-1:])
    assert (len(other.attempts), len(lead.get("/v1/requests")["requests"])) == (1, 1)


@only_on("grpc")
def test_entries_are_named_and_counted_as_the_protocol_says_and_each_step_has_its_own_key(start, lead, join):
    # Only a delivery shows the call's lineage, so another agent gets the first.
    old = join("old", {"script": holding})
    look = receive(timeout_ms=0)
    outer = step("outer", step("a"), sleep(1), look, step("inner", step("a")))
    script = Script(lead, step("a"), sleep(1), look, step("50%/#财"), outer, step("a"), sleep(1), look)
    lineage = old.started().frame["lineage"]
    old.leave()
    agent = start().connected()
    script.values()
    inside = ["step:a#0", "sleep#0", "receive#0", "step:inner#0", "step:inner#0/step:a#0"]
    before = ["step:a#0", "sleep#0", "receive#0", "step:50%25%2F%23财#0", "step:outer#0"]
    ids = [*before, *(f"step:outer#0/{each}" for each in inside), "step:a#1", "sleep#1", "receive#1"]
    journal = script.journal()
    assert sorted(journal) == sorted(ids)
    assert journal["step:50%25%2F%23财#0"]["name"] == "50%/#财"
    steps = [each for each in ids if journal[each]["kind"] == "step"]
    assert pluck(agent.events("step"), "key") == [step_key(lineage, each) for each in steps]


@only_on("http+ws")
def test_asks_and_calls_are_known_by_their_values_and_counted(agent, lead):
    payloads = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2}]
    asks = [ask("refund", payload, expires_in_ms=1) for payload in payloads]
    calls = [call("echo", payload) for payload in payloads]
    script = Script(lead, *asks, *calls, step("s", calls[0]), call("echo", {"a": 3}, key="mine"))
    values = script.values()
    assert [(value["status"], value["approved"]) for value in values[:3]] == [("expired", False)] * 3
    assert [value["response_payload"] for value in values[:3]] == [{}] * 3
    journal = script.journal()
    for kind in ["ask", "call"]:
        first, equal, changed = [each for each in journal if re.fullmatch(rf"{kind}:\w+#\d", each)]
        assert (first[-2:], equal, changed[-2:]) == ("#0", first[:-1] + "1", "#0")
    assert f"step:s#0/{first}" in journal
    keys = [entry["call"]["idempotency_key"] for entry in journal.values() if entry["kind"] == "call"]
    assert (len(set(keys)), keys[-1], len(agent.events("start", skill="echo"))) == (5, "mine", 5)


@only_on("grpc")
def test_a_step_keeps_its_key_when_its_run_is_retried_unless_that_is_fresh(agent, lead):
    ops = [step("model"), step("tool", kind="plain", message="no network")]
    run_id = lead.run([node("a", intent="script", payload={"ops": ops}, retry_policy=NO_RETRIES)])["run_id"]
    for fresh in [False, True]:
        lead.post(f"/v1/runs/{run_id}/retry", fresh=fresh)
        lead.ended(run_id)
    assert agent.steps() == ["model", "tool", "tool", "model", "tool"]
    _, first, retried, _, fresh = pluck(agent.events("step"), "key")
    assert first == retried != fresh


@only_on("grpc")
def test_a_long_journal_of_other_code_is_read_whole_and_steps_may_be_added_and_removed(start, lead, join):
    old = join("old", {"script": holding})
    script = Script(lead, step("added"), step("late"), step("early"))
    first = old.started()
    first.step("early", "recorded early")
    for number in range(1000):
        first.enter(f"step:removed#{number}", step_ended={"name": "removed", "result": number})
    first.step("late", "recorded late")
    old.leave()
    agent = start().connected()
    assert (script.values()[1:], agent.steps()) == (["recorded late", "recorded early"], ["added"])


@only_on("http+ws")
def test_an_unfinished_step_replays_what_is_inside_it_and_a_finished_one_runs_none_of_it(agent, start, lead):
    script = Script(lead, step("outer", step("done"), step("stuck", until="first")), hold("second"))
    agent.wait_for("step", name="stuck")
    done = script.journal()["step:outer#0/step:done#0"]["result"]
    second = replace(agent, start, "first")
    second.wait_for("holding")
    third = replace(second, start, "second")
    assert script.values()[0]["values"][0] == done
    assert (second.steps(), third.steps()) == (["outer", "stuck"], [])


@only_on("grpc")
def test_two_unfinished_steps_of_one_name_are_an_error_that_says_what_to_do(agent, lead):
    script = Script(lead, together(step("fetch", until="go"), attempt(step("fetch"))))
    script.wait_for_entry("step:fetch", "running")
    agent.release("go")
    [[_, second]] = script.values()
    names_all(second["error"], "fetch", "name")
    assert agent.steps() == ["fetch"]


@only_on("http+ws")
def test_a_failure_after_which_the_handler_went_on_is_replayed_in_the_same_words(agent, start, lead, join):
    other = join("other", {"print": lambda attempt: attempt.fail(permanent=True)})
    broken = step("book", kind="plain", message="no seats", unless="go")
    ops = [attempt(broken), attempt(call("print")), step("next", until="next")]
    script = Script(lead, *ops)
    agent.wait_for("step", name="next")
    heir = replace(agent, start, "go", "next")
    failed_step, failed_call, _ = script.values()
    assert (heir.steps(), len(other.attempts)) == (["next"], 1)
    names_all(failed_step["error"], "book", "no seats")
    names_all(failed_call["error"], "HANDLER_FAILED", "out of ink")

    (heir.folder / "go").unlink()
    assert Script(lead, *ops[:2], key="first time").values() == [failed_step, failed_call]


@only_on("grpc")
def test_a_failure_that_was_the_last_entry_is_tried_afresh_unless_it_is_permanent(agent, lead):
    flaky = Script(lead, step("model"), step("tool", kind="plain", message="no network"), retry_policy=retries(1))
    names_all(flaky.error()["message"], "tool", "no network")
    assert agent.steps() == ["model", "tool", "tool"]
    assert flaky.journal()["step:tool#0"]["error"]["code"] == "HANDLER_FAILED"

    hopeless = Script(lead, step("charge", kind="permanent", message="no such card"), key="hopeless")
    names_all(hopeless.error()["message"], "no such card")
    assert len(agent.events("start", key="hopeless")) == 1


@only_on("grpc")
def test_a_handler_that_only_calls_tries_every_failed_call_afresh(start, lead, join):
    other = join("other", {"print": fail})
    sections = {"protocol": {"retry": NO_RETRIES}}
    agent = start(sections=sections).connected()
    script = Script(lead, attempt(call("print")), call("echo"), hold())
    agent.wait_for("holding")
    heir = replace(agent, start, "go", sections=sections)
    script.values()
    assert (len(other.attempts), heir.events("start", skill="echo")) == (2, [])


def test_a_result_that_is_too_large_or_is_not_json_fails_for_good_and_names_its_step(agent, lead):
    for bad in [step("summarise", bytes=16 * MIB + 1), step("parse", kind="unwritable")]:
        script = Script(lead, bad, key=bad["name"])
        names_all(script.error()["message"], bad["name"])
        assert pluck(script.journal().values(), "state") == ["failed"]
    assert agent.steps() == ["summarise", "parse"]
    assert Script(lead, step("large", bytes=5 * MIB)).values() == ["x" * 5 * MIB]


@only_on("grpc")
def test_a_decline_after_an_entry_is_a_permanent_failure(agent, lead, join):
    script = Script(lead, step("model"), hold(), {"op": "fail", "kind": "decline", "message": "not mine"})
    agent.wait_for("holding")
    spare = join("spare", {"script": echo})
    agent.release("go")
    error = script.error()
    assert (error["code"], spare.attempts, len(agent.events("start"))) == ("HANDLER_FAILED", [], 1)
    names_all(error["message"], "not mine")


def test_the_client_starts_a_call_sends_to_it_and_reads_its_whole_journal(agent, lead, join):
    other = join("other", {"loop": holding})
    started = agent.use("start", intent="loop", payload={"n": 1}, key="order/7")
    assert (started["idempotency_key"], started["state"] in {"waiting", "running"}) == ("order/7", True)
    loop = other.started()
    assert (loop.key, loop.payload) == ("order/7", {"n": 1})
    assert agent.use("send_to_call", key="order/7", data={"text": "hello"}) == {}
    assert loop.receive().ended()["result"] == {"text": "hello"}
    entries = [loop.enter(f"step:n#{n}", step_ended={"name": "n", "result": n}) for n in range(1000)]
    wait_for(lambda: all(entry.last for entry in entries))

    first, *steps = agent.use("journal", key="order/7")["entries"]
    assert first == {"kind": "receive", "name": "", "state": "succeeded", "attempt": 1, "result": {"text": "hello"}}
    assert pluck(steps, "result") == list(range(1000))
    loop.release()
    lead.call_ended("order/7")
    assert agent.use("send_to_call", key="order/7", data=1) == {"error": "ALREADY_RESOLVED"}
    assert agent.use("journal", key="unknown") == {"error": "NOT_FOUND"}
