"""Each framework's agent, as a process that is killed after every turn. See programs/script.py for its story."""

import json
import sys
from pathlib import Path

import pytest

from harness import Process, Skill, wait_for

PROGRAMS = Path(__file__).with_name("programs")
# Both go on side by side, since a framework takes seconds to import.
CONVERSATIONS = ["whole", "streamed"]


def events(agent, conversation, name):
    whole_lines = agent.stdout.split("\n")[:-1]
    printed = [json.loads(line) for line in whole_lines]
    return [event for event in printed if (event["conversation"], event["event"]) == (conversation, name)]


def wait_at_gate(agent, gate):
    for conversation in CONVERSATIONS:
        wait_for(
            lambda conversation=conversation: [event["gate"] for event in events(agent, conversation, "at gate")],
            lambda gates: gate in gates,
            timeout=60,
        )


def finished_look_ups(lead, conversation):
    entries = lead.get(f"/v1/calls/{conversation}/journal")["entries"]
    return sum("look_up" in entry["name"] and entry["state"] == "succeeded" for entry in entries)


@pytest.mark.parametrize(
    "framework",
    ["langgraph", *(pytest.param(name, marks=pytest.mark.slow) for name in ["pydantic_ai", "openai_agents"])],
)
def test_nothing_that_has_finished_runs_again(framework, env, lead, join, own, tmp_path):
    notified = []

    def notify(attempt):
        notified.append(attempt.payload)
        return "the customer knows"

    join("mailer", {"notify": Skill(notify, delivery="at_most_once")})
    agent = own(Process(sys.executable, PROGRAMS / f"with_{framework}.py", env=env, cwd=tmp_path))
    agent.wait_for_output("has registered")

    def kill_and_open(gate):
        agent.kill()
        (tmp_path / gate).touch()
        agent.start()

    (tmp_path / "turn-0").touch()
    for conversation in CONVERSATIONS:
        payload = {"conversation": conversation}
        lead.post("/v1/calls", intent="support", payload=payload, idempotency_key=conversation, wait=False)

    # Two of the first turn's three tool calls have ended.
    wait_at_gate(agent, "slow-tool")
    wait_for(lambda: [finished_look_ups(lead, each) for each in CONVERSATIONS], lambda counts: counts == [2, 2])
    kill_and_open("slow-tool")
    wait_at_gate(agent, "turn-1")
    kill_and_open("turn-1")

    # The wait for the approval unloads the handler, through the framework, and not as an error.
    for conversation in CONVERSATIONS:
        wait_for(lambda key=conversation: lead.get(f"/v1/calls/{key}")["state"] == "suspended", timeout=60)
        [left] = wait_for(lambda conversation=conversation: events(agent, conversation, "left"))
        assert not left["is_error"]
        assert events(agent, conversation, "refund") == []
    agent.kill()
    requests = lead.pending()
    for request in requests:
        lead.respond(request, "approve")
    agent.start()

    for gate in ["turn-2", "turn-3", "end"]:
        wait_at_gate(agent, gate)
        kill_and_open(gate)

    assert len(lead.get("/v1/requests")["requests"]) == len(notified) == 2
    for conversation in CONVERSATIONS:
        call = wait_for(lambda key=conversation: lead.get(f"/v1/calls/{key}"), lambda call: call["result"], timeout=60)
        turns = events(agent, conversation, "model")
        look_ups = events(agent, conversation, "tool")
        [refund] = events(agent, conversation, "refund")
        assert [turn["turn"] for turn in turns] == [0, 1, 2, 3]
        assert sorted(each["order"] for each in look_ups) == ["quick", "slow", "unknown"]
        assert call["result"] == f"All done: {turns[3]['nonce']}"
        with lead.raw_events(f"/v1/calls/{conversation}/events") as stream:
            chunks = [data["data"] for _, name, data in stream if name == "chunk"]
        assert "".join(chunks) == call["result"]

        approved = {"tool": "refund", "arguments": {"conversation": conversation, "nonce": turns[1]["nonce"]}}
        assert approved in [request["payload"] for request in requests]
        assert refund["nonce"] == turns[1]["nonce"]
        assert {"conversation": conversation, "nonce": turns[2]["nonce"]} in notified

        # The last turn was told, by replay, just what the first attempts had found.
        told = turns[3]["results"]
        assert told[:3] == turns[1]["results"]
        for result in [*(each["result"] for each in look_ups), refund["result"], "the customer knows"]:
            assert sum(result in text for text in told) == 1
