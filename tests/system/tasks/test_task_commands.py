"""Tasks through the team tools and through `reach tasks`."""

from system.support import names_all, pluck
from system.tasks.support import add, listed, task
from system.teams.test_team_tools import result, use


def test_a_model_adds_lists_claims_and_finishes_tasks(lead, join):
    coder = join("coder", role="coder").client
    tasks = [{"id": "build", "role": "coder", "title": None, "depends_on": None}, task("test", "build")]
    assert result(lead, "add_tasks", tasks=tasks, board=None)["added"] == ["build", "test"]
    assert result(lead, "claim_task", id=None, wait_ms=10) == {"task": None}
    claims = [coder.post("/v1/tools/claim_task?idempotency_key=once")["result"]["task"] for _ in range(2)]
    assert pluck(claims, "id") == ["build"] * 2
    shown = result(lead, "list_tasks")["tasks"]
    assert [(each["state"], each["holder"], each["blocked_by"]) for each in shown] == [
        ("RUNNING", "coder", []),
        ("PENDING", "", ["build"]),
    ]

    for name, fields, named in [
        ("finish_task", {"id": "build"}, "`coder`"),
        ("finish_task", {"id": "build", "outcome": "finished"}, "done"),
        ("claim_task", {"id": "build"}, "`coder`"),
        ("claim_task", {"id": "biuld"}, "biuld"),
        ("add_tasks", {"tasks": [task("ship", "tset")]}, "`test`"),
        ("add_tasks", {"tasks": [{"title": "No id"}]}, "id"),
        ("list_tasks", {"board": "my board"}, "board"),
    ]:
        names_all(use(lead, name, **fields)["text"], named)
    assert result(coder, "finish_task", id="build", outcome=None, result="built")["state"] == "SUCCEEDED"
    assert result(lead, "claim_task", wait_ms=25_000)["task"]["parent_results"] == {"build": "built"}
    assert result(lead, "finish_task", id="test", outcome="released")["state"] == "READY"


def test_the_tools_list_a_long_board_in_pages(lead):
    ids = [f"t{number}" for number in range(250)]
    add(lead, *map(task, ids), board="long")
    seen, token = [], None
    while token != "":
        page = result(lead, "list_tasks", board="long", page_token=token)
        seen += pluck(page["tasks"], "id")
        token = page["next_page_token"]
    assert seen == ids


def test_reach_tasks_takes_a_board_from_its_first_task_to_its_close(lead, reach):
    assert reach("tasks").stdout == "No task.\n"
    reach("tasks", "add", "build", "Build it", "--description", "Use make.\nThen rest.")
    reach("tasks", "add", "test", "--title", "Test it", "--role", "tester", "--depends-on", "build")
    names_all(reach("tasks", "add", "build", code=2).stderr, "`build`")
    names_all(reach("tasks", "claim", "--as", "ana").stdout, "build: Build it", "  Then rest.")
    assert reach("tasks", "claim", "--wait", "10ms", code=1).stdout == "No task is ready.\n"
    header, build, test = reach("tasks").stdout.splitlines()
    assert (header.split()[:3], build.split()[::2][:2]) == (["TASK", "STATE", "HOLDER"], ["build", "ana"])
    names_all(test, "tester", "Test it", "blocked by build")

    names_all(reach("tasks", "finish", "build", code=1).stderr, "PERMISSION_DENIED", "`ana`")
    reach("tasks", "finish", "build", "--as", "ana", "--outcome", "failed", "--result", '"no compiler"')
    names_all(reach("tasks", "list").stdout, "no compiler")
    assert reach.json("tasks", "release", "build")["state"] == "READY"
    assert reach.json("tasks", "claim", "build")["task"]["holder"] == "lead"
    reach("tasks", "finish", "build", "--result", "@" + reach.write("result.json", '\ufeff{"files": 3}\r\n'))
    names_all(reach("tasks", "claim", "test").stdout, "results before it", '"files"')

    run_id = reach.json("tasks", "close")["run_id"]
    names_all(reach("tasks").stdout, f"reach tasks --board {run_id}")
    assert pluck(reach.json("tasks", "--board", run_id)["tasks"], "state") == ["SUCCEEDED", "RUNNING"]
    reach("tasks", "add", "other", "--board", "side")
    assert list(listed(lead, board="side")) == ["other"]
    for form in ["timeline", "mermaid"]:
        names_all(reach("runs", "show", run_id, "--format", form).stdout, "build", "test")


def test_reach_runs_adds_to_an_open_run_and_its_watcher_follows(lead, join, reach):
    join("w", {"echo": lambda attempt: attempt.payload})
    run_id = reach("run", reach.write("open.yaml", "open: true\n"), "--detach").stdout.strip()
    watcher = reach.start("runs", "watch", run_id)
    more = (
        "\ufeffnodes:\r\n  - {id: a, intent: echo}\r\n  - {id: b, intent: echo, depends_on: [a], payload: {n: 7}}\r\n"
    )
    names_all(reach("runs", "add", run_id, reach.write("more.yaml", more)).stdout, "2 nodes")
    names_all(reach("runs", "add", run_id, "more.yaml", code=2).stderr, "more.yaml", "`a`")
    names_all(reach("runs", "show", run_id).stdout, "open for more nodes")
    reach("runs", "close", run_id)
    assert watcher.wait() == 0
    names_all(watcher.stdout, '"n"', "7")
    names_all(reach("runs", "add", run_id, "more.yaml", code=1).stderr, "ALREADY_RESOLVED")
