"""What a hook's value means, and what an approval may hold."""

import asyncio
from dataclasses import dataclass

import pytest

from agent_reach import Decline, InvalidPayloadError, Reject, RejectedError, _hooks, skill
from agent_reach.models import Request, RequestStatus
from harness import background, wait_for

AMOUNT = {"amount": {"type": "integer", "maximum": 200}}


@dataclass
class Check:
    passed: bool

    def __bool__(self):
        return self.passed


def numpy_bool(value):
    """What a comparison gives in NumPy, which the tests do not install."""
    return type("bool", (), {"__module__": "numpy", "__bool__": lambda self: value})()


def ask(client, kind, **options):
    return client.wait_for_response(client.create_request(kind, "worker", **options).req_id, timeout_ms=30_000)


def test_only_a_plain_yes_approves(agent, client):
    node = agent()
    for number, value in enumerate([None, True, {}, numpy_bool(True), Check(True)]):
        node.on_request(f"yes{number}", lambda request, value=value: value)
        assert ask(client, f"yes{number}").status == "approved", value

    noes = [
        (False, "returned False"),
        (numpy_bool(False), "returned False"),
        ({"approved": False}, "did not approve"),
        ({"approve": False, "reason": "too dear"}, "too dear"),
        (Request(status=RequestStatus.REJECTED, reason="passed on"), "passed on"),
        (Request(status=RequestStatus.EXPIRED), "did not approve"),
        (Reject("too late"), "too late"),
        (Reject, "Reject"),
        (ValueError("bad plan"), "bad plan"),
        (Check(False), "passed=False"),
        ("no", "'no', of type str"),
        (0, "0, of type int"),
        (1, "1, of type int"),
        ((False, "why"), "of type tuple"),
        ([], "of type list"),
        ((each for each in [False]), "of type generator"),
    ]
    for number, (value, cause) in enumerate(noes):
        node.on_request(f"no{number}", lambda request, value=value: value)
        answer = ask(client, f"no{number}")
        assert answer.status == "rejected", value
        assert cause in answer.reason


def test_a_hook_that_forgets_to_await_rejects(agent, client):
    async def hook(request):
        return asyncio.sleep(0, False)

    agent().on_request("review", hook)
    answer = ask(client, "review")
    assert answer.status == "rejected"
    assert "without awaiting" in answer.reason


def test_a_shutdown_hook_that_returns_false_keeps_the_agent(agent, client):
    agent().on_request("shutdown", lambda request: False)
    assert ask(client, "shutdown").status == "rejected"
    assert client.list_teammates()[0].status == "idle"


@pytest.mark.parametrize("no", [False, Decline("busy")])
def test_an_offer_hook_that_returns_a_no_declines_quietly(agent, client, caplog, no):
    def work(): ...

    agent(work, agent_id="unwilling").on_offer(lambda offer: no)
    agent(work, agent_id="willing").on_offer(lambda offer: 0)
    [answer] = client.stream("work", strategy="pool")
    assert answer.agent_id == "willing"
    assert "failed" not in caplog.text


def test_an_approval_must_fit_the_answer_schema(agent, client):
    node = agent()
    request = asyncio.run(node.create_request("refund", "lead", answer_schema=AMOUNT))
    assert "amount" in str(request.answer_schema)
    for payload in [{"amount": 250}, {"amuont": 120}]:
        with pytest.raises(InvalidPayloadError):
            client.respond(request.req_id, "approve", payload)
    assert client.respond(request.req_id, "approve", {"amount": 120, "reason": "half"}).status == "approved"


def test_a_hooks_approval_that_is_refused_is_logged_with_the_cause(agent, client, caplog):
    agent().on_request("refund", lambda request: {"amount": 250})
    request = client.create_request("refund", "worker", answer_schema=AMOUNT)
    [record] = wait_for(lambda: [record for record in caplog.records if "stays pending" in record.message])
    assert (record.levelname, request.req_id in record.message, "amount" in record.message) == ("WARNING", True, True)
    assert client.get_request(request.req_id).status == "pending"


def test_a_gated_call_is_edited_by_its_approval_and_told_of_a_suggestion(agent, client):
    @skill(requires_approval="lead")
    def refund(amount: int) -> int:
        return amount

    agent(refund)
    call = background(client.call, "refund", {"amount": 250})
    [request] = wait_for(client.get_pending)
    assert request.edits == "payload"
    client.respond(request.req_id, "approve", {"amount": 120})
    assert call.result(30) == 120

    call = background(client.call, "refund", {"amount": 250})
    [request] = wait_for(client.get_pending)
    client.respond(request.req_id, "reject", {"reason": "too much", "suggestion": "try 120"})
    with pytest.raises(RejectedError) as caught:
        call.result(30)
    assert caught.value.details["suggestion"] == "try 120"


def test_an_agents_plan_names_its_process(agent):
    assert asyncio.run(agent().submit_plan("Split it.")).asker_epoch > 0


def test_an_agent_remembers_only_its_latest_answers(agent, client, monkeypatch):
    monkeypatch.setattr(_hooks, "_REMEMBERED_REQUESTS", 2)
    node = agent()
    node.on_request("review", lambda request: None)
    asked = [ask(client, "review").req_id for _ in range(5)]
    wait_for(lambda: node._lifecycle._responder._claimed_ids == set(asked[-2:]))
