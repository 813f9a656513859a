"""What tests need to drive real Reach processes from outside. `harness.fixtures` offers it to every pytest suite."""

from harness.agent import Attempt, Decline, Fail, RawAgent, RetryAfter, Skill
from harness.client import Client, HubError, refused
from harness.hub import MODEL, SERVICES, Cluster, Embedded, Hub
from harness.postgres import Postgres, new_database, psql
from harness.process import ROOT, Process, binary, environment, freeze, reserved_address
from harness.proxy import Proxy
from harness.reach import Reach
from harness.sides import Sides
from harness.waiting import background, stays, wait_for
from harness.watching import Watcher, events_path, open_stream, read_stream, standing, texts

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
    "RetryAfter",
    "Sides",
    "Skill",
    "Watcher",
    "background",
    "binary",
    "environment",
    "events_path",
    "freeze",
    "new_database",
    "open_stream",
    "psql",
    "read_stream",
    "refused",
    "reserved_address",
    "standing",
    "stays",
    "texts",
    "wait_for",
]
