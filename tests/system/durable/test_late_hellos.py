"""A `hello` that was held up on its way cannot displace the stream that overtook it."""

import json

from harness import stays
from system.durable.support import begin, finish
from system.support import NO_RETRIES, hold


def test_a_hello_with_a_lower_stream_number_is_refused_and_disturbs_nothing(lead, join):
    agent = join("w", {"loop": hold}, hello={"stream_number": 3})
    attempt = begin(lead, agent, retry_policy=NO_RETRIES)
    # On PostgreSQL, the first of these reaches another router than the agent's.
    for client in [lead.named("w"), agent.client]:
        with client.websocket() as stream:
            stream.send(json.dumps({"hello": agent.hello | {"stream_number": 2, "held": []}}))
            assert json.loads(stream.recv(30))["error"]["code"] == "UNAVAILABLE"
    stays(lambda: (len(agent.welcomes), len(agent.attempts), attempt.cancelled.is_set()), (1, 1, False), seconds=0.3)
    attempt.step("model")
    assert finish(lead, attempt)["attempts"] == 1
    finish(lead, begin(lead, agent, "later"))


def test_a_new_process_numbers_its_streams_from_one_again(lead, join):
    old = join("w", {"loop": hold}, hello={"stream_number": 3})
    new = join("w", {"loop": hold}, hello={"stream_number": 1})
    assert old.stopped()["reason"] == "evicted"
    finish(lead, begin(lead, new))
