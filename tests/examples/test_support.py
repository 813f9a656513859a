"""examples/support keeps its promise when things are killed. tests/docs runs the commands of its README."""

import re

from examples.support_agents import FOLDER, start_agent

from harness import ROOT, Embedded, wait_for


def complain(hub):
    """Returns the lead, finance, and the request that waits for finance."""
    lead, finance = hub.client(), hub.client("finance")
    finance.inbox()
    lead.start_call("support", {"conversation": "ana", "text": "Order 17 broke"}, key="case")
    [request] = wait_for(finance.pending)
    return lead, finance, request


def journal(lead):
    return [(entry["kind"], entry["state"]) for entry in lead.get("/v1/calls/case/journal")["entries"]]


def result(lead):
    return wait_for(lambda: lead.get("/v1/calls/case"), lambda call: call["state"] == "succeeded")["result"]


def test_one_refund_is_paid_through_crashes_of_the_agent_and_the_hub_and_a_deploy(start_hub, own, tmp_path):
    hub = start_hub()
    payments = start_agent(own, hub, tmp_path, "payments")
    support = start_agent(own, hub, tmp_path, "support")
    lead, finance, request = complain(hub)
    lead.start_call("support", {"conversation": "ana", "text": "Hello?"}, key="next")

    support.kill()
    hub.restart()
    support = start_agent(own, hub, tmp_path, "support")
    wait_for(lambda: lead.get("/v1/calls/case")["attempts"] >= 2)

    assert support.terminate() == 0
    # It is `waiting`, for an agent, if the drain came before the replay had reached the question.
    wait_for(lambda: lead.get("/v1/calls/case"), lambda call: call["state"] in ("suspended", "waiting"))
    support = start_agent(own, hub, tmp_path, "support")

    # The agent dies with the refund on its way, and the refund is paid while it is down.
    payments.freeze()
    finance.respond(request, "approve", amount=25)
    wait_for(lambda: journal(lead), lambda entries: ("call", "waiting") in entries)
    support.kill()
    payments.thaw()
    wait_for((tmp_path / "refunds.txt").exists)
    start_agent(own, hub, tmp_path, "support")

    assert result(lead) == "We have refunded 25 euros for order 17."
    assert (tmp_path / "refunds.txt").read_text() == "25 euros for order 17\n"
    assert lead.get("/v1/calls/case")["usage"] == {"output_tokens": 23, "usd": 0.0023}
    assert lead.call_ended("next")["state"] == "succeeded"
    # The next message had its one model call after both of the first one's.
    bill = (tmp_path / "model-calls.txt").read_text().splitlines()
    assert ["Which order" in line for line in bill] == [False, False, True]
    assert len(lead.get("/v1/requests", to="finance")["requests"]) == 1


def test_a_rejected_refund_is_not_paid(own, tmp_path):
    hub = own(Embedded())
    start_agent(own, hub, tmp_path, "support")
    lead, finance, request = complain(hub)
    finance.respond(request, "reject")
    assert result(lead) == "I am sorry, we cannot refund this order."
    assert [kind for kind, _ in journal(lead)] == ["step", "ask", "step"]


def test_the_readme_of_the_project_shows_the_examples_own_handler():
    shown = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]
    assert "ctx.step" in shown
    assert shown in (FOLDER / "support.py").read_text()
