"""`reach graphs`, `reach run NAME`, `reach runs items`, and saved graphs in `reach check` and `reach up`."""

import pytest

from harness import Fail
from system.commands import card
from system.support import echo, names_all, node, pluck

NIGHTLY = """graph_name: nightly
description: Reads the sources, and writes a report.
schedule: {cron: "0 2 29 2 *", timezone: Europe/Oslo}
on_failure: {intent: page}
input: {sources: [Zürich, gone]}
input_schema: {sources: {type: array}}
output: {report: write.pages}
nodes:
  - {id: read, intent: read, for_each: input.sources, data_mapping: {url: item}, tolerate: 50%}
  - id: write
    intent: echo
    depends_on: [read]
    data_mapping: {pages: read.results}
"""


def from_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def read(attempt):
    if attempt.payload["url"] == "gone":
        raise Fail("no such page", permanent=True)
    return attempt.payload["url"]


def test_a_graph_is_applied_shown_paused_resumed_and_removed(reach):
    assert reach("graphs").stdout == "No saved graph.\n"
    names_all(reach("graphs", "apply", reach.write("a.yaml", NIGHTLY)).stdout, "saved as version 1", "-02-29")
    names_all(reach("graphs", "apply", reach.write("b.yaml", from_windows(NIGHTLY))).stdout, "unchanged at version 1")
    assert reach.json("graphs", "apply", reach.write("c.yaml", NIGHTLY.replace("50%", "1")))["version"] == 2
    shown = reach("graphs", "show", "nightly").stdout
    names_all(shown, "version 2", "Europe/Oslo", "graph:nightly", "version 1: saved by lead", "tolerate: 1}")
    assert shown.count("next: ") == 5
    names_all(reach("graphs", "show", "nightly", "--version", "1").stdout, NIGHTLY)

    reach("graphs", "pause", "nightly")
    names_all(reach("graphs", "list").stdout.splitlines()[1], "nightly", "0 2 29 2 *", "paused", "Reads the sources")
    names_all(reach("graphs", "resume", "nightly").stdout, "resumed", "-02-29")
    names_all(reach("graphs", "remove", "nigthly", code=1).stderr, "NOT_FOUND", "`nightly`")
    reach("graphs", "remove", "nightly")
    assert reach.json("graphs")["graphs"] == []


def test_a_graph_is_run_and_called_by_name_and_its_items_are_listed(reach, join):
    join("w", {"read": read, "echo": echo})
    reach("graphs", "apply", reach.write("nightly.yaml", NIGHTLY))
    # A folder of the graph's name is not its file.
    (reach.cwd / "nightly").mkdir()
    run = reach.json("run", "nightly", "--key", "k")
    assert (run["output"], run["graph_version"]) == ({"report": ["Zürich", None]}, 1)
    assert reach("run", "nightly", "--key", "k", "--detach").stdout.strip() == run["run_id"]
    names_all(reach("run", "nightly", "--input", '{"sources": ["Bern"]}').stdout, "version 1", 'report: ["Bern"]')
    assert reach.json("call", "nightly")["result"] == run["output"]
    names_all(reach("run", "nigthly", code=1).stderr, "`nightly`")
    names_all(reach("run", "nigthly.yaml", code=2).stderr, "nigthly.yaml")

    _, failed = reach("runs", "items", run["run_id"], "read", "--state", "failed").stdout.splitlines()
    names_all(failed, "1", '"gone"', "no such page")
    assert pluck(reach.json("runs", "items", run["run_id"], "read")["items"], "output") == ["Zürich", None]
    names_all(reach("runs", "items", run["run_id"], "write", code=1).stderr, "for_each")


def test_check_names_the_line_of_a_fault_in_each_new_key(reach):
    names_all(reach("check", reach.write("sound.yaml", from_windows(NIGHTLY))).stdout, "a graph, 2 nodes")
    for sound, spoiled, named in [
        ('"0 2 29 2 *"', '"0 2 29 2"', [":3", "schedule.cron"]),
        ("Europe/Oslo", "CEST", [":3", "schedule.timezone"]),
        ("timezone", "timzone", [":3", "`timezone`"]),
        ("on_failure", "on_falure", [":4", "`on_failure`"]),
        ("write.pages}", "wirte.pages}", [":7", "`write`"]),
        ("50%", "half", [":9", "tolerate"]),
        ("intent: echo", "approval: {to: lead, on_reject: skip}", [":11", "continue"]),
        ("intent: echo", "task: {titel: Write}", [":11", "`title`"]),
        ("intent: echo", "intent: nightly", ["nightly -> nightly"]),
        ("graph_name: nightly", "graph_name: every night", ["graph_name"]),
    ]:
        path = reach.write("graph.yaml", from_windows(NIGHTLY.replace(sound, spoiled)))
        names_all(reach("check", path, code=2).stderr, "graph.yaml", *named)
    names_all(reach("graphs", "apply", path, code=2).stderr, "graph.yaml", "graph_name")
    assert reach.json("graphs")["graphs"] == []


@pytest.fixture
def team_file(reach):
    """Writes a team with these graph files in the folder `team`, and returns its path."""
    reach.env |= {"REACH_LISTEN": "127.0.0.1:0", "REACH_TEAM": "default"}
    reach.write("team/cat.json", card("cat", cat=["cat"]))

    def write(*graphs):
        text = "agents:\n  - card: cat.json\ngraphs:\n" + "".join(f"  - {path}\n" for path in graphs)
        return reach.write("team/team.yaml", from_windows(text))

    return write


def test_up_saves_a_teams_graphs_each_time_that_it_starts(reach, team_file):
    path, top = team_file("graphs/sub.yaml"), reach.write("top.json", {"nodes": [node("a", intent="sub")]})
    for number in [1, 2]:
        sub = f"graph_name: sub\nnodes:\n  - {{id: b, intent: cat, payload: {{n: {number}}}}}\n"
        reach.write("team/graphs/sub.yaml", from_windows(sub))
        assert reach.json("up", path, "--run", top)["nodes"][0]["output"] == {"b": {"n": number}}
    names_all(reach("check", path).stdout, "1 agent", "1 graph")


def test_a_team_whose_graphs_cannot_be_saved_says_why(reach, team_file):
    for name, graph_name, intent in [("a", "a", "b"), ("b", "b", "a"), ("twin", "a", "cat"), ("skill", "cat", "a")]:
        reach.write(f"team/{name}.json", {"graph_name": graph_name, "nodes": [node("n", intent=intent)]})
    reach.write("team/nameless.json", {"nodes": [node("n")]})
    for graphs, named in [
        (["missing.yaml"], ["missing.yaml"]),
        (["nameless.json"], ["nameless.json", "graph_name"]),
        (["a.json", "twin.json"], ["`a`"]),
        (["skill.json"], ["`cat`"]),
    ]:
        for command in ["check", "up"]:
            names_all(reach(command, team_file(*graphs), code=2).stderr, *named)
    names_all(reach("up", team_file("a.json", "b.json"), code=2).stderr, "b.json", "b -> a -> b")
