"""`reach call`, `reach calls watch` and `reach calls link` show a call's chunks."""

import json

import httpx

from system.durable.support import begin, crash, finish
from system.support import cancel, names_all, own_hub, retries


def test_reach_call_prints_chunks_as_they_come_and_its_output_is_still_the_result(reach, worker):
    process = reach.start("call", "loop")
    attempt = worker.started().emit("Hel", "lo\x1b[2J", {"tool": "search"})
    process.wait_for_output("search")
    attempt.end(result={"n": 7})
    assert process.wait() == 0
    printed = process.stdout + process.stderr
    assert ("Hello" in printed, "\x1b" in printed, json.loads(process.stdout)) == (True, False, {"n": 7})


def test_with_json_reach_call_prints_one_value(reach, join):
    join("w", {"talk": lambda attempt: attempt.emit("a").usage(usd=1).payload})
    assert reach.json("call", "talk")["usage"] == {"usd": 1}


@own_hub()
def test_both_commands_go_on_through_a_restart_with_no_repeat(hub, reach, lead, worker):
    processes = [reach.start("call", "loop", "--key", "k")]
    attempt = worker.started().emit("one ")
    processes.append(reach.start("calls", "watch", "k"))
    for process in processes:
        process.wait_for_output("one")
    hub.restart()
    finish(lead, attempt.emit("two "))
    for process in processes:
        assert process.wait() == 0
        printed = process.stdout + process.stderr
        assert (printed.count("one "), printed.count("two "), "done" in printed) == (1, 1, True)


def test_reach_calls_watch_shows_nested_chunks_if_asked_and_fails_with_its_call(reach, lead, worker):
    parent = crash(begin(lead, worker, retry_policy=retries(1)).emit("draft"))
    entry = parent.emit("outer").nest("loop")
    worker.started(3).emit("inner").release()
    entry.ended()
    cancel(lead, "k")
    for flags, is_nested in [([], False), (["--nested"], True)]:
        done = reach("calls", "watch", "k", *flags, code=1)
        printed = done.stdout + done.stderr
        assert ("outer" in printed, "inner" in printed, "CANCELLED" in printed) == (True, is_nested, True)
    names_all(reach("calls", "watch", "unknown", code=1).stderr, "NOT_FOUND", "unknown")


def test_reach_calls_link_prints_a_whole_url(reach, lead, worker):
    finish(lead, begin(lead, worker).emit("hello"))
    url = reach("calls", "link", "k").stdout.strip()
    assert url.startswith(f"{lead.url}/v1/watch/")
    assert "hello" in httpx.get(url, trust_env=False).text
