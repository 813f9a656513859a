"""The routes of tasks, for a member."""

from harness import wait_for


def task(task_id, *parents, **fields):
    return {"id": task_id, "title": f"Do {task_id}", "depends_on": parents, **fields}


def task_node(node_id, *parents, role="", **fields):
    return {"id": node_id, "task": {"title": f"Do {node_id}", "role": role}, "depends_on": parents, **fields}


def add(client, *tasks, **fields):
    """Returns the id of the board's run."""
    return client.post("/v1/tasks", tasks=tasks, **fields)["run_id"]


def claim(client, task_id="", **fields):
    """Returns the task, or None."""
    return client.post("/v1/tasks/claim", id=task_id, **fields)["task"]


def finish(client, task_id, **fields):
    return client.post("/v1/tasks/finish", id=task_id, **fields)


def release(client, task_id, **fields):
    return client.post("/v1/tasks/release", id=task_id, **fields)


def close(client, **fields):
    return client.post("/v1/tasks/close", fields)


def do(client, task_id, board="", **ending):
    """Claims a task and finishes it."""
    assert claim(client, task_id, board=board, wait_ms=25_000)
    return finish(client, task_id, board=board, **ending)


def listed(client, **query):
    """A board's tasks, as a dict by id."""
    return {found["id"]: found for found in client.get("/v1/tasks", **query)["tasks"]}


def task_states(client, **query):
    return {task_id: found["state"] for task_id, found in listed(client, **query).items()}


def task_when(client, task_id, state):
    """Waits until a task is in this state, and returns it."""
    return wait_for(lambda: listed(client)[task_id], lambda found: found["state"] == state, every=0.05)
