"""Data that a newer version has migrated is refused."""

from stored.tables import sql

from harness import Cluster
from system.support import names_all


def test_each_service_refuses_tables_of_a_newer_version(start_hub):
    hub = start_hub()
    hub.kill()
    for service in ["registry", "tracker", "router", "scheduler"]:
        if isinstance(hub, Cluster):
            database, process = hub.database_url, hub.processes[service.replace("tracker", "protocol-tracker")]
        else:
            database, process = hub.folder / f"{service}.db", hub.processes["dev"]
        sql(database, f"INSERT INTO reach_migrations VALUES ('{service}', 1000)")
        process.start()
        assert process.wait() == 1
        names_all(process.stderr.splitlines()[-1], service, "version 1000", "use a newer Reach")
        sql(database, "DELETE FROM reach_migrations WHERE version = 1000")
