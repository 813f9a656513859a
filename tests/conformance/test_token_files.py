"""Every SDK reads its token from `REACH_TOKEN_FILE`, and goes on when that is replaced."""

import pytest
from conformance.scripts import only_on
from conformance.wire import Wire
from identity.tokens import SECRET, bearer, new_token, replace_file

from harness import Embedded, RawAgent, background, refused
from system.support import NO_RETRIES, echo, hold


@pytest.fixture(scope="module")
def hub():
    with Embedded(auth_secret=SECRET) as shared:
        yield shared


@pytest.fixture
def lead(hub, team):
    return bearer(hub, "lead", "operator", team=team)


def revoke(hub, lead, token):
    """Returns once a stream under this token has been ended."""
    with hub.client(token=token).events("/v1/agents") as events:
        lead.post("/v1/tokens/revoke", token=token)
        refused("UNAUTHENTICATED", list, events)


def test_work_goes_on_under_the_next_token_and_stops_when_there_is_none(kind, start, hub, lead, team, own, tmp_path):
    first, second = (new_token("subject", "agent", team=team) for _ in range(2))
    file = replace_file(tmp_path / "token", f"{first}\n")
    wire = own(Wire(hub.url, grpc=kind[1] == "grpc"))
    agent = start(url=wire.url, env={"REACH_TOKEN_FILE": file, "REACH_TOKEN": "outranked"}).connected()
    other = own(RawAgent(bearer(hub, "other", "agent", team=team), "other", {"slow": hold, "ticket": echo}))

    handling = agent.hold("held")
    calling = background(agent.use, "call", intent="slow", payload=7, key="k")
    attempt = other.started()
    lead.start_call("client", {"op": "watch", "key": "k"}, key="watching", retry_policy=NO_RETRIES)
    attempt.emit("under the first token")
    wire.wait_until_passed(b"under the first token")

    replace_file(file, f" {second}\n")
    revoke(hub, lead, first)
    assert agent.use("call", intent="ticket", payload=1) == {"result": 1}
    attempt.emit("under the second").stored()
    attempt.release()
    assert calling.result(30) == {"result": 7}
    assert lead.call_ended("watching")["result"]["chunks"] == ["under the first token", "under the second"]
    agent.finishes_once("held", handling)
    assert len(other.ran("slow")) == 1

    revoke(hub, lead, second)
    agent.gives_up("revoked")
    assert first not in agent.process.stderr and second not in agent.process.stderr


@only_on("grpc")
def test_a_file_with_no_token_is_named(start, tmp_path):
    files = [tmp_path / "missing", replace_file(tmp_path / "empty", "\n")]
    agents = [start(env={"REACH_TOKEN_FILE": file}) for file in files]
    for agent, file in zip(agents, files, strict=True):
        agent.gives_up(str(file))
