"""Every SDK shows its state on `metrics_port`, and stops when its token is refused."""

import contextlib

import httpx
import pytest
from conformance.agent import PROGRAMS, Agent
from identity.tokens import SECRET, bearer, replace_file, token
from prometheus_client.parser import text_string_to_metric_families

from harness import Embedded, refused, reserved_address, wait_for
from system.support import NO_RETRIES


@pytest.fixture(scope="module")
def guarded():
    with Embedded(auth_secret=SECRET, token_leeway_ms=0) as hub:
        yield hub


@pytest.mark.parametrize("sdk", PROGRAMS)
def test_the_metrics_port_follows_the_agent(sdk, own, tmp_path):
    hub, address = own(Embedded()), own(reserved_address())
    lead, sections = hub.client(), {"observability": {"metrics_port": int(address.split(":")[1])}}

    def get(path):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://{address}{path}", trust_env=False)

    def metrics():
        samples = [each for family in text_string_to_metric_families(get("/metrics").text) for each in family.samples]
        return {(each.name, each.labels.get("skill"), each.labels.get("outcome")): each.value for each in samples}

    def gauges():
        return [metrics()[f"reach_agent_{name}", None, None] for name in ["connected", "slots", "slots_in_use"]]

    hub.kill()
    agent = own(Agent((sdk, "grpc"), lead, tmp_path, sections=sections, max_task_concurrency=3))
    assert wait_for(lambda: get("/readyz"), lambda answer: answer is not None).status_code == 503
    hub.start()
    agent.connected()
    held = agent.hold("held")
    assert (get("/readyz").status_code, gauges()) == (200, [1, 3, 1])
    agent.finishes_once("held", held)
    refused("HANDLER_FAILED", agent.call, "fail", {"kind": "permanent", "message": "no"}, retry_policy=NO_RETRIES)
    counts = {key[1:]: value for key, value in metrics().items() if key[0].endswith("attempt_duration_seconds_count")}
    assert counts == {("hold", "succeeded"): 1, ("fail", "failed"): 1}

    second = own(Agent((sdk, "grpc"), lead, tmp_path, id="second", sections=sections))
    assert (second.process.wait(), "metrics_port" in second.process.stderr) == (1, True)
    hub.kill()
    wait_for(gauges, lambda now: now == [0, 3, 0])


@pytest.mark.slow
def test_an_agent_works_under_its_token_and_stops_when_that_expires(start, guarded, team):
    lead = bearer(guarded, "lead", "operator", team=team)
    brief = token("sub", "agent", "--prefix", "--expires-in", "12s", team=team)
    agent = start(lead, env={"REACH_TOKEN": brief}).connected()
    assert agent.call("relay", {"intent": "echo", "payload": 7})["result"] == {"results": [7]}
    assert (agent.process.wait(), "expired" in agent.process.stderr) == (1, True)
    assert brief not in agent.process.stderr + guarded.log


@pytest.mark.slow
def test_an_agent_outlives_its_token_if_its_file_has_the_next(start, guarded, team, tmp_path):
    brief = token("subject", "agent", "--expires-in", "12s", team=team)
    file = replace_file(tmp_path / "token", brief)
    agent = start(bearer(guarded, "lead", "operator", team=team), env={"REACH_TOKEN_FILE": file}).connected()
    call = agent.hold("held")
    replace_file(file, token("subject", "agent", team=team))
    with guarded.client(token=brief).events("/v1/agents") as events:
        assert "expired" in refused("UNAUTHENTICATED", list, events).message
    assert agent.use("send", to="lead", content="still here") == {}
    agent.finishes_once("held", call)


def test_an_agent_whose_token_is_refused_says_why(start, guarded, team):
    lead = bearer(guarded, "lead", "operator", team=team)
    causes = {"": "needs a token", lead.token: "`operator`", token("other", "agent"): "`other`"}
    agents = {cause: start(lead, env={"REACH_TOKEN": each}).process for each, cause in causes.items()}
    assert [(process.wait(), cause in process.stderr) for cause, process in agents.items()] == [(1, True)] * 3
