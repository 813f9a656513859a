"""The audit log has one line for each thing that somebody did, however often and by whichever way it was asked for."""

import json

import httpx
import pytest
from identity.tokens import SECRET, bearer, new_token

from harness import Cluster, Embedded, Process, RawAgent, Reach, Skill, stays, wait_for
from harness.postgres import psql
from system.support import BASICS, approval, asked, at_once, cancel, echo, node, outcome

SETTINGS = {"auth_secret": SECRET, "log_format": "json", "log": "warn"}


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def hub(request):
    with Embedded(**SETTINGS) if request.param == "sqlite" else Cluster(replicas=2, **SETTINGS) as shared:
        yield shared


@pytest.fixture
def olga(hub, team):
    return bearer(hub, "olga", "operator", team=team)


@pytest.fixture
def ana(hub, team):
    return bearer(hub, "ana", "agent", team=team)


@pytest.fixture
def worker(hub, team, own):
    skills = BASICS | {"pay": Skill(echo, requires_approval="olga")}
    return own(RawAgent(bearer(hub, "worker", "agent", team=team), "worker", skills))


def audit_log(hub, team):
    lines = [json.loads(line) for line in hub.log.splitlines() if line.startswith("{") and line.endswith("}")]
    lines = [line for line in lines if line["target"] == "audit" and line["team"] == team]
    assert {line["level"] for line in lines} <= {"INFO"}
    return sorted((line["action"], line["by"], line["subject"]) for line in lines)


def has_logged_just(hub, team, expected):
    wait_for(lambda: audit_log(hub, team), lambda logged: len(logged) >= len(expected))
    assert audit_log(hub, team) == sorted(expected)


def resent(function, *args, **kwargs):
    """Sends a request three times at once, and then once more."""
    at_once(lambda _: function(*args, **kwargs), range(3))
    outcome(function, *args, **kwargs)


def test_each_action_is_logged_once_with_who_did_it(hub, team, olga, ana, worker):
    expected = []

    def does(client, action, subject, verb, path, **body):
        resent(getattr(client, verb), path, **body)
        expected.append((action, client.name, subject))
        has_logged_just(hub, team, expected)

    forging = 'k\n{"target":"audit"}'
    ana.start_call("hold", key=forging)
    worker.started()
    resent(cancel, olga, forging)
    expected.append(("cancel_call", "olga", forging))

    # The call and the request that end with the run are no actions of their own.
    olga.get("/v1/inbox")
    run_id = ana.submit([node("a", intent="hold"), approval("b", to="olga")])
    worker.started(2), asked(olga)
    does(ana, "cancel_run", run_id, "post", f"/v1/runs/{run_id}/cancel")
    # The retried run waits again, so a resend finds it running.
    does(olga, "retry_run", run_id, "post", f"/v1/runs/{run_id}/retry")

    for decision in ["approve", "reject"]:
        req_id = ana.ask("review", "olga", "a private payload")["req_id"]
        does(olga, decision, req_id, "post", f"/v1/requests/{req_id}/respond", decision=decision)
    req_id = ana.ask("review", "olga")["req_id"]
    does(ana, "cancel_request", req_id, "post", f"/v1/requests/{req_id}/cancel")

    for payload in [1, 2]:
        does(olga, "save_graph", "g", "post", "/v1/graphs", graph_name="g", nodes=[node("a", payload=payload)])
    for verb in ["pause", "resume", "pause"]:
        does(olga, f"{verb}_graph", "g", "post", f"/v1/graphs/g/{verb}")
    does(olga, "remove_graph", "g", "delete", "/v1/graphs/g")
    does(olga, "remove_agent", "worker", "delete", "/v1/agents/worker")
    lost = new_token("bob", "agent", team=team)
    does(olga, "revoke_token", "bob", "post", "/v1/tokens/revoke", token=lost)
    does(olga, "revoke_name", "eve", "post", "/v1/tokens/revoke", name="eve", idempotency_key="once")

    for secret in [SECRET, "a private payload", *(token.split(".")[2] for token in [lost, olga.token, ana.token])]:
        assert secret not in hub.log


def test_an_answer_through_a_tool_or_mcp_is_logged_and_what_changes_nothing_is_not(hub, team, olga, ana, worker):
    olga.get("/v1/inbox")
    finished = ana.run([node("a")])["run_id"]
    ana.call("echo", key="done")
    expiring = ana.ask("review", "olga", expires_in_ms=1)["req_id"]
    assert ana.get(f"/v1/requests/{expiring}", wait_ms=25_000)["status"] == "expired"
    by_tool = ana.ask("review", "olga")["req_id"]
    outcome(cancel, olga, "done")
    outcome(olga.post, f"/v1/runs/{finished}/cancel")
    outcome(olga.delete, "/v1/agents/nobody")
    outcome(ana.delete, "/v1/agents/worker")
    outcome(ana.respond, {"req_id": by_tool}, "approve")

    resent(olga.post, "/v1/tools/respond_to_request", req_id=by_tool, decision="reject", reason="no")
    ana.start_call("pay", 5, key="gated")
    gate = asked(olga)["req_id"]
    use = {"name": "respond_to_request", "arguments": {"req_id": gate, "decision": "approve"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": use}
    resent(olga.http.post, "/mcp", json=message, headers={"accept": "application/json, text/event-stream"})
    assert ana.call_ended("gated")["state"] == "succeeded"
    has_logged_just(hub, team, [("reject", "olga", by_tool), ("approve", "olga", gate)])


def test_the_cancel_of_a_call_inside_a_called_graph_is_logged_for_that_call_alone(hub, team, olga, ana, worker):
    olga.post("/v1/graphs", graph_name="sub", nodes=[node("a", intent="hold")])
    ana.start_call("sub", key="outer")
    inner = worker.started().key
    cancel(olga, inner)
    assert ana.call_ended("outer")["error"]["code"] == "CANCELLED"
    # A later line has been written, and so one for the outer call would have been.
    ana.start_call("hold", key="marker")
    cancel(ana, "marker")
    expected = [("save_graph", "olga", "sub"), ("cancel_call", "olga", inner), ("cancel_call", "ana", "marker")]
    has_logged_just(hub, team, expected)


def test_whoever_revokes_with_the_signing_key_is_not_taken_for_the_lead(hub, team, own, tmp_path):
    reach = own(Reach(tmp_path, hub.url, team))
    reach("token", "revoke", "--name", "bob", env={"REACH_AUTH_SECRET": SECRET})
    reach("token", "revoke", "--name", "eve", "--as", "olga", env={"REACH_AUTH_SECRET": SECRET})
    has_logged_just(hub, team, [("revoke_name", "signing-key", "bob"), ("revoke_name", "olga", "eve")])


@pytest.mark.slow
def test_an_action_is_logged_although_its_caller_has_hung_up(own, team):
    hub = own(Cluster(**SETTINGS))
    olga = bearer(hub, "olga", "operator", team=team)

    def sessions(condition, column="pid"):
        query = f"SELECT {column} FROM pg_stat_activity WHERE datname = current_database() AND {condition}"
        return psql(query, hub.database_url)

    # The revocation waits for this lock until its caller has gone.
    own(
        Process(
            "psql", hub.database_url, "-c", "BEGIN; SELECT * FROM revocations_version FOR UPDATE; SELECT pg_sleep(200)"
        )
    )
    wait_for(lambda: sessions("wait_event = 'PgSleep'"))
    with pytest.raises(httpx.ReadTimeout):
        olga.http.post("/v1/tokens/revoke", json={"name": "bob"}, timeout=1)
    wait_for(lambda: sessions("wait_event_type = 'Lock'"))
    stays(lambda: audit_log(hub, team), [])

    sessions("wait_event = 'PgSleep'", "pg_terminate_backend(pid)")
    has_logged_just(hub, team, [("revoke_name", "olga", "bob")])
