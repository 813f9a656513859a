"""The Go example builds from generated stubs alone, and calls through the gateway."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, Embedded, RawAgent, environment

DEBIAN_GOPATH = Path("/usr/share/gocode")

pytestmark = pytest.mark.slow


@pytest.fixture
def program(tmp_path):
    """The example, built in GOPATH mode against Debian's Go libraries, so that no module is fetched."""
    assert (DEBIAN_GOPATH / "src/google.golang.org/grpc").is_dir(), "install what examples/go-client/README.md lists"
    source = tmp_path / "src/reach"
    shutil.copytree(ROOT / "examples/go-client", source, ignore=shutil.ignore_patterns("v1", "reach"))
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    env = os.environ | {"GO111MODULE": "off", "GOPATH": f"{tmp_path}:{DEBIAN_GOPATH}"}
    for command in ["generate", "vet", "build"]:
        subprocess.run(["go", command], cwd=source, env=env, check=True)
    return source / "reach"


def test_a_go_program_gets_a_result_byte_for_byte_and_an_error_by_its_code(program, own):
    hub = own(Embedded())
    own(RawAgent(hub.client(), "worker", {"echo": lambda attempt: attempt.payload}))

    def call(intent, payload):
        env = environment(REACH_URL=hub.url)
        return subprocess.run([program, intent, payload], env=env, capture_output=True, text=True, timeout=60)

    echoed = call("echo", '{"z": 9223372036854775809, "a": 10}')
    assert (echoed.returncode, echoed.stdout) == (0, '{"z": 9223372036854775809, "a": 10}\n'), echoed.stderr
    refused = call("no_such_skill", "{}")
    assert refused.returncode == 1
    assert refused.stderr.startswith("NO_ROUTE: ")
