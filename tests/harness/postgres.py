"""PostgreSQL for tests: a database on the shared server, or a server that a test may stop."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from harness.process import reserved_address

# PostgreSQL refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None


def postgres_url():
    assert "TEST_DATABASE_URL" in os.environ, "this test needs PostgreSQL; run it under scripts/with-services"
    return os.environ["TEST_DATABASE_URL"]


def psql(statement, url=None):
    """Runs a statement, and returns its rows as lines, with `|` between the columns."""
    command = ["psql", "--no-psqlrc", "--no-align", "--tuples-only", url or postgres_url(), "-c", statement]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@contextlib.contextmanager
def new_database():
    """The URL of an empty database on the shared server."""
    name = f"reach_{uuid.uuid4().hex}"
    psql(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(postgres_url())._replace(path=f"/{name}").geturl()
    finally:
        psql(f"DROP DATABASE {name} WITH (FORCE)")


class Postgres(contextlib.ExitStack):
    """A running server of its own, at `url`."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="reach-postgres-")))
        if OWNER:
            shutil.chown(self.folder, OWNER)
        self.address = self.enter_context(reserved_address())
        self.url = f"postgres://reach@{self.address}/postgres"
        self._run("initdb", "--username", "reach", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync")
        self.start()
        self.callback(lambda: self.running and self.stop())

    def start(self):
        host, port = self.address.split(":")
        options = f"-h {host} -p {port} -k '' -c max_connections=200"
        self._run("pg_ctl", "--log", "postgres.log", "--options", options, "--wait", "start")
        self.running = True

    def stop(self, mode="immediate"):
        """The default mode is a crash, after which the server has to recover."""
        self._run("pg_ctl", "--mode", mode, "--wait", "stop")
        self.running = False

    def _run(self, program, *arguments):
        command = [Path(shutil.which("initdb")).resolve().with_name(program), "--pgdata", "data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self.folder, user=OWNER)
