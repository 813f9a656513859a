"""One seed, from an empty database to the checker's verdict."""

import signal
from collections import Counter
from dataclasses import dataclass

from chaos import graph_rules, limit_rules, loop_rules, output_rules, task_rules
from chaos.attempts import Attempts
from chaos.checker import asker, check
from chaos.faults import Striker
from chaos.journal import History
from chaos.load import SETTLE_S
from chaos.outcomes import outcomes
from chaos.plan import CLIENTS
from chaos.stage import STAGES
from chaos.work import ANSWERS

WORK = {
    "call": "calls",
    "run": "runs",
    "request": "requests",
    "message": "messages",
    "start": "attempts",
    "intrusion": "intrusions",
    "loop": "loops",
    "limited": "limited calls",
    "family": "families",
    "board": "boards",
}


@dataclass
class Report:
    breaches: dict
    faults: Counter
    work: Counter
    outcomes: Counter
    # Why handlers started again.
    repeats: Counter
    # How requests stood at the end, by what made them.
    requests: Counter
    # What the durable handlers did, and what befell them.
    loops: Counter
    # What the readers of streams met, and how much usage was checked.
    output: Counter
    # How far the limits were put to the test.
    limits: Counter
    # What the schedules and the child runs did.
    graphs: Counter
    # What befell the tasks.
    tasks: Counter
    # How many attempts got a payload that the approver had edited.
    edited: int
    # From the healing of the last fault to the end of all work.
    settled_s: float

    @classmethod
    def of(cls, history):
        healed = max(each.t for each in history["call"][:1] + history["fault"])
        return cls(
            check(history),
            Counter(f"{fault.action} {fault.subject}" for fault in history["fault"]),
            Counter({title: len(history[event]) for event, title in WORK.items()}),
            Counter("succeeded" if isinstance(seen[0], dict) else seen[0] for seen in outcomes(history).values()),
            Counter(cause or "unexplained" for _, cause, _ in Attempts(history).repeats()),
            Counter(f"{each.status} of {asker(each)}" for each in history["listed"]),
            loop_rules.tally(history),
            output_rules.tally(history),
            limit_rules.tally(history),
            graph_rules.tally(history),
            task_rules.tally(history),
            sum(each.payload.get("amount") == ANSWERS["edit"][1]["amount"] for each in history["start"]),
            max([0, *(each.t - healed for each in history["done"])]),
        )


def run(seed, logs, disturb, store="postgres"):
    """Puts a stage under load for as long as `disturb(striker)` takes, and checks the journals in the folder `logs`."""
    with STAGES[store](logs) as stage:
        try:
            stage.start_agents()
            doors = [f"{transport}={stage.links[name].address}" for name, transport in CLIENTS.items()]
            clients = stage.run_module("clients", "load", seed, *doors)
            clients.wait_for_output("under way")
            striker = Striker(stage)
            disturb(striker)
            striker.note_exits("clients")
            clients.signal(signal.SIGTERM)
            clients.wait(4 * SETTLE_S)
            striker.note_exits(*stage.programs.keys() - {"clients"})
            stage.save_ledger()
        finally:
            stage.save_output()
    return Report.of(History.read(logs))
