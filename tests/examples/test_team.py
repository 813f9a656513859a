"""The scripted team of examples/team works from a board, which outlasts one of its holders."""

import re

from examples.readme import copy, up

from harness import Reach, wait_for


def test_a_task_whose_holder_is_killed_is_finished_by_another(own, tmp_path):
    folder, (command, *_) = copy("team", tmp_path)
    # Without `--run`, the hub stays after the run, and the board can be read.
    start, graph = command.split(" --run ")
    team, lead = up(own, start, folder)
    wait_for(lambda: {"lead-script", "reach-up"} <= {agent["agent_id"] for agent in lead.get("/v1/agents")["agents"]})
    run = own(Reach(folder, lead.url)).json("run", graph)
    assert run["nodes"][0]["output"] == re.search(r"(?s)```text\n(.*?)\n```", (folder / "README.md").read_text())[1]
    assert re.search(r"intern\.py` has ended with .*SIGKILL", team.stderr)

    [board] = [run["run_id"] for run in lead.get("/v1/runs")["runs"] if run["board"]]
    assert lead.ended(board)["state"] == "SUCCEEDED"
    with lead.events(f"/v1/runs/{board}/events") as events:
        of_lexer = [event for event in events if event["node_id"] == "lexer.py"]
    assert [event["state"] for event in of_lexer] == ["READY", "RUNNING", "READY", "RUNNING", "SUCCEEDED"]
    assert [event["agent_id"] for event in of_lexer if event["state"] == "RUNNING"] == ["ivan", "bob"]
    assert (folder / "workspace/lexer.py").read_text() == "def main():\n    return 0\n"
