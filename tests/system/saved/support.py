"""What the tests of saved graphs share."""

from datetime import datetime

from harness import wait_for
from system.support import pluck

EVERY_SECOND = {"cron": "* * * * * *"}


def save(client, name, nodes, **graph):
    return client.post("/v1/graphs", graph_name=name, nodes=nodes, **graph)


def start(client, name, **fields):
    """Starts a run of a saved graph, and returns its id."""
    return client.post(f"/v1/graphs/{name}/runs", fields)["run_id"]


def retry(client, run_id, **how):
    """Retries a run, and returns it once it has ended again."""
    client.post(f"/v1/runs/{run_id}/retry", how)
    return client.ended(run_id)


def runs_of(client, name):
    """The runs of a graph, oldest first."""
    return [run for run in reversed(client.get("/v1/runs")["runs"]) if run["graph_name"] == name]


def only_run(client, name):
    """Waits until a graph has a run, checks that it has no other, and returns it."""
    [run] = wait_for(lambda: runs_of(client, name))
    return run


def at_least(client, name, count):
    """Waits until a graph has `count` runs, and returns all that it has."""
    return wait_for(lambda: runs_of(client, name), lambda runs: len(runs) >= count, every=0.1)


def seconds(time):
    return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()


def check_each_time_is_accounted_for(client, name):
    """Checks that every second from the first run to the last has one run or one skip. Returns the skips."""
    times = sorted(map(seconds, pluck(runs_of(client, name), "scheduled_for")))
    skips = client.get(f"/v1/graphs/{name}")["skips"]
    skipped = [
        time for skip in skips for time in range(int(seconds(skip["first_time"])), int(seconds(skip["last_time"])) + 1)
    ]
    # Only the latest skips are kept.
    first = min(skipped) if len(skips) == 20 else times[0]
    seen = sorted(time for time in times + skipped if first <= time <= times[-1])
    assert seen == list(range(int(first), int(times[-1]) + 1)), skips
    return skips
