"""The daily report on three SDKs writes the same report as the one made of commands."""

import shutil
import subprocess
from pathlib import Path

from harness import ROOT, Reach, binary


def test_python_typescript_and_rust_agents_write_the_daily_report(tmp_path):
    for name in ["daily-report", "polyglot"]:
        made = shutil.ignore_patterns("report.md", "node_modules", "package-lock.json")
        shutil.copytree(ROOT / "examples" / name, tmp_path / "examples" / name, ignore=made)
    (tmp_path / "sdk").symlink_to(ROOT / "sdk")
    (tmp_path / "target/debug/examples").mkdir(parents=True)
    (tmp_path / "target/debug/examples/reporter").symlink_to(binary("examples/reporter"))
    # The SDK is already built, and other tests may be using it.
    subprocess.run(["npm", "install", "--ignore-scripts"], cwd=tmp_path / "examples/polyglot", check=True)

    def report_of(team):
        with Reach(tmp_path, url="") as reach:
            reach.env = {"REACH_LISTEN": "127.0.0.1:0"}
            done = reach("up", f"examples/{team}/team.yaml", "--run", "examples/daily-report/graph.yaml")
        path = Path(tmp_path, "examples", team, "report.md").resolve()
        assert str(path) in done.stdout
        return path.read_text()

    report = report_of("polyglot")
    assert "Mood: 4 positive, 2 negative, 2 neutral." in report
    assert report == report_of("daily-report")
