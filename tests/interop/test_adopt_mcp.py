"""`reach adopt mcp`, with a server that it runs itself."""

import sys
from pathlib import Path

import pytest
from identity.tokens import SECRET, bearer, token

from harness import Embedded, Reach, background, refused, wait_for
from system.support import NO_RETRIES, asked, cancel, names_all, node, pluck

HERE = Path(__file__).parent
FICKLE = ["--", sys.executable, HERE / "fickle_server.py"]


def skills(lead, agent_id="mcp-fickle"):
    return {skill["name"]: skill for skill in lead.get(f"/v1/agents/{agent_id}")["skills"]}


def test_the_reference_servers_are_called_from_one_graph(lead, adopt):
    adopt("mcp", "--", sys.executable, "-m", "mcp_server_time")
    adopt("mcp", "--as", "everything", "--", HERE / "node_modules/.bin/mcp-server-everything")
    run = lead.run(
        [
            node("now", intent="get_current_time", payload={"timezone": "Asia/Tokyo"}),
            node("say", "now", intent="echo", data_mapping={"message": "now.timezone"}),
            node("sky", intent="get-structured-content", payload={"location": "Chicago"}),
        ]
    )
    assert run["nodes"]["say"]["output"] == {"text": "Echo: Asia/Tokyo"}, run
    assert "temperature" in run["nodes"]["sky"]["output"]
    assert skills(lead, "mcp-time")["get_current_time"]["delivery"] == "idempotent"
    assert "timezone" in refused("INVALID_PAYLOAD", lead.call, "get_current_time", {}).message


def test_noise_and_tools_that_a_card_cannot_hold_cost_no_other_tool_and_are_shown(lead, adopt):
    adopted = adopt("mcp", *FICKLE, env={"REACH_ADOPT_TOKEN": "secret"})
    found = {name: skill["delivery"] for name, skill in skills(lead).items()}
    assert (len(found), found["echo"], found["look"]) == (11, "at_most_once", "idempotent")
    assert lead.call("echo", {"id": 9007199254740993})["result"] == {"id": 9007199254740993}
    assert lead.call("echo", {"id": 2**64 + 1})["result"] == {"id": 2**64 + 1}
    assert lead.call("env")["result"] == {"text": "unset"}
    assert '{"why": "no"}' in refused("HANDLER_FAILED", lead.call, "fail", {"why": "no"}).message
    assert lead.call("bad_type", {"n": 1})["result"] == {"n": 1}
    assert skills(lead)["bad_type"]["input_schema"]["properties"] == {"n": {"description": "A count."}}
    names_all(adopted.stderr, "`huge` is left out", "chatter", "loading...")
    assert "\x1b" not in adopted.stderr
    assert lead.call("look")["result"] == {}


@pytest.mark.slow
def test_a_server_that_refuses_one_listing_keeps_its_state(lead, adopt):
    adopted = adopt("mcp", *FICKLE)
    lead.call("sulk")
    wait_for(lambda: "sorry" in skills(lead))
    assert "slow down" in adopted.stderr


def test_with_a_token_for_a_prefix_the_agent_is_still_named_after_its_server(own, tmp_path):
    hub = own(Embedded(auth_secret=SECRET))
    adopted = own(Reach(tmp_path, hub.url)).start(
        "adopt", "mcp", "--token", token("mcp-", "agent", "--prefix"), *FICKLE
    )
    operator = own(bearer(hub, "lead", "operator"))
    assert pluck(wait_for(lambda: operator.get("/v1/agents")["agents"]), "agent_id") == ["mcp-fickle"]
    adopted.terminate()


def test_a_server_that_dies_loses_its_open_calls_and_is_started_again(lead, adopt):
    adopt("mcp", *FICKLE)
    names_all(refused("OUTCOME_UNKNOWN", lead.call, "die").message, "exit status: 1", "out of memory")
    assert lead.call("echo", {"n": 1})["result"] == {"n": 1}


def test_progress_and_cancels_are_passed_on_and_a_hung_call_holds_up_no_other(lead, adopt, tmp_path):
    adopt("mcp", *FICKLE)
    with lead.events("/v1/calls", {"intent": "hang", "idempotency_key": "k"}) as events:
        report = next(event["progress"] for event in events if event.get("progress"))
    assert report == {"note": "a quarter", "data": {"progress": 1, "total": 4}}
    assert lead.call("echo")["result"] == {}
    cancel(lead, "k")
    wait_for((tmp_path / "cancelled").exists)


@pytest.mark.slow
def test_a_server_that_freezes_is_replaced(lead, adopt):
    adopted = adopt("mcp", *FICKLE)
    refused("TIMED_OUT", lead.call, "freeze", timeout_ms=500, retry_policy=NO_RETRIES)
    wait_for(lambda: "gave no answer" in adopted.stderr, timeout=60)
    assert lead.call("echo")["result"] == {}


def test_skills_follow_the_list_while_calls_go_on(lead, adopt):
    adopt("mcp", *FICKLE)
    with lead.events("/v1/calls", {"intent": "hang", "idempotency_key": "k"}) as events:
        next(event for event in events if event.get("progress"))
    lead.call("grow")
    assert "fail" not in wait_for(lambda: skills(lead), lambda found: "new" in found)
    assert lead.call("new")["attempts"] == 1
    assert (lead.get("/v1/calls/k")["state"], cancel(lead, "k")["attempts"]) == ("running", 1)


def test_a_prefix_names_the_skills_and_an_approver_gates_those_that_may_change_something(lead, adopt):
    adopt("mcp", "--prefix", "f_", "--requires-approval", "lead", *FICKLE)
    assert lead.call("f_look")["result"] == {}
    call = background(lead.call, "f_echo", {"n": 1})
    lead.respond(asked(lead), "approve")
    assert call.result()["result"] == {"n": 1}


def test_a_server_that_cannot_start_says_why(reach):
    assert "cannot start `no-such-server`" in reach("adopt", "mcp", "--", "no-such-server", code=1).stderr
    names_all(reach("adopt", "mcp", "--", "sh", "-c", "echo no key >&2; exit 3", code=1).stderr, "status: 3", "no key")
    assert "after `--`" in reach("adopt", "mcp", "some-server", code=2).stderr
    for flag, value in [("--requires-approval", "a b"), ("--prefix", " x")]:
        assert flag in reach("adopt", "mcp", flag, value, *FICKLE, code=2).stderr
