"""The required cases of the A2A TCK and those for history, with an agent that acts as its scenarios ask."""

import itertools
import os
import subprocess
from xml.etree import ElementTree

import pytest
from interop.a2a_support import ask_caller

from harness import ROOT, Embedded, Fail, RawAgent

TCK = ROOT / ".tools/a2a-tck"
FILE = {"filename": "output.txt", "mediaType": "text/plain"}
# By how a message's id starts.
RESULTS = {
    "tck-artifact-text": "Generated text content",
    "tck-artifact-file-url": {"parts": [FILE | {"url": "https://example.com/output.txt"}]},
    "tck-artifact-file": {"parts": [FILE | {"raw": "aGk="}]},
    "tck-artifact-data": {"key": "value", "count": 42},
}
# These send different messages under one id. Each run of the kit makes new ids, so each gets a run of its own.
APART = [
    *(
        f"CORE-{name}-"
        for name in ["EXECUTION-MODE-001", "EXECUTION-MODE-002", "MULTI-001a", "MULTI-002a", "MULTI-003"]
    ),
    "test_cancel_task_returns_updated_state",
    "test_infer_context_from_task",
    "test_subscribe_first_event_is_task",
    "test_subscribe_terminates_at_terminal_state",
    "test_events_broadcast_to_all_streams",
    "test_streams_receive_same_events_in_order",
    "test_closing_one_stream_does_not_affect_others",
    "test_get_task_history_length_zero",
    "test_get_task_history_does_not_exceed_limit",
    "test_send_message_history_length_zero",
    "test_get_task_returns_history",
    "test_history_messages_in_chronological_order",
    "test_history_content_matches_sent_messages",
]
# These open a port on every interface before they skip themselves, since the hub sends no push notifications.
LEFT_OUT = "TestPushNotificationDelivery"
EXCEPTIONS = [
    "test_agent_card_validates_against_schema",
    "test_returns_message_with_text_part[jsonrpc]",
    "test_must_requirement[CORE-SEND-003-jsonrpc]",
]


def act(attempt):
    if attempt.key.startswith("tck-reject-task"):
        raise Fail("rejected", permanent=True)
    if attempt.key.startswith("test-resubscribe"):
        attempt.cancelled.wait(4)
    if attempt.key.startswith("tck-input-required"):
        for number in itertools.count():
            if not ask_caller(attempt, "what else?", number)["reason"].startswith("TCK history message"):
                break
    return next((result for start, result in RESULTS.items() if attempt.key.startswith(start)), "Hello from TCK")


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_required_cases_pass_but_for_those_that_the_manual_lists(own, tmp_path):
    subprocess.run([ROOT / "scripts/install-tools", "a2a-tck"], check=True)
    # Its messages are any words, which the one skill must get.
    hub = own(Embedded(min_score=0))
    own(RawAgent(hub.client(), "worker", {"act": act}, concurrency=64))
    hub.client().call("any words")
    command = [TCK / ".venv/bin/pytest", "tests/compatibility", f"--sut-host={hub.url}", "--transport=jsonrpc"]
    together = ["-m", "must", "-k", f"not ({' or '.join([*APART, LEFT_OUT])})"]
    choices = [together, *(["-k", f"{name} and jsonrpc"] for name in APART)]
    cases = []
    for number, choice in enumerate(choices):
        report = tmp_path / f"{number}.xml"
        subprocess.run([*command, *choice, f"--junitxml={report}"], cwd=TCK, env={"PATH": os.environ["PATH"]})
        cases += ElementTree.parse(report).iter("testcase")
    failed = [case.get("name") for case in cases if {"failure", "error"} & {child.tag for child in case}]
    assert (failed, sum(len(case) == 0 for case in cases)) == (EXCEPTIONS, 83)
