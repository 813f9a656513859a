"""Which fault strikes what, and when. It follows from the seed alone."""

import random
from dataclasses import dataclass

from harness import SERVICES

HEARTBEAT_S = 1.5
# The heartbeat timeout. A router's or gateway's lease is then 1.2 s, and a scheduler's is always 3 s.
LOST_S = 3 * HEARTBEAT_S
# An agent's `drain_timeout_ms`, by default.
DRAIN_S = 30
# The least time between two faults of one target, so that an agent's brief ones do not add up to a loss.
REST_S = 2

REPLICAS = {service: [service, f"{service}-2"] for service in SERVICES}
AGENTS = {"agent-1": "grpc", "agent-2": "http+ws", "agent-3": "grpc", "agent-4": "http+ws"}
CLIENTS = {"client-1": "grpc", "client-2": "http+ws"}
BEHIND_GATEWAY = [name for service in SERVICES[:-1] for name in REPLICAS[service]]
LINKS = {
    "service link": [f"to {name}" for name in BEHIND_GATEWAY],
    "database link": [f"{name} to postgres" for name in BEHIND_GATEWAY],
    "client link": list(CLIENTS),
}

PAST_THE_TIMEOUT = (LOST_S + 0.5, LOST_S + 2)
# For each action and subject: its targets, and the least and most seconds that it lasts.
KINDS = {
    **{(action, service): (REPLICAS[service], (0.1, 3)) for action in ["kill", "term"] for service in SERVICES},
    **{("pause", service): (REPLICAS[service], (1.5, 6)) for service in SERVICES},
    ("pause", "scheduler"): (REPLICAS["scheduler"], (3.5, 6)),
    ("kill", "agent"): (list(AGENTS), (0.1, LOST_S + 2)),
    ("term", "agent"): (list(AGENTS), (0.1, 1)),
    ("pause", "agent"): (list(AGENTS), PAST_THE_TIMEOUT),
    ("isolate", "agent"): (list(AGENTS), PAST_THE_TIMEOUT),
    ("cut", "agent link"): (list(AGENTS), (0, 0)),
    ("stall", "agent link"): (list(AGENTS), (0.2, 0.7)),
    **{("cut", link): (targets, (0, 0)) for link, targets in LINKS.items()},
    **{("stall", link): (targets, (0.5, 5)) for link, targets in LINKS.items()},
    ("crash", "postgres"): (["postgres"], (0.1, 2)),
    ("restart", "postgres"): (["postgres"], (0.1, 1)),
    ("flush", "redis"): (["redis"], (0, 0)),
    ("kill", "redis"): (["redis"], (1, 6)),
}
# The one process of `reach dev`.
DEV = "dev"
EMBEDDED_KINDS = {
    ("kill", "hub"): ([DEV], (0.1, 3)),
    ("term", "hub"): ([DEV], (0.1, 1)),
    ("pause", "hub"): ([DEV], (1.5, 6)),
    **{kind: how for kind, how in KINDS.items() if kind[1] in {"agent", "agent link", "client link"}},
}


@dataclass(frozen=True)
class Store:
    """What can go wrong with a hub on one store."""

    kinds: dict
    # How many replicas are killed for good. One agent always is.
    doomed_replicas: int
    # How many faults a seed has by default, and the mean seconds between them.
    faults: int
    pace: float


# One process has room for fewer faults than ten, since those of one target never overlap.
STORES = {"postgres": Store(KINDS, 2, 50, 0.8), "sqlite": Store(EMBEDDED_KINDS, 0, 25, 1.6)}


@dataclass(frozen=True, order=True)
class Fault:
    at: float
    action: str
    subject: str
    target: str
    seconds: float = 0
    # For a stall: what it holds back, and whether it ends in a cut.
    directions: tuple = ("up", "down")
    then_cut: bool = False

    def clashes_with(self, other):
        if other.action == "destroy":
            # The replica that is left has to take over as it is, with no restart to help it.
            twin = other.subject == self.subject != "agent" and self.action in {"kill", "term"}
            # A fault on a dead process's link would strike nothing.
            own = self.target in {other.target, f"to {other.target}", f"{other.target} to postgres"}
            return (twin or own) and self.at + self.seconds + REST_S > other.at
        first, second = sorted([self, other])
        return other.target == self.target and first.at + first.seconds + REST_S > second.at


def plan(seed, count, seconds, store=STORES["postgres"]):
    """`count` faults within `seconds`, in order. No kind comes twice while another is missing."""
    rng = random.Random(seed)
    doomed = [(service, rng.choice(REPLICAS[service])) for service in rng.sample(SERVICES, store.doomed_replicas)]
    doomed.append(("agent", rng.choice(list(AGENTS))))
    kinds = rng.sample(list(store.kinds), len(store.kinds))
    faults = [Fault(rng.uniform(0.6, 0.9) * seconds, "destroy", *victim) for victim in doomed][:count]
    for _ in range(1000 * count):
        if len(faults) < count:
            kind = kinds[-1] if kinds else rng.choice(list(store.kinds))
            fault = draw(rng, *kind, *store.kinds[kind], seconds)
            if not any(map(fault.clashes_with, faults)):
                faults.append(fault)
                del kinds[-1:]
    assert len(faults) == count, f"{count} faults do not fit in {seconds} s"
    return sorted(faults)


def draw(rng, action, subject, targets, span, within):
    seconds = rng.uniform(*span)
    directions = rng.choice([("up",), ("down",), ("up", "down")]) if action == "stall" else ("up", "down")
    at = rng.uniform(0, max(within - seconds, 0))
    return Fault(at, action, subject, rng.choice(targets), seconds, directions, rng.random() < 0.5)
