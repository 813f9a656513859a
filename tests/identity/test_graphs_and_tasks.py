"""With tokens, saved graphs and tasks give nobody more than their role allows."""

import pytest
from identity.tokens import SECRET, bearer

from harness import Embedded, RawAgent, Skill, refused
from system.saved.support import EVERY_SECOND, only_run, save, start
from system.support import asked, echo, node
from system.tasks.support import add, claim, close, finish, listed, release, task

ROLES = {"olga": "operator", "ana": "agent", "bob": "agent", "vic": "viewer"}


@pytest.fixture(scope="module")
def hub():
    with Embedded(auth_secret=SECRET) as shared:
        yield shared


def test_a_graph_lends_nobody_the_rights_of_the_operator_who_saved_it(hub, team, own):
    olga, ana, bob = (bearer(hub, name, ROLES[name], team=team) for name in ["olga", "ana", "bob"])
    worker = own(RawAgent(bearer(hub, "w", "agent", team=team), "w", {"pay": Skill(echo, requires_approval="olga")}))
    olga.inbox()
    assert save(olga, "payout", [node("a", intent="pay")])["saved_by"] == "olga"

    ana.start_call("payout", key="k")
    request, child = asked(olga), only_run(olga, "payout")
    assert child["from"] == "ana"
    refused("PERMISSION_DENIED", ana.respond, request, "approve")
    refused("PERMISSION_DENIED", bob.post, f"/v1/runs/{child['run_id']}/cancel")
    olga.respond(request, "reject")
    assert ana.call_ended("k")["error"]["details"]["cause_code"] == "REJECTED"

    run_id = start(ana, "payout")
    olga.respond(asked(olga), "approve")
    assert (ana.ended(run_id)["from"], len(worker.attempts)) == ("ana", 1)

    save(olga, "tick", [node("a", intent="pay")], schedule=EVERY_SECOND)
    request, scheduled = asked(olga), only_run(olga, "tick")
    olga.delete("/v1/graphs/tick")
    refused("PERMISSION_DENIED", ana.post, f"/v1/runs/{scheduled['run_id']}/cancel")
    olga.respond(request, "approve")
    assert (olga.ended(scheduled["run_id"])["from"], len(worker.attempts)) == ("graph:tick", 2)


def test_an_agent_works_on_a_board_a_viewer_reads_it_and_an_operator_runs_it(hub, team):
    olga, ana, vic = (bearer(hub, name, ROLES[name], team=team) for name in ["olga", "ana", "vic"])
    run_id = add(ana, task("a"))
    refused("PERMISSION_DENIED", claim, ana, **{"from": "olga"})
    claim(ana)
    assert listed(vic)["a"]["holder"] == "ana"
    refused("PERMISSION_DENIED", finish, olga, "a")
    # Being the first to use a board does not make it one's own.
    refused("PERMISSION_DENIED", close, ana)
    for verb in ["close", "cancel"]:
        refused("PERMISSION_DENIED", ana.post, f"/v1/runs/{run_id}/{verb}")
    refused("PERMISSION_DENIED", ana.post, f"/v1/runs/{run_id}/nodes", nodes=[node("b")])

    stranger = bearer(hub, "olga", "operator", team=f"other-{team}")
    assert (listed(stranger), claim(stranger)) == ({}, None)
    for action in [claim, finish, release]:
        refused("NOT_FOUND", action, stranger, "a", board=run_id)
    refused("NOT_FOUND", listed, stranger, board=run_id)
    refused("NOT_FOUND", add, stranger, task("b"), board=run_id)
    refused("NOT_FOUND", close, stranger, board=run_id)
    assert (release(olga, "a")["state"], close(olga)["open"]) == ("READY", False)
