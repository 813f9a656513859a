"""A hub as real processes: `reach dev` on SQLite, or the five binaries on PostgreSQL and Redis."""

import contextlib
import tempfile
from pathlib import Path

import httpx

from harness.client import Client
from harness.postgres import new_database, psql
from harness.process import Process, binary, reserved_address
from harness.waiting import wait_for

SERVICES = ["registry", "protocol-tracker", "router", "scheduler", "gateway"]
MODEL = "ibm-granite/granite-embedding-107m-multilingual"


class Hub(contextlib.ExitStack):
    """A running hub at `url`. Closing it leaves nothing behind.

    A setting is a `REACH_*` variable in lower case and without the prefix: `Embedded(heartbeat_interval_ms=100)`.
    One in upper case is a variable as it stands. With `tls_cert`, every URL is `https://`.
    """

    def __init__(self, **settings):
        super().__init__()
        self.env = {name if name.isupper() else f"REACH_{name.upper()}": value for name, value in settings.items()}
        self.processes, self.urls = {}, {}
        self._scheme = "https" if "REACH_TLS_CERT" in self.env else "http"
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="reach-hub-")))
            self.url = self._launch()
            self._wait_until_ready()
            on_failure.pop_all()

    def client(self, name="lead", team="default", token=None):
        return self.enter_context(Client(self.url, name, team, token))

    def kill(self, *names):
        """`kill -9` of the named services, or of all."""
        for name in names or self.processes:
            self.processes[name].kill()

    def start(self):
        """Starts whatever has ended, on the port and the data that it had."""
        for process in self.processes.values():
            if not process.running:
                process.start()
        self._wait_until_ready()

    def restart(self, *names):
        self.kill(*names)
        self.start()

    @property
    def log(self):
        return "".join(process.stderr for process in self.processes.values())

    def _launch(self):
        """Starts the processes, and returns the hub's one address."""
        raise NotImplementedError

    def _reserve_address(self):
        return self.enter_context(reserved_address())

    def _serve(self, name, address, *command, **env):
        self.urls[name] = f"{self._scheme}://{address}"
        self.processes[name] = self.enter_context(Process(*command, "--listen", address, env=self.env | env))
        return self.urls[name]

    def _wait_until_ready(self):
        def ready(name):
            process = self.processes[name]
            assert process.running, f"{name} has ended:\n{process.stderr}"
            with contextlib.suppress(httpx.TransportError):
                return http.get(f"{self.urls[name]}/readyz").status_code == 200
            return False

        def unready():
            return {name: self.processes[name].stderr[-500:] for name in self.processes if not ready(name)}

        with httpx.Client(trust_env=False, verify=False) as http:
            wait_for(unready, lambda logs: not logs, timeout=60)


class Embedded(Hub):
    """`reach dev` on SQLite. Its one process is named `dev`."""

    def _launch(self):
        return self._serve("dev", self._reserve_address(), binary("reach"), "dev", "--data-dir", self.folder)


class Cluster(Hub):
    """`replicas` of each of `SERVICES`, with a Redis of their own, on `database_url` or else on a new database.

    Processes are named `router`, `router-2` and so on. `url` is the first gateway's, and `urls` has every process's.
    Routers have no model, unless `embedding_model` is `MODEL`.
    """

    def __init__(self, replicas=1, database_url=None, **settings):
        self._replicas, self.database_url = replicas, database_url
        super().__init__(**settings)

    def add_replica(self, service, address=None, **env):
        """Starts one more replica, which is not in the other services' settings. Returns its URL."""
        name = f"{service}-{len(self.replicas(service)) + 1}"
        url = self._serve(name, address or self._reserve_address(), binary(f"reach-{service}"), **env)
        self._wait_until_ready()
        return url

    def replicas(self, service):
        """The names of a service's processes."""
        return [name for name in self.processes if name.startswith(service)]

    def drop_database_connections(self):
        """Ends every session of the hub's, as a restart of PostgreSQL would."""
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        psql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}", self.database_url)

    def _launch(self):
        self._open_stores()
        addresses = {service: [self._reserve_address() for _ in range(self._replicas)] for service in SERVICES}
        for service in SERVICES[:-1]:
            urls = ",".join(f"{self._scheme}://{address}" for address in addresses[service])
            self.env.setdefault(f"REACH_{service.removeprefix('protocol-').upper()}_URL", urls)
        for service in SERVICES:
            for number, address in enumerate(addresses[service], 1):
                self._serve(f"{service}-{number}".removesuffix("-1"), address, binary(f"reach-{service}"))
        return self.urls["gateway"]

    def _open_stores(self):
        self.database_url = self.database_url or self.enter_context(new_database())
        self.env["DATABASE_URL"] = self.database_url
        # An empty folder spares each router the loading of a model.
        self.env.setdefault("REACH_EMBEDDING_MODEL", self.folder)

        host, port = self._reserve_address().split(":")
        self.redis = self.enter_context(
            Process("redis-server", "--bind", host, "--port", port, "--save", "", cwd=self.folder)
        )
        self.redis.wait_for_output("Ready to accept connections")
        self.env["REDIS_URL"] = f"redis://{host}:{port}"
