"""Each way to install an SDK from a clean clone gives an agent that runs outside the checkout, with no `protoc`.

The clone holds what is committed, and no change that is not.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conformance.agent import Agent

from harness import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(autouse=True)
def no_compiler_for_protos(tmp_path, monkeypatch):
    """Hides any that is installed behind one that fails."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("protoc", "buf"):
        (folder / name).symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def clone(tmp_path):
    run("git", "clone", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


def run(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True)


def wheel(clone, home):
    run(sys.executable, "-m", "build", "--outdir", home, clone / "sdk/python")
    [built] = home.glob("agent_reach_sdk-*-py3-none-any.whl")
    return pip_install(built, clone, home)


def git_url(clone, home):
    return pip_install(f"git+{clone.as_uri()}#subdirectory=sdk/python", clone, home)


def pip_install(requirement, clone, home):
    run(sys.executable, "-m", "venv", home / "venv")
    run(home / "venv/bin/pip", "install", requirement)
    assert list(home.glob("venv/lib/*/site-packages/agent_reach/py.typed"))
    return [home / "venv/bin/python", shutil.copy(clone / "sdk/python/tests/conformance_agent.py", home)]


def tarball(clone, home):
    run("npm", "ci", cwd=clone / "sdk/node")
    run("npm", "pack", "--pack-destination", home, cwd=clone / "sdk/node")
    (home / "package.json").write_text("{}")
    run("npm", "install", *home.glob("*.tgz"), cwd=home)
    assert (home / "node_modules/agent-reach-sdk/dist/index.d.ts").is_file()
    return ["node", shutil.copy(clone / "sdk/node/test/conformance-agent.mjs", home)]


@pytest.mark.parametrize("install", [wheel, git_url, tarball])
def test_an_installed_sdk_runs_an_agent(install, clone, lead, own, tmp_path):
    (home := tmp_path / "home").mkdir()
    program = install(clone, home)
    shutil.rmtree(clone)
    for transport in ("grpc", "http+ws"):
        agent = own(Agent((Path(program[0]).name, transport), lead, home, program=program)).connected()
        assert agent.call("relay", {"intent": "echo", "payload": {"n": 1}})["result"] == {"results": [{"n": 1}]}
        assert agent.process.terminate() == 0
