"""`reach init` writes a team that runs."""

import pytest

from harness import Reach


@pytest.fixture
def reach(own, tmp_path):
    return own(Reach(tmp_path, "http://127.0.0.1:1"))


def test_a_new_team_runs_and_nothing_is_overwritten(reach, own, tmp_path):
    assert "reach up" in reach("init", "my team").stdout
    folder = tmp_path / "my team"
    inside = own(Reach(folder, "http://127.0.0.1:1"))
    run = inside.json("up", "team.yaml", "--run", "graph.yaml", "--listen", "127.0.0.1:0")
    assert run["state"] == "SUCCEEDED"

    (folder / "team.yaml").write_text("mine")
    (folder / "graph.yaml").unlink()
    assert "team.yaml" in inside("init", code=2).stderr
    assert ((folder / "team.yaml").read_text(), (folder / "graph.yaml").exists()) == ("mine", False)
