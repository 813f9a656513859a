"""`reach calls start`, `send`, `show` and `cancel`."""

from system.durable.support import HOUR_MS, begin, on_sqlite, suspend
from system.support import get_call, names_all

pytestmark = on_sqlite


def test_a_call_is_started_sent_to_shown_and_cancelled(reach, lead, worker):
    names_all(reach("calls", "start", "loop", "--payload", '{"n": 1}', "--key", "order/7").stdout, "order/7")
    attempt = worker.started()
    assert (attempt.key, attempt.payload) == ("order/7", {"n": 1})
    for _ in range(2):
        reach("calls", "send", "order/7", '{"text": "hello"}', "--key", "m1")
    reach("calls", "send", "order/7", '"never received"')
    assert attempt.receive().ended()["result"] == {"text": "hello"}
    attempt.step("model", "an answer")
    attempt.step("tool", error="no network")
    suspend(lead, attempt, attempt.sleep(HOUR_MS))

    shown = reach("calls", "show", "order/7").stdout
    names_all(shown, "suspended", "receive", "model", "tool", "no network", "sleep")
    names_all(reach("calls", "cancel", "order/7").stdout, "cancelled")
    assert get_call(lead, "order/7")["unreceived"] == ["never received"]
    names_all(reach("calls", "show", "order/7").stdout, "cancelled", "never received")


def test_each_gives_one_json_value(reach, worker):
    key = reach.json("calls", "start", "loop")["idempotency_key"]
    attempt = worker.started()
    assert attempt.key == key
    entries = [attempt.enter(f"step:n#{n}", step_ended={"name": "n", "result": n}) for n in range(1001)]
    entries[-1].ended()
    assert reach.json("calls", "send", key, "1")["deduplicated"] is False
    assert [entry["result"] for entry in reach.json("calls", "show", key)["entries"]] == list(range(1001))
    assert reach.json("calls", "cancel", key)["state"] == "cancelled"


def test_mistakes_are_named(reach, lead, worker):
    begin(lead, worker)
    names_all(reach("calls", "show", "unknown", code=1).stderr, "NOT_FOUND", "unknown")
    names_all(reach("calls", "send", "k", "{not json", code=2).stderr, "JSON")
    names_all(reach("calls", "start", "loop", "--payload", "1", "--key", "k", code=1).stderr, "KEY_CONFLICT")
    reach("calls", "cancel", "k")
    names_all(reach("calls", "send", "k", "1", code=1).stderr, "ALREADY_RESOLVED")
