"""The saved graphs of the load, and the skills that serve them and the boards.

A family is a call or a run that a client makes, with all the child runs beneath it. They share a label.
"""

from dataclasses import dataclass

from chaos.work import OPTIONS

# The skills: the node of a scheduled run, the node of a child run, a handler that calls a graph, every `on_failure`,
# and a handler that claims a task.
TICK, PART, PARENT, ALARM, HOLDER = "tick", "part", "parent", "alarm", "holder"
# The graph `MIDDLE` calls the graph `CHILD`.
CHILD, MIDDLE = "child_graph", "middle_graph"
FAMILY = "family"
PERIOD_S = 2
# For each scheduled graph: its `overlap`, and how long its node works.
SCHEDULES = {"overlapping": ("allow", 100), "skipping": ("skip", 1000 * PERIOD_S + 200)}
KEPT_SKIPS = 20
# How long the hub has, once the last fault has healed, to stop a child run, call an `on_failure` or free a task.
PATIENCE_S = 30
# This work is a chain of short calls. On a slow machine, each would wait behind the whole queue of the other work.
URGENT = OPTIONS | {"priority": "high"}


@dataclass(frozen=True)
class Plot:
    """What becomes of a family."""

    # What calls the graph: a `client`, a `node`, a `handler`, or a `node's handler`.
    caller: str
    # How the family ends at first.
    ending: str
    is_retried: bool = False

    @property
    def is_run(self):
        return self.caller.startswith("node")


# Families take these in turn, so that even a short run has the first few.
PLOTS = [
    Plot("node", "CANCELLED"),
    Plot("node", "FAILED", is_retried=True),
    Plot("handler", "CANCELLED"),
    Plot("handler", "FAILED", is_retried=True),
    Plot("node", "TIMED_OUT"),
    Plot("node's handler", "CANCELLED", is_retried=True),
    Plot("handler", "TIMED_OUT"),
    Plot("client", "SUCCEEDED"),
    Plot("node", "CANCELLED", is_retried=True),
    Plot("node's handler", "TIMED_OUT"),
    Plot("client", "CANCELLED"),
    Plot("node's handler", "FAILED", is_retried=True),
    Plot("node", "TIMED_OUT", is_retried=True),
    Plot("client", "TIMED_OUT"),
    Plot("node's handler", "CANCELLED"),
    Plot("node", "FAILED"),
    Plot("handler", "SUCCEEDED"),
]


class Marks:
    """Files by which clients and handlers tell each other how far their work has come, apart from the hub."""

    def __init__(self, logs):
        self._folder = logs / "marks"
        self._folder.mkdir(exist_ok=True)

    def set(self, name, mark):
        (self._folder / f"{name} {mark}").touch()

    def has(self, name, mark):
        return (self._folder / f"{name} {mark}").exists()


def scheduled_graph(name, description):
    overlap, ms = SCHEDULES[name]
    return {
        "graph_name": name,
        "description": description,
        "schedule": {"cron": f"*/{PERIOD_S} * * * * *", "overlap": overlap},
        "nodes": [{"id": "tick", "intent": TICK, "payload": {"ms": ms}, **URGENT}],
    }


def family_graph(graph_name, intent, **node_options):
    """A graph of one node, which hands the run's input on to `intent`."""
    mapping = {field: f"input.{field}" for field in ["name", "ending", "graph", "retries"]}
    return {
        "graph_name": graph_name,
        "nodes": [{"id": "only", "intent": intent, "data_mapping": mapping, **URGENT, **node_options}],
        "on_failure": {"intent": ALARM, "data_mapping": {"name": "input.name"}, **URGENT},
    }
