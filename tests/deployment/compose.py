"""The compose file, as `docker-compose` reads it, and its services as processes."""

import json
import re
import subprocess

from harness import ROOT, Hub, Postgres, Process, binary, psql

# Where each image listens. A URL in the file that has another port leads nowhere.
PORTS = {"postgres": 5432, "redis": 6379, "jaeger": 4318}
SERVICE_PORT = 8080


def read_services():
    command = ["docker-compose", "--file", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command))["services"]


class Composed(Hub):
    """Each program has the file's settings for it, with an address on loopback in place of each service's name."""

    def __init__(self, jaeger_url):
        self._services = read_services()
        self._addresses = {"jaeger": jaeger_url.removeprefix("http://")}
        super().__init__()

    def _launch(self):
        self._start_postgres()
        self._start_redis()
        built = {name: service for name, service in self._services.items() if "build" in service}
        self._addresses |= {name: self._reserve_address() for name in built}
        for name, service in built.items():
            env = {variable: self._on_loopback(value) for variable, value in service["environment"].items()}
            # The router's image has a model. An empty folder spares the loading of one.
            env["REACH_EMBEDDING_MODEL"] = self.folder
            self._serve(name, self._addresses[name], binary(service["build"]["target"]), **env)
        return self.urls["reach-gateway"]

    def _start_postgres(self):
        """Does what the image does: it makes the user, and a database of the same name, and asks for the password."""
        settings = self._services["postgres"]["environment"]
        user = settings["POSTGRES_USER"]
        postgres = self.enter_context(Postgres())
        psql(f"ALTER USER {user} PASSWORD '{settings['POSTGRES_PASSWORD']}'", postgres.url)
        psql(f"CREATE DATABASE {user}", postgres.url)
        postgres.stop("fast")
        (postgres.folder / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")
        postgres.start()
        self._addresses["postgres"] = postgres.address

    def _start_redis(self):
        self._addresses["redis"] = self._reserve_address()
        host, port = self._addresses["redis"].split(":")
        command = ["redis-server", *self._services["redis"]["command"], "--bind", host, "--port", port]
        self.enter_context(Process(*command, cwd=self.folder)).wait_for_output("Ready to accept connections")

    def _on_loopback(self, value):
        url = re.fullmatch(r"(?P<start>\w+://(.*@)?)(?P<host>[\w-]+)(:(?P<port>\d+))?(?P<path>/.*)?", value)
        if not url:
            return value
        assert url["host"] in self._services, value
        assert int(url["port"] or PORTS[url["host"]]) == PORTS.get(url["host"], SERVICE_PORT), value
        return url["start"] + self._addresses[url["host"]] + (url["path"] or "")
