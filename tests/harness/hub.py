"""A hub as real processes: `reach dev` on SQLite, or the five binaries on PostgreSQL and Redis."""

import contextlib
import os
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from harness.client import Client
from harness.process import Process, binary
from harness.waiting import wait_for

SERVICES = ["registry", "protocol-tracker", "router", "scheduler", "gateway"]


class Hub(contextlib.ExitStack):
    """A running hub at `url`. Closing it leaves nothing behind.

    A setting is a `REACH_*` variable in lower case and without the prefix: `Embedded(heartbeat_interval_ms=100)`.
    """

    def __init__(self, **settings):
        super().__init__()
        self.env = {f"REACH_{name.upper()}": value for name, value in settings.items()}
        self.processes, self.urls = {}, {}
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="reach-hub-")))
            self.url = self._launch()
            self._wait_until_ready()
            on_failure.pop_all()

    def client(self, name="lead", team="default"):
        return self.enter_context(Client(self.url, name, team))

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
        # A socket that is bound and does not listen lets a server with SO_REUSEADDR in, and keeps the kernel from
        # giving the port to anyone else while that server is down.
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"

    def _serve(self, name, address, *command):
        self.urls[name] = f"http://{address}"
        self.processes[name] = self.enter_context(Process(*command, "--listen", address, env=self.env))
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

        with httpx.Client(trust_env=False) as http:
            wait_for(unready, lambda logs: not logs, timeout=60)


class Embedded(Hub):
    """`reach dev` on SQLite. Its one process is named `dev`."""

    def _launch(self):
        return self._serve("dev", self._reserve_address(), binary("reach"), "dev", "--data-dir", self.folder)


class Cluster(Hub):
    """One replica of each of `SERVICES`, on a new database of `TEST_DATABASE_URL`'s server and a Redis of its own."""

    def add_replica(self, service):
        """Starts one more replica, which the other services do not know of. Returns its URL."""
        url = self._serve(f"{service}-{len(self.processes)}", self._reserve_address(), binary(f"reach-{service}"))
        self._wait_until_ready()
        return url

    def drop_database_connections(self):
        """Ends every session of the hub's, as a restart of PostgreSQL would."""
        psql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{self._database}'")

    def _launch(self):
        self._open_stores()
        addresses = {service: self._reserve_address() for service in SERVICES}
        for service in SERVICES[:-1]:
            self.env[f"REACH_{service.removeprefix('protocol-').upper()}_URL"] = f"http://{addresses[service]}"
        for service, address in addresses.items():
            self._serve(service, address, binary(f"reach-{service}"))
        return self.urls["gateway"]

    def _open_stores(self):
        self._database = f"reach_{uuid.uuid4().hex}"
        psql(f"CREATE DATABASE {self._database}")
        self.callback(psql, f"DROP DATABASE {self._database} WITH (FORCE)")
        self.env["DATABASE_URL"] = urlsplit(postgres_url())._replace(path=f"/{self._database}").geturl()

        host, port = self._reserve_address().split(":")
        self.redis = self.enter_context(
            Process("redis-server", "--bind", host, "--port", port, "--save", "", cwd=self.folder)
        )
        self.redis.wait_for_output("Ready to accept connections")
        self.env["REDIS_URL"] = f"redis://{host}:{port}"


def postgres_url():
    assert "TEST_DATABASE_URL" in os.environ, "this test needs PostgreSQL; run it under scripts/with-services"
    return os.environ["TEST_DATABASE_URL"]


def psql(statement):
    subprocess.run(["psql", "--no-psqlrc", postgres_url(), "-c", statement], check=True, stdout=subprocess.DEVNULL)
