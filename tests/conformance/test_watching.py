"""The client's streams: they give the chunks that stand, and resume by themselves with no gap and no repeat."""

import pytest
from conformance.wire import Wire

from harness import Client, Embedded, Fail, RawAgent, background, open_stream, texts
from system.support import NO_RETRIES, cancel, give_up, hold

# The operations of the skill `client` that read a stream.
READERS = ["stream", "watch"]


def write(attempt):
    """Emits a step that stands, and one that fails in the first attempt. A nested call emits between the two."""
    if attempt.number == 1:
        attempt.emit("kept", None, step="model").step("model")
    attempt.nest("quote").ended()
    attempt.emit(f"try {attempt.number}", step="tool")
    if attempt.number == 1:
        raise Fail("no network")
    attempt.step("tool")
    return "done"


def quote(attempt):
    attempt.emit({"n": 2**63 + 1})


def begin_reading(agent, op):
    """Has the agent read the stream of a new call of `slow`. That is itself a started call, with the key `op`."""
    if op == "watch":
        agent.lead.start_call("slow", {}, key="k")
    fields = {"key": "k"} if op == "watch" else {"intent": "slow", "payload": {}}
    agent.lead.start_call("client", {"op": op, **fields}, key=op, retry_policy=NO_RETRIES)


def chunks_read(lead, op):
    return lead.call_ended(op)["result"]["chunks"]


def test_a_reader_is_given_resets_and_is_given_the_chunks_of_nested_calls_if_it_asks(agent, lead, join):
    join("other", {"write": write, "quote": quote})
    lead.start_call("write", {}, key="k")
    views = {False: ["kept", None, "try 2"], True: ["kept", None, {"n": 2**63 + 1}, "try 2"]}
    streams = {nested: background(agent.use, "stream", intent="write", payload={}, nested=nested) for nested in views}
    for nested, chunks in views.items():
        assert agent.use("watch", key="k", nested=nested) == {"chunks": chunks, "result": "done"}
        assert streams[nested].result(30) == {"progress": [], "chunks": chunks, "result": "done"}


def test_readers_resume_after_each_cut_with_no_gap_and_no_repeat(wired, wire, lead, join):
    other = join("other", {"slow": hold})
    for count, op in enumerate(READERS, 1):
        begin_reading(wired, op)
        attempt = other.started(count)
        chunks = []
        for reset in [False, True]:
            seen, missed = (f"{word} by {op} before cut {len(chunks)}" for word in ["seen", "missed"])
            attempt.emit(seen)
            wire.wait_until_passed(seen.encode())
            wire.stall(up=False)
            attempt.emit(missed)
            wire.catch(missed.encode())
            wire.cut(reset)
            wire.wait_until_passed(missed.encode())
            chunks += [seen, missed]
        attempt.release()
        assert (chunks_read(lead, op), len(other.attempts)) == (chunks, count)


@pytest.mark.parametrize("stop", ["terminate", pytest.param("kill", marks=pytest.mark.slow)])
def test_readers_resume_after_a_restart_of_the_hub(start, own, kind, stop):
    hub = own(Embedded())
    lead = hub.client()
    wire = own(Wire(hub.url, grpc=kind[1] == "grpc"))
    agent = start(lead, url=wire.url).connected()
    other = own(RawAgent(lead, "other", {"slow": hold}))
    for count, op in enumerate(READERS, 1):
        begin_reading(agent, op)
        other.started(count).emit(f"seen by {op}")
        wire.wait_until_passed(f"seen by {op}".encode())

    getattr(hub.processes["dev"], stop)()
    for attempt in other.attempts:
        attempt.emit("meanwhile").release()
    hub.start()
    for op in READERS:
        assert chunks_read(lead, op) == [f"seen by {op}", "meanwhile"]


def test_watching_ends_with_the_error_of_the_call_or_of_the_request(agent, lead, join):
    join("other", {"give_up": give_up, "slow": hold})
    lead.start_call("give_up", {}, key="failed")
    lead.start_call("slow", {}, key="cancelled")
    cancel(lead, "cancelled")
    for key, code in {"failed": "HANDLER_FAILED", "cancelled": "CANCELLED", "unknown": "NOT_FOUND"}.items():
        assert agent.use("watch", key=key) == {"error": code}
    assert agent.use("watch_url", key="unknown") == {"error": "NOT_FOUND"}


def test_a_watch_url_is_whole_and_reads_the_stream_for_someone_outside_the_team(agent, lead, join, own):
    join("other", {"quote": quote})
    lead.call("quote", {}, key="order/7 财")
    url = agent.use("watch_url", key="order/7 财")["url"]
    assert url.startswith(f"{lead.url}/v1/watch/")
    with open_stream(own(Client(lead.url, "stranger", "elsewhere")), url) as events:
        assert texts(events) == [{"n": 2**63 + 1}]
