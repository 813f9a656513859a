"""Request hooks, the shutdown handshake and SIGTERM."""

import signal

from harness import refused, stays, wait_for
from system.support import get_request, pluck


def answered(lead, request):
    request = get_request(lead, request, wait_ms=25_000)
    return request["status"], request["response_payload"]


def drains_and_leaves(agent, call):
    """Checks what a shutdown and SIGTERM have in common, from the moment that either is asked for."""
    lead = agent.lead
    wait_for(lambda: lead.status(agent.id), lambda status: status == "draining")
    refused("AGENT_UNREACHABLE", agent.call, "echo", queue_timeout_ms=200)
    assert agent.events("cleanup") == []
    agent.finishes_once("work", call)
    assert agent.process.wait() == 0
    assert pluck(agent.events()[-2:], "event") == ["end", "cleanup"]
    assert lead.status(agent.id) == "shutdown"


def test_a_hook_answers_its_own_type_of_request_and_no_other(agent, lead):
    unhooked = lead.ask("deploy", agent.id)
    assert answered(lead, lead.ask("review", agent.id))[0] == "approved"
    rejected = lead.ask("review", agent.id, {"reject": "no \0 tests"})
    assert answered(lead, rejected) == ("rejected", {"reason": "no \0 tests"})
    assert get_request(lead, unhooked)["status"] == "pending"


def test_a_busy_agent_rejects_a_shutdown_and_later_drains_cleans_up_and_approves(agent, lead):
    (agent.folder / "busy").touch()
    rejection = {"reason": "files half written", "files": 2}
    assert answered(lead, lead.ask("shutdown", agent.id)) == ("rejected", rejection)

    call = agent.hold("work")
    (agent.folder / "busy").unlink()
    request = lead.ask("shutdown", agent.id)
    stays(lambda: get_request(lead, request)["status"], "pending", seconds=0.2)
    drains_and_leaves(agent, call)
    assert answered(lead, request)[0] == "approved"
    assert pluck(lead.inbox(), "type") == ["shutdown_response", "message", "shutdown_response"]


def test_a_shutdown_that_is_withdrawn_while_its_hook_decides_stops_nothing(agent, lead):
    (agent.folder / "undecided").touch()
    request = lead.ask("shutdown", agent.id)
    wait_for(lambda: agent.events("deciding"))
    lead.post(f"/v1/requests/{request['req_id']}/cancel")
    (agent.folder / "undecided").unlink()
    stays(lambda: lead.status(agent.id), "idle", seconds=1)


def test_sigterm_cannot_be_refused_and_still_drains(agent, lead):
    (agent.folder / "busy").touch()
    call = agent.hold("work")
    agent.process.signal(signal.SIGTERM)
    drains_and_leaves(agent, call)
    assert pluck(lead.inbox(), "content") == ["bye"]


def test_a_shutdown_goes_on_through_a_reconnection(wired, wire, lead):
    call, request = wired.hold("work"), lead.ask("shutdown", wired.id)
    wait_for(lambda: lead.status(wired.id), lambda status: status == "draining")
    connections = wire.accepted
    wire.cut()
    wait_for(lambda: wire.accepted > connections)
    drains_and_leaves(wired, call)
    assert answered(lead, request)[0] == "approved"


def test_a_handler_that_never_returns_holds_up_the_exit_only_for_the_drain_timeout(start):
    agent = start(drain_timeout_ms=300).connected()
    agent.hold("work", stubborn=True)
    assert agent.process.terminate() == 0
    assert len(agent.events("cleanup")) == 1
