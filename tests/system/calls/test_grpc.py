"""gRPC through the gateway, by a stock client that knows nothing but reflection."""

import json
import subprocess

import pytest

from harness import Cluster, background
from system.commands import card, serve
from system.support import BASICS, MIB, names_all, on_both_stores, own_hub

PUBLIC = ["Agent", "Graph", "ProtocolTracker", "Registry", "Router", "Scheduler", "Task"]


def grpcurl(client, method, *messages):
    options = ["-plaintext", "-max-msg-sz", str(64 * MIB), "-H", f"reach-team: {client.team}"]
    command = ["grpcurl", *options, *(["-d", "@"] if messages else []), client.url.removeprefix("http://"), method]
    return subprocess.run(command, input="".join(map(json.dumps, messages)), capture_output=True, text=True, timeout=60)


def call(client, intent, text):
    return grpcurl(client, "reach.v1.RouterService/Call", {"intent": intent, "payload": {"text": text}})


@on_both_stores()
def test_the_public_services_are_listed_and_a_call_comes_back_byte_for_byte(lead, reach):
    listed = [name for name in grpcurl(lead, "list").stdout.split() if name.startswith("reach.")]
    assert listed == [f"reach.v1.{name}Service" for name in PUBLIC]
    serve(reach, lead, card(cat=["cat"]))
    text = '{"z":9223372036854775809,"a":10}'
    assert json.loads(call(lead, "cat", text).stdout)["result"]["text"] == text


@pytest.mark.parametrize(
    ("intent", "text", "named"),
    [
        ("no_such_skill", "{}", ["NotFound", "ErrorInfo", "NO_ROUTE"]),
        ("echo", "{oops", ["INVALID_ARGUMENT", "payload"]),
    ],
)
def test_an_error_is_a_status_with_error_info(lead, join, intent, text, named):
    join("w", BASICS)
    names_all(call(lead, intent, text).stderr, *named)


def test_one_bad_call_of_a_batch_harms_no_other(lead, join):
    worker = join("w", BASICS)
    six = json.dumps("x" * 6 * MIB)
    calls = [("hold", "1"), ("echo", six), ("echo", json.dumps("x" * 17 * MIB)), ("no_such_skill", "1"), ("echo", "{")]
    batch = [{"id": n + 1, "call": {"intent": name, "payload": {"text": text}}} for n, (name, text) in enumerate(calls)]
    done = background(grpcurl, lead, "reach.v1.RouterService/CallBatch", {"calls": batch})
    worker.started(2)
    worker.started(skill="hold").release()
    answers = json.loads("[" + done.result().stdout.replace("}\n{", "},{") + "]")
    events = sorted((event for answer in answers for event in answer.get("events", [])), key=lambda event: event["id"])
    outcomes = [event["error"]["code"] if "error" in event else event["response"]["result"]["text"] for event in events]
    assert outcomes == ["1", six, "LIMIT_EXCEEDED", "NO_ROUTE", "INVALID_ARGUMENT"]


@own_hub(Cluster)
def test_each_binary_has_health_and_reflection(hub, lead):
    for service, url in hub.urls.items():
        direct = lead.via(url)
        assert direct.http.get("/healthz").status_code == 200, service
        assert json.loads(grpcurl(direct, "grpc.health.v1.Health/Check").stdout) == {"status": "SERVING"}, service
        assert "reach.v1." in grpcurl(direct, "list").stdout, service
