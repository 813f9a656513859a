"""The benchmarks get through their work. What they measure is not judged here."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from identity.tokens import SECRET, bearer, token

from harness import ROOT, Client, Embedded, RawAgent, Reach, binary, environment
from system.support import echo, pluck


@pytest.mark.timeout(900)
@pytest.mark.slow
@pytest.mark.parametrize("store", ["embedded", "cluster"])
def test_every_measure_has_a_figure(store):
    command = [binary("reach-bench"), "--store", store, "--duration-ms", "50", "--skills", "3", "--pending", "10"]
    command += ["--nodes", "20", "--agents", "20", "--stored", "50", "--runs", "20", "--sleepers", "20"]
    command += ["--streams", "3", "--keys", "20", "--schedules", "20"]
    heading, *lines = subprocess.check_output(command, env=environment(), text=True).splitlines()
    measures = [line for line in lines if line.startswith("    ")]
    assert (heading.split(":")[0], len(measures)) == (store, 52)
    assert [
        line for line in measures if not re.search(r"\d( ms| µs| s|/s| calls/s| a second| MB| of \d+)\b", line)
    ] == []


def test_reach_bench_measures_a_hub_in_a_team_of_its_own(own, tmp_path):
    hub = own(Embedded())
    reach = own(Reach(tmp_path, hub.url, team=""))
    measures = reach.json("bench", "--duration", "100ms", "--in-flight", "1,4", "--payload-bytes", "50")["measures"]
    assert [(each["work"], each["in_flight"]) for each in measures] == [
        (work, count) for work in ["calls", "graphs"] for count in [1, 4]
    ]
    assert all(0 < each["p50_ms"] <= each["p90_ms"] <= each["p99_ms"] <= each["max_ms"] for each in measures)
    runs = own(Client(hub.url, team="bench")).get("/v1/runs")["runs"]
    assert pluck(runs, "state") == ["SUCCEEDED"] * (measures[2]["count"] + measures[3]["count"])
    assert own(Client(hub.url)).get("/v1/agents")["agents"] == []
    header, row = reach("bench", "calls", "--duration", "10ms", "--in-flight", "2").stdout.splitlines()
    assert (header.split()[-4:], row.split()[:2]) == (["P50", "P90", "P99", "MAX"], ["calls", "2"])


def test_reach_bench_takes_no_agents_place(own, tmp_path):
    hub = own(Embedded(auth_secret=SECRET))
    reach, quick = own(Reach(tmp_path, hub.url)), ["bench", "calls", "--duration", "10ms", "--token"]
    own(RawAgent(bearer(hub, "ana", "agent"), "ana", {"echo": echo}))
    assert "`ana` is an agent of the team" in reach(*quick, token("ana", "agent"), code=2).stderr
    assert "PERMISSION_DENIED" in reach(*quick, token("olga", "operator"), code=1).stderr
    assert "calls" in reach(*quick, token("probe", "agent")).stdout
    assert bearer(hub, "lead", "operator").call("echo", 1)["agent_id"] == "ana"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_comparison_gives_each_figure_for_both_and_draws_it(tmp_path):
    command = [sys.executable, ROOT / "bench/compare.py", binary("reach"), "--rounds", "1", "--scale", "0.02"]
    header, *rows = subprocess.check_output([*command, "--chart", tmp_path / "chart.svg"], text=True).splitlines()
    assert (header.split()[:2], len(rows)) == (["Reach", "Restate"], 9)
    drawn = "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert [row for row in rows if row.split("  ")[0] not in drawn] == []
