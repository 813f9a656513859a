"""Claude Code and Codex, with the gate and the team tools, against a scripted model."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hosts.claude_code import ClaudeCode
from hosts.codex import Codex

from harness import ROOT

# When the session ends, the kernel ends every process in its namespace.
ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


@pytest.mark.slow
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("kind", [ClaudeCode, Codex], ids=lambda kind: kind.name)
def test_a_host_plans_is_held_back_works_and_outlasts_a_slow_call(kind, own, monkeypatch):
    # A host is hundreds of megabytes, and pytest would keep a `tmp_path`.
    folder = Path(own(tempfile.TemporaryDirectory(prefix="reach-host-")))
    install = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run([*install, "--prefix", folder, kind.package], check=True)

    monkeypatch.setenv("HOST_FOLDER", str(folder))
    session = f"tests/hosts/isolated_session.py::test_a_session[{kind.name}]"
    command = [*ISOLATE, sys.executable, "-m", "pytest", "--quiet", "--basetemp", folder / "session", session]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
