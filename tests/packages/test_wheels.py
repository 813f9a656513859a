"""What `make dist` builds works on a machine with no Rust.

`REACH_DIST_DIR` names a folder that it has already filled. Without that, this makes a release build.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness import ROOT, SERVICES, Process, environment, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(7200)]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    if folder := os.environ.get("REACH_DIST_DIR"):
        return ROOT / folder
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([ROOT / "scripts/dist", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def installed(dist, tmp_path_factory):
    """The variables of a new virtual environment that has the wheels, and nothing else on its PATH."""
    venv = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    env = {"PATH": venv / "bin", "PYTHONPATH": "", "REACH_LISTEN": "127.0.0.1:0"}
    assert [shutil.which(program, path=env["PATH"]) for program in ["cargo", "rustc", "cc", "reach"]] == [None] * 4
    run("pip", "install", "--only-binary", ":all:", *dist.glob("*.whl"), env=env)
    return env


def run(*command, env, cwd=None):
    return subprocess.check_output(command, env=environment(**env), cwd=cwd, text=True, timeout=600)


def test_the_wheels_run_the_first_agent_of_the_readme(installed, own, tmp_path):
    readme = (ROOT / "README.md").read_text()
    (tmp_path / "counter.py").write_text(re.search(r"(?s)`counter.py`:\n\n```python\n(.*?)```", readme)[1])
    hub = own(Process("reach", "dev", env=installed, cwd=tmp_path))
    url = wait_for(lambda: re.search(r"is listening on (http://[\d.]+:\d+)\D", hub.stderr))[1]
    env = installed | {"REACH_URL": url}
    own(Process("python3", "counter.py", env=env, cwd=tmp_path)).wait_for_output("has registered")
    assert run("reach", "call", "count_words", "--payload", '{"text": "a rose is a rose"}', env=env) == "5\n"


def test_the_wheels_run_a_new_team(installed, tmp_path):
    run("reach", "init", env=installed, cwd=tmp_path)
    run("reach", "up", "team.yaml", "--run", "graph.yaml", env=installed, cwd=tmp_path)


def test_the_archive_has_every_program_and_sqlite_has_its_options(dist, installed, tmp_path):
    [archive] = dist.glob("reach-*.tar.gz")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    [folder] = tmp_path.iterdir()
    programs = ["reach", *(f"reach-{service}" for service in SERVICES)]
    assert sorted(path.name for path in folder.iterdir()) == sorted(["LICENSE", *programs])
    for program in programs:
        run(folder / program, "--help", env=installed)
    # SQLite keeps a list of the options that it was compiled with.
    for program in [folder / "reach", Path(installed["PATH"], "reach")]:
        assert b"ENABLE_QPSG" in program.read_bytes()
