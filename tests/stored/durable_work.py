"""The work that format 2 was the first to store: journals, streams, usage, turns, saved graphs and tasks.

It is in a team of its own, so that the rest of a folder's answers are the same in every format.
"""

from harness import RawAgent, Skill, read_stream
from system.durable.support import attempt_of, begin, finish, replayed, suspend, wait_for_state
from system.saved.support import save
from system.support import echo, hold, node
from system.tasks.support import add, claim

TEAM = "durable"
SKILLS = {"loop": Skill(hold, concurrency={"limit": 1}), "echo": echo}
# The lists are found by stored hashes, so these also show that the recipes of those have not changed.
PATHS = [
    "/v1/calls/first/journal",
    "/v1/calls?skill=echo",
    "/v1/calls?agent_id=looper&state=succeeded",
    "/v1/calls?from=lead&skill=echo",
    "/v1/calls?label=customer%3Dacme&state=succeeded",
    "/v1/graphs",
    "/v1/tasks",
    "/v1/usage",
]


def leave(hub):
    """Leaves a suspended call that holds a turn, and one that waits for it. Returns the paths to read."""
    lead = hub.client(team=TEAM)
    agent = RawAgent(lead, "looper", SKILLS)
    first = begin(lead, agent, "first")
    first.step("model", 7)
    first.emit("a chunk")
    first.usage(usd=0.25)
    first.stored()
    suspend(lead, first, first.receive())
    lead.start_call("loop", key="second")
    wait_for_state(lead, "second", "waiting")
    lead.call("echo", key="labelled", labels={"customer": "acme"})
    save(lead, "report", [node("a", payload={"n": 1})])
    run_id = lead.run([node("a")])["run_id"]
    add(lead, {"id": "write", "description": "Write it."})
    agent.leave()
    return [*PATHS, f"/v1/calls?from=run:{run_id}"]


def go_on(hub, own):
    lead = hub.client(team=TEAM)
    agent = own(RawAgent(lead, "looper", SKILLS))
    lead.send_to_call("first", "go on")
    first = attempt_of(agent, "first")
    assert (replayed(lead, "first")[0], first.receive().ended()["result"]) == ("model", "go on")
    assert [attempt.key for attempt in agent.ran("loop")] == ["first"]
    assert finish(lead, first)["usage"] == {"usd": 0.25}
    assert "a chunk" in str(read_stream(lead, "first")[0].data)
    finish(lead, attempt_of(agent, "second"))
    assert lead.call("report")["result"] == {"a": {"n": 1}}
    assert claim(lead, wait_ms=25_000)["id"] == "write"
