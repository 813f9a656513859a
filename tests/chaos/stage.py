"""What the faults strike: a hub, its stores and its agents, with a relay on every link."""

import shutil
import sys

from chaos.plan import AGENTS, BEHIND_GATEWAY, CLIENTS, DEV, HEARTBEAT_S, LOST_S, REPLICAS
from chaos.relay import Relay

from harness import ROOT, SERVICES, Cluster, Embedded, Hub, Postgres, Process, binary, psql


class Stage(Hub):
    """`links` has the relays, and `programs` every process but PostgreSQL. Journals go in the folder `logs`."""

    def __init__(self, logs):
        self.logs, self.links, self.paused = logs, {}, set()
        super().__init__(heartbeat_interval_ms=int(HEARTBEAT_S * 1000), heartbeat_timeout_ms=int(LOST_S * 1000))
        self.programs = dict(self.processes)

    def run_module(self, name, module, *arguments):
        command = [sys.executable, "-m", f"chaos.{module}", self.logs, *arguments]
        self.programs[name] = self.enter_context(Process(*command, cwd=ROOT / "tests"))
        return self.programs[name]

    def start_agents(self):
        for name, transport in AGENTS.items():
            self.run_module(name, "agent", name, transport, self.links[name].address)
        for name in AGENTS:
            self.programs[name].wait_for_output("has registered")

    def save_output(self):
        for name, process in self.programs.items():
            (self.logs / f"{name}.log").write_text(process.stdout + process.stderr)

    def save_ledger(self):
        """Keeps what the routers have stored, for whoever looks into a breach."""
        raise NotImplementedError

    def _link(self, name, targets):
        self.links[name] = self.enter_context(Relay(self._reserve_address(), targets))
        return self.links[name].address


class EmbeddedStage(Stage, Embedded):
    """One `reach dev` on SQLite."""

    def save_ledger(self):
        self.kill()
        for path in self.folder.glob("*.db*"):
            shutil.copy(path, self.logs)

    def _launch(self):
        # An empty folder spares each start the loading of a model.
        (self.folder / "no-model").mkdir()
        self.env["REACH_EMBEDDING_MODEL"] = self.folder / "no-model"
        url = super()._launch()
        for name in [*CLIENTS, *AGENTS]:
            self._link(name, lambda: [self.urls[DEV].removeprefix("http://")])
        return url


class ClusterStage(Stage, Cluster):
    """Two replicas of each service, on PostgreSQL and Redis."""

    def __init__(self, logs):
        super().__init__(logs)
        self.programs["redis"] = self.redis

    def save_ledger(self):
        ledger = "SELECT encode(call_key, 'escape'), version, agent_id, router_id, expires_at FROM calls"
        (self.logs / "ledger.txt").write_text(psql(ledger, self.database_url))

    def save_output(self):
        super().save_output()
        (self.logs / "postgres.log").write_text((self.postgres.folder / "postgres.log").read_text())

    def _launch(self):
        self.postgres = self.enter_context(Postgres())
        self.database_url = self.postgres.url
        self._open_stores()
        addresses = {name: self._reserve_address() for names in REPLICAS.values() for name in names}
        own = {name: {} for name in addresses}
        for name in BEHIND_GATEWAY:
            front = self._link(f"to {name}", lambda name=name: [addresses[name]])
            database = self._link(f"{name} to postgres", lambda: [self.postgres.address])
            own[name]["REACH_ADVERTISE_URL"] = f"http://{front}"
            own[name]["DATABASE_URL"] = self.postgres.url.replace(self.postgres.address, database)
        for service in SERVICES[:-1]:
            urls = ",".join(own[name]["REACH_ADVERTISE_URL"] for name in REPLICAS[service])
            self.env[f"REACH_{service.removeprefix('protocol-').upper()}_URL"] = urls
        for service, names in REPLICAS.items():
            for name in names:
                self._serve(name, addresses[name], binary(f"reach-{service}"), **own[name])
        # Each prefers one gateway. As a balancer with health checks would, it passes over one that is paused.
        for name in [*CLIENTS, *AGENTS]:
            order = REPLICAS["gateway"][:: 1 if name in {"client-1", "agent-1", "agent-4"} else -1]
            self._link(name, lambda order=order: [addresses[g] for g in sorted(order, key=self.paused.__contains__)])
        return self.urls["gateway"]


STAGES = {"postgres": ClusterStage, "sqlite": EmbeddedStage}
