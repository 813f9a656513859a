"""`/openapi.json` describes the hub that serves it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, Embedded


def routes(text):
    """Pairs of a method and a path, with the names of the path's parameters left out."""
    return {(method.lower(), re.sub(r"{\w+}", "{}", path)) for method, path in text}


def test_the_document_is_valid_and_has_every_route_of_the_protos(lead, openapi):
    openapi.validate()
    protos = "".join(path.read_text() for path in (ROOT / "proto/reach/v1").glob("*.proto"))
    declared = routes(re.findall(r'(get|post|delete): "(/.*?)"', protos))
    served = routes((method, path) for path, item in lead.get("/openapi.json")["paths"].items() for method in item)
    assert ("post", "/v1/calls/{}/cancel") in declared
    assert served - {("get", "/v1/connect")} == declared


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_generated_requests_get_no_500_and_no_reply_that_breaks_the_schema(own, tmp_path):
    hub = own(Embedded())
    config = Path(__file__).with_name("schemathesis.toml")
    command = [sys.executable, "-m", "schemathesis.cli", "--config-file", config, "run", f"{hub.url}/openapi.json"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert "panicked" not in hub.log
