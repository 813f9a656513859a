"""`cargo install` gives a `reach` that needs nothing from the checkout."""

import shutil
import subprocess

import pytest

from harness import ROOT, Process

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

SOURCES = {"path": ["--path", ROOT / "crates/cli"], "git": ["--git", ROOT.as_uri(), "reach-cli"]}


@pytest.mark.parametrize("source", SOURCES)
def test_an_installed_reach_runs_the_daily_report_elsewhere(source, own, tmp_path):
    # Both sources share one folder, so that the dependencies are compiled once.
    options = ["--locked", "--debug", "--root", tmp_path, "--target-dir", ROOT / "target/install"]
    subprocess.run(["cargo", "install", *SOURCES[source], *options], check=True)
    folder = shutil.copytree(ROOT / "examples/daily-report", tmp_path / "example")
    (folder / "report.md").unlink(missing_ok=True)
    command = ["up", "team.yaml", "--run", "graph.yaml", "--listen", "127.0.0.1:0"]
    assert own(Process(tmp_path / "bin/reach", *command, cwd=folder)).wait(120) == 0
    assert "batteries" in (folder / "report.md").read_text().lower()
