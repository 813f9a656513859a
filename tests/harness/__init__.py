"""What tests need to drive real Reach processes from outside. `harness.fixtures` offers it to every pytest suite."""

from harness.agent import Attempt, Decline, Fail, RawAgent, Skill
from harness.client import Client, HubError, refused
from harness.hub import MODEL, SERVICES, Cluster, Embedded, Hub
from harness.postgres import Postgres, new_database, psql
from harness.process import ROOT, Process, binary, environment, freeze, reserved_address
from harness.proxy import Proxy
from harness.reach import Reach
from harness.sides import Sides
from harness.waiting import background, stays, wait_for

__all__ = [
    "MODEL",
    "ROOT",
    "SERVICES",
    "Attempt",
    "Client",
    "Cluster",
    "Decline",
    "Embedded",
    "Fail",
    "Hub",
    "HubError",
    "Postgres",
    "Process",
    "Proxy",
    "RawAgent",
    "Reach",
    "Sides",
    "Skill",
    "background",
    "binary",
    "environment",
    "freeze",
    "new_database",
    "psql",
    "refused",
    "reserved_address",
    "stays",
    "wait_for",
]
