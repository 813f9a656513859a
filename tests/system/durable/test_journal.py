"""What a call's journal stores, what it replays, and who may write to it."""

import pytest

from harness import HubError, Skill, refused, wait_for
from system.durable.support import (
    HOUR_MS,
    after,
    begin,
    crash,
    error_of,
    finish,
    on_sqlite,
    replayed,
    summary,
)
from system.support import (
    MIB,
    MORTAL,
    NO_RETRIES,
    asked,
    cancel,
    echo,
    fail,
    hold,
    names_all,
    on_both_stores,
    own_hub,
    pages,
    pluck,
    retries,
    stubborn,
)

ONE_TRY = {"retry_policy": NO_RETRIES}
QUICK_RETRIES = {"retry_policy": retries(5)}


def many_steps(attempt, numbers, result=None):
    """Sends the steps without waiting between them, and returns the hub's entries."""
    entries = [attempt.enter(f"step:n#{n}", step_ended={"name": "n", "result": result or n}) for n in numbers]
    return [entry.ended() for entry in entries]


def test_each_kind_of_entry_is_listed_and_is_replayed_to_the_next_attempt(lead, worker, join):
    join("other", {"echo": echo})
    first = begin(lead, worker, **QUICK_RETRIES)
    first.step("model", {"z": 1, "a": [2.5, "财经"]})
    first.sleep(1).ended()
    question = first.ask("refund")
    lead.respond(asked(lead), "approve", amount=5)
    question.ended()
    lead.send_to_call("k", "hello")
    first.receive().ended()
    first.nest("echo", {"n": 1}).ended()

    second = crash(first)
    assert (first.frame["has_journal"], second.frame["has_journal"]) == (False, True)
    journal = lead.journal("k")
    assert pluck(journal, "kind") == ["step", "sleep", "ask", "receive", "call"]
    assert pluck(journal, "name") == ["model", "", "refund", "", "echo"]
    assert {(entry["state"], entry["attempt"], entry["replayed"]) for entry in journal} == {("succeeded", 1, True)}
    assert all(entry["started_at"] and entry["finished_at"] for entry in journal)
    assert pluck(journal, "order") == sorted(set(pluck(journal, "order")))
    step, _, ask, receive, call = journal
    assert list(step["result"].items()) == [("z", 1), ("a", [2.5, "财经"])]
    assert ask["request"]["response_payload"] == {"amount": 5}
    assert (receive["result"], call["result"], call["call"]["agent_id"]) == ("hello", {"n": 1}, "other")

    finish(lead, second)
    assert summary(lead, "k", "id", "result") == [(entry["id"], entry["result"]) for entry in journal]


def test_order_tells_when_entries_ended_and_the_list_when_they_were_first_stored(lead, worker):
    attempt = begin(lead, worker)
    waiting = attempt.receive()
    waiting.only_waits()
    step = attempt.step("quick")
    lead.send_to_call("k", 1)
    assert waiting.ended()["order"] > step["order"]
    assert summary(lead, "k", "kind", "order") == [("receive", waiting.ended()["order"]), ("step", step["order"])]


def test_a_step_that_is_sent_again_keeps_its_first_result(lead, worker):
    attempt = begin(lead, worker)
    stored = attempt.step("model", "first")
    assert attempt.step("model", "second")["order"] == stored["order"]
    assert summary(lead, "k", "name", "result") == [("model", "first")]


def test_a_step_that_was_under_way_shows_as_running_and_is_not_replayed(lead, worker):
    first = begin(lead, worker, **QUICK_RETRIES)
    worker.send(entries=[{"attempt_id": first.id, "entry_id": "step:model#0", "step_began": "model"}])
    wait_for(lambda: lead.journal("k"))
    second = crash(first)
    assert summary(lead, "k", "name", "state", "attempt", "replayed") == [("model", "running", 1, False)]
    second.step("model", 7)
    assert summary(lead, "k", "state", "attempt", "result") == [("succeeded", 2, 7)]


def test_a_failed_step_is_tried_afresh_unless_it_was_kept(lead, worker):
    first = begin(lead, worker, **QUICK_RETRIES)
    first.step("handled", error="no seats")
    first.enter("step:handled#0", keep=True).ended()
    first.step("last", error="no network")
    second = crash(first)
    assert summary(lead, "k", "name", "kept", "replayed") == [("handled", True, True), ("last", False, False)]
    assert lead.journal("k")[0]["error"]["message"] == "no seats"
    second.step("last", "better")
    assert summary(lead, "k", "state", "attempt") == [("failed", 1), ("succeeded", 2)]


def test_a_failed_nested_call_is_tried_afresh_unless_it_was_kept_or_has_the_users_key(lead, worker, join):
    other = join("other", {"kept": fail, "keyed": fail, "last": fail})

    def call_each(attempt):
        kept = attempt.nest("kept", reach=ONE_TRY)
        assert kept.ended()["error"]["code"] == "HANDLER_FAILED"
        attempt.enter(kept.id, keep=True).ended()
        attempt.nest("keyed", idempotency_key="order-7", reach=ONE_TRY).ended()
        attempt.nest("last", reach=ONE_TRY).ended()

    first = begin(lead, worker, **QUICK_RETRIES)
    call_each(first)
    second = crash(first)
    assert replayed(lead, "k") == ["kept", "keyed"]
    call_each(second)
    assert [attempt.skill for attempt in other.attempts] == ["kept", "keyed", "last", "last"]


def test_an_unknown_outcome_is_always_replayed(lead, worker, join):
    payer = join("payer", {"pay": Skill(hold, delivery="at_most_once")})
    first = begin(lead, worker, **QUICK_RETRIES)
    payment = first.nest("pay")
    payer.started()
    payer.leave()
    assert payment.ended()["error"]["code"] == "OUTCOME_UNKNOWN"
    spare = join("spare", {"pay": Skill(echo, delivery="at_most_once")})
    second = crash(first)
    assert replayed(lead, "k") == ["pay"]
    assert second.nest("pay").ended()["error"]["code"] == "OUTCOME_UNKNOWN"
    assert spare.attempts == []


def test_a_nested_call_that_is_sent_as_an_ordinary_call_is_an_entry_too(lead, worker, join):
    other = join("other", {"ticket": lambda attempt: attempt.id})
    first = begin(lead, worker, **QUICK_RETRIES)
    ticket = first.call("ticket")
    assert summary(lead, "k", "kind", "name", "result") == [("call", "ticket", ticket)]
    assert (crash(first).call("ticket"), len(other.attempts)) == (ticket, 1)


def write_too_late(lead, attempt):
    """Has an attempt that the hub has given up on try every kind of entry. Returns once the hub has read them all."""
    assert attempt.cancelled.wait(30)
    late = [
        attempt.enter("step:late#0", step_ended={"name": "late", "result": 1}),
        attempt.sleep(1),
        attempt.ask("late"),
        attempt.receive(timeout_ms=0),
        attempt.nest("echo", "late"),
    ]
    # The hub reads a stream in order, so this call's result comes after those requests.
    lead.call("echo", "barrier", to=attempt.agent.id)
    assert [entry.last for entry in late if entry.last and not entry.last.get("refusal")] == []
    assert [each.payload for each in attempt.agent.ran("echo")] == ["barrier"]
    assert lead.pending() == []


@pytest.mark.parametrize("ending", ["CANCELLED", "TIMED_OUT"])
def test_an_attempt_whose_call_has_ended_writes_nothing(lead, join, ending):
    agent = join("w", {"loop": stubborn, "echo": echo})
    attempt = begin(lead, agent, max_duration_ms=1000 if ending == "TIMED_OUT" else HOUR_MS)
    attempt.step("early")
    if ending == "CANCELLED":
        cancel(lead, "k")
    assert error_of(lead, "k") == ending
    write_too_late(lead, attempt)
    assert summary(lead, "k", "name") == [("early",)]


def test_a_replaced_attempt_writes_nothing_and_takes_no_message(lead, join):
    slow = join("slow", {"loop": Skill(stubborn, delivery="idempotent"), "echo": echo})
    replaced = begin(lead, slow, timeout_ms=700, **QUICK_RETRIES)
    lead.send_to_call("k", "for the present attempt")
    spare = join("spare", {"loop": Skill(lambda attempt: attempt.hold(report_every=0.05), delivery="idempotent")})
    present = spare.started()
    write_too_late(lead, replaced)
    assert lead.journal("k") == []
    assert present.receive().ended()["result"] == "for the present attempt"


def test_a_nested_call_outlives_the_attempt_that_made_it(lead, join):
    other = join("other", {"hold": hold, "echo": echo}, concurrency=1)
    blocker = begin(lead, other, "blocker", "hold")
    doomed = join("doomed", {"loop": hold}, hello=MORTAL)
    begin(lead, doomed, **QUICK_RETRIES).nest("echo", "queued")
    wait_for(lambda: lead.journal("k"))
    doomed.kill()

    second = join("heir", {"loop": hold}).started()
    blocker.release()
    assert other.started(skill="echo").payload == "queued"
    assert second.nest("echo", "queued").ended()["result"] == "queued"
    assert len(other.ran("echo")) == 1


def test_a_nested_call_that_is_abandoned_before_it_starts_never_runs(lead, worker, join):
    other = join("other", {"hold": hold, "echo": echo}, concurrency=1)
    blocker = begin(lead, other, "blocker", "hold")
    attempt = begin(lead, worker)
    queued = attempt.nest("echo", "abandoned")
    wait_for(lambda: lead.journal("k"))
    attempt.enter(queued.id, abandon=True).ended()
    wait_for(lambda: summary(lead, "k", "state"), lambda states: states == [("cancelled",)])
    blocker.release()
    lead.call("echo", "later")
    assert [each.payload for each in other.ran("echo")] == ["later"]


@on_both_stores()
def test_steps_are_on_disk_when_they_are_answered_and_open_entries_go_on_after_a_crash(hub, lead, worker):
    attempt = begin(lead, worker)
    waiting = attempt.receive()
    waiting.only_waits()
    stored = many_steps(attempt, range(50))
    hub.restart()
    assert [entry["result"] for entry in lead.journal("k") if entry["kind"] == "step"] == list(range(50))
    assert attempt.step("later")["order"] > max(pluck(stored, "order"))
    lead.send_to_call("k", "hello")
    assert waiting.ended()["result"] == "hello"
    assert finish(lead, attempt)["attempts"] == 1


def test_a_journal_is_paged_and_a_page_of_large_results_is_shorter(lead, worker):
    many_steps(begin(lead, worker), range(1100))
    found = pages(lead, "/v1/calls/k/journal", "entries")
    assert [len(page) for page in found] == [1000, 100]
    assert [entry["result"] for page in found for entry in page] == list(range(1100))
    assert [len(page) for page in pages(lead, "/v1/calls/k/journal", "entries", page_size=500)] == [500, 500, 100]

    many_steps(begin(lead, worker, "large"), range(5), "x" * 4 * MIB)
    sizes = [len(page) for page in pages(lead, "/v1/calls/large/journal", "entries")]
    assert (sum(sizes), len(sizes) > 1) == (5, True), sizes


def test_a_journal_is_read_only_in_its_team_and_by_a_good_request(hub, lead, worker):
    begin(lead, worker).step("model")
    refused("NOT_FOUND", lead.journal, "unknown")
    refused("NOT_FOUND", hub.client(team="another").journal, "k")
    for query in [{"page_token": "nonsense"}, {"page_size": -1}]:
        names_all(refused("INVALID_ARGUMENT", lead.get, "/v1/calls/k/journal", **query).message, *query)


@on_sqlite
def test_a_bad_entry_is_refused_with_its_cause_and_the_attempt_goes_on(lead, worker):
    attempt = begin(lead, worker)
    for entry, word in [
        (attempt.enter("step:long#0", step_ended={"name": "n" * 257, "result": 1}), "name"),
        (attempt.enter(f"step:{'n' * 4096}#0", step_ended={"name": "n", "result": 1}), "id"),
        (attempt.sleep(-1), "sleep"),
        (attempt.sleep(11 * 365 * 24 * HOUR_MS, 1), "sleep"),
        (attempt.receive(timeout_ms=-1), "timeout_ms"),
    ]:
        with pytest.raises(HubError, match=f"(INVALID_ARGUMENT|LIMIT_EXCEEDED).*{word}"):
            entry.ended()
    orphan = attempt.enter("call:orphan#0", call={"intent": "loop"})
    names_all(refused("PERMISSION_DENIED", orphan.ended).message, "parent")
    attempt.step("n" * 256)
    assert summary(lead, "k", "name") == [("n" * 256,)]


@own_hub(max_payload_bytes=2000, max_json_depth=10)
def test_a_result_that_the_hub_cannot_take_is_a_failure_that_names_the_step(lead, worker):
    deep = []
    for _ in range(12):
        deep = [deep]
    attempt = begin(lead, worker)
    large = attempt.step("summarise", "x" * 3000)["error"]
    nested = attempt.step("parse", deep)["error"]
    assert large["code"] == "LIMIT_EXCEEDED"
    assert nested["code"] in {"LIMIT_EXCEEDED", "INVALID_RESULT"}
    names_all(large["message"], "summarise")
    names_all(nested["message"], "parse")
    assert summary(lead, "k", "state") == [("failed",)] * 2


@pytest.mark.slow
def test_a_journal_holds_100_000_entries(lead, worker):
    first = begin(lead, worker, **QUICK_RETRIES)
    for start in range(0, 100_000, 1000):
        many_steps(first, range(start, start + 1000))
    assert "100000" in refused("LIMIT_EXCEEDED", first.step, "one more").message.replace(",", "")
    first.fail()
    refused("LIMIT_EXCEEDED", after(first).step, "one more")
    assert pluck(lead.journal("k"), "result") == list(range(100_000))


@pytest.mark.slow
@on_sqlite
def test_a_journal_holds_one_gibibyte(lead, worker):
    attempt = begin(lead, worker)
    result = "x" * 15 * MIB
    for number in range(1024 // 15):
        assert attempt.step(f"part {number}", result)["state"] == "succeeded"
        attempt.entries.clear()
    last = attempt.enter("step:last#0", step_ended={"name": "last", "result": result})
    answer = wait_for(lambda: last.last)
    assert (answer.get("refusal") or answer["ended"]["error"])["code"] == "LIMIT_EXCEEDED"
