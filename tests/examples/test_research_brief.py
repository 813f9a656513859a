"""examples/research-brief does what its README says."""

import re

import pytest
from examples.readme import copy, up

from harness import Reach, wait_for
from system.support import asked, names_all


@pytest.fixture
def example(tmp_path):
    return copy("research-brief", tmp_path)


def decide(own, folder, commands, verb):
    """Follows the README, with `verb` as the answer. Returns the first terminal, and the run as it waited."""
    start, listing, *rest = commands
    team, lead = up(own, start, folder)
    asked(lead)
    [run] = lead.get("/v1/runs")["runs"]
    waiting = wait_for(lambda: lead.get_run(run["run_id"])["nodes"], lambda nodes: nodes["sign_off"]["req_id"])
    reach = own(Reach(folder, lead.url))
    [req_id] = set(re.findall("approval_[0-9a-f]{32}", reach(*listing.split()[1:]).stdout))
    shown, _ = (reach(*command.replace("ID", req_id).replace("approve", verb).split()[1:]) for command in rest)
    assert waiting["shorten"]["output"]["results"][0]["text"] in shown.stdout
    return team, waiting


def test_an_approved_brief_draws_on_all_three_sources(own, example):
    team, nodes = decide(own, *example, "approve")
    assert [name for name, node in nodes.items() if node["used_fallback"]] == ["notes"]
    assert (nodes["shorten"]["items"], nodes["write"]["state"]) == (6, "PENDING")
    assert team.wait() == 0
    names_all(team.stdout, "(handbook, Street trees)", "(notes, Mill Street)", "-2.5 °C. (measurements, street trees)")


def test_a_rejected_brief_is_not_written(own, example):
    team, _ = decide(own, *example, "reject")
    assert team.wait() == 1
    assert "(handbook, Street trees)" not in team.stdout


def test_another_question_gets_another_brief_and_needs_no_fallback(own, example):
    folder, commands = example
    graph = folder / "graph.yaml"
    graph.write_text(re.sub("question: What .*", "question: Why do drains flood?", graph.read_text()))
    team, nodes = decide(own, folder, commands, "approve")
    assert not nodes["notes"]["used_fallback"]
    assert team.wait() == 0
    names_all(team.stdout, "(handbook, Rain gardens)", "(notes, Station Road)", "-23.0 cm")
