"""A request that a handler makes with `ask` belongs to its call."""

from harness import refused, wait_for
from system.durable.support import after, begin, crash, finish, suspend
from system.support import asked, get_call, get_request, hold, pluck, retries


def test_an_ask_is_from_the_skill_and_in_the_trace_and_checks_its_answer(lead, worker):
    attempt = begin(lead, worker)
    entry = attempt.ask("refund", payload={"order": 7}, answer_schema={"amount": {"type": "number"}})
    request = asked(lead)
    assert (request["from"], request["type"], request["payload"]) == ("call:loop", "refund", {"order": 7})
    wait_for(lambda: pluck(lead.journal("k"), "req_id"), lambda ids: ids == [request["req_id"]])
    [root] = lead.get(f"/v1/traces/{get_call(lead, 'k')['trace_id']}")["spans"]
    assert [(span["kind"], span["id"]) for span in root["children"]] == [("request", request["req_id"])]

    refused("INVALID_PAYLOAD", lead.respond, request, "approve", amount="all")
    lead.respond(request, "approve", amount=5)
    answer = entry.ended()["request"]
    assert (answer["status"], answer["response_payload"], answer["decided_by"]) == ("approved", {"amount": 5}, "lead")
    assert worker.client.inbox() == []


def test_a_rejection_and_an_expiry_are_values_and_wake_a_suspended_call(lead, worker):
    first = begin(lead, worker)
    suspend(lead, first, first.ask("refund"))
    lead.respond(asked(lead), "reject", reason="too late")
    second = after(first)
    rejected = second.ask("refund").ended()
    second.enter(rejected["id"], keep=True).ended()
    second.suspend(second.ask("appeal", expires_in_ms=500))
    expired = after(second).ask("appeal", expires_in_ms=500).ended()
    assert [entry["state"] for entry in [rejected, expired]] == ["succeeded"] * 2
    assert (rejected["request"]["reason"], expired["request"]["status"]) == ("too late", "expired")
    assert len(lead.get("/v1/requests")["requests"]) == 2


def test_an_ask_outlives_a_failed_attempt_and_a_lost_agent_and_is_found_again(lead, worker, join):
    first = begin(lead, worker, retry_policy=retries(2))
    first.ask("refund")
    request = asked(lead)
    crash(first).ask("refund").only_waits()
    worker.leave()
    entry = join("heir", {"loop": hold}).started().ask("refund")
    entry.only_waits()
    lead.respond(request, "approve")
    assert entry.ended()["request"]["req_id"] == request["req_id"]
    assert len(lead.get("/v1/requests")["requests"]) == 1


def test_the_end_of_a_call_withdraws_its_ask_even_with_a_result(lead, worker):
    for key in ["succeeds", "fails"]:
        attempt = begin(lead, worker, key)
        attempt.ask("refund")
        request = asked(lead)
        if key == "succeeds":
            finish(lead, attempt)
        else:
            attempt.fail(permanent=True)
        assert get_request(lead, request, wait_ms=25_000)["status"] == "cancelled"


def test_an_ask_that_cannot_be_made_gives_the_handler_the_cause(lead, worker):
    attempt = begin(lead, worker)
    for entry, code in [
        (attempt.ask("refund", to="nobody"), "NOT_FOUND"),
        (attempt.ask("no spaces allowed"), "INVALID_ARGUMENT"),
    ]:
        answer = wait_for(lambda entry=entry: entry.last)
        assert (answer.get("refusal") or answer["ended"]["error"])["code"] == code
    finish(lead, attempt)
