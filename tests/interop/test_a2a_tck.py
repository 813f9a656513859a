"""The required cases of the A2A TCK, with an agent that acts as its scenarios ask."""

import os
import subprocess
from xml.etree import ElementTree

import pytest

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
APART = ["EXECUTION-MODE-001", "EXECUTION-MODE-002", "MULTI-001a", "MULTI-002a", "MULTI-003"]
EXCEPTIONS = ["test_returns_message_with_text_part[jsonrpc]", "test_must_requirement[CORE-SEND-003-jsonrpc]"]


def act(attempt):
    if attempt.key.startswith("tck-reject-task"):
        raise Fail("rejected", permanent=True)
    if attempt.key.startswith(("test-resubscribe", "tck-input-required")):
        attempt.cancelled.wait(4)
    return next((result for start, result in RESULTS.items() if attempt.key.startswith(start)), "Hello from TCK")


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_required_cases_pass_but_for_those_that_the_manual_lists(own, tmp_path):
    subprocess.run([ROOT / "scripts/install-tools", "a2a-tck"], check=True)
    # Its messages are any words, which the one skill must get.
    hub = own(Embedded(min_score=0))
    own(RawAgent(hub.client(), "worker", {"act": act}, concurrency=64))
    hub.client().call("any words")
    command = [
        TCK / ".venv/bin/pytest",
        "tests/compatibility",
        f"--sut-host={hub.url}",
        "--transport=jsonrpc",
        "-m",
        "must",
    ]
    cases, choices = [], [f"CORE-{name}-jsonrpc" for name in APART]
    for number, choice in enumerate([f"not ({' or '.join(choices)})", *choices]):
        report = tmp_path / f"{number}.xml"
        subprocess.run([*command, "-k", choice, f"--junitxml={report}"], cwd=TCK, env={"PATH": os.environ["PATH"]})
        cases += ElementTree.parse(report).iter("testcase")
    failed = [case.get("name") for case in cases if {"failure", "error"} & {child.tag for child in case}]
    assert (failed, sum(len(case) == 0 for case in cases)) == (EXCEPTIONS, 71)
