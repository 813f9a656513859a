"""The form in which the numbered folders hold a hub's data."""

import gzip
import re
import subprocess
import tarfile

from stored.tables import empty

from harness import Cluster

# A value that any re-encoding would change.
EXACT = {"z": 2**63 + 1, "a": "财经 🙂 \u0000", "ten": 10}
CENTURY_MS = 100 * 365 * 86_400_000
# The settings under which nothing lapses.
RETAINED = ["card", "request", "message_key", "key", "at_most_once", "run", "usage"]
KEPT = {f"{what}_retention_ms": CENTURY_MS for what in RETAINED}


def pack(hub, folder):
    """Puts the data of a stopped hub in `folder`."""
    if isinstance(hub, Cluster):
        dump = subprocess.check_output(["pg_dump", "--no-owner", "--no-privileges", "-N", "past", hub.database_url])
        # Comments name the server's build. Not every release of PostgreSQL 15 knows the other two.
        dump = re.sub(rb"(?m)^(--.*|\\(un)?restrict .*|SET transaction_timeout .*)\n", b"", dump)
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
    else:
        with tarfile.open(folder / "sqlite.tar.xz", "w:xz") as archive:
            for path in sorted(hub.folder.iterdir()):
                archive.add(path, path.name)


def unpack(hub, folder):
    """Replaces the data of a stopped hub with what `pack` put in `folder`."""
    empty(hub)
    if isinstance(hub, Cluster):
        command = ["psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-", hub.database_url]
        script = gzip.decompress((folder / "postgres.sql.gz").read_bytes())
        subprocess.run(command, input=script, check=True, stdout=subprocess.DEVNULL)
    else:
        with tarfile.open(folder / "sqlite.tar.xz") as archive:
            for member in archive:
                (hub.folder / member.name).write_bytes(archive.extractfile(member).read())
