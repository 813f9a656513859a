"""PostgreSQL fails over to a streaming replica under load. No service is restarted, and no work is lost or doubled."""

import shutil
from urllib.parse import urlsplit

import pytest
from deployment.load import start_load

from harness import Cluster, Postgres, Proxy, psql, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


class Server(Postgres):
    def follow(self, primary):
        """Replaces its data with a copy of `primary`, and starts as that one's standby."""
        if self.running:
            self.stop()
        shutil.rmtree(self.folder / "data")
        self._run("pg_basebackup", "--dbname", primary.url, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        self.start()

    def wait_for_standby_at_each_commit(self):
        psql("ALTER SYSTEM SET synchronous_standby_names = '*'", self.url)
        psql("SELECT pg_reload_conf()", self.url)
        wait_for(lambda: psql("SELECT sync_state FROM pg_stat_replication", self.url) == "sync")

    def promote(self):
        self._run("pg_ctl", "--wait", "promote")

    @property
    def log(self):
        return (self.folder / "postgres.log").read_text()


class WriterEndpoint(Proxy):
    """The one address that the services know. As with a name in DNS, moving it leaves open connections as they are."""

    def __init__(self, server):
        super().__init__(server.url)
        self.database_url = f"postgres://reach@{urlsplit(self.url).netloc}/postgres"

    def move_to(self, server):
        self._target = urlsplit(server.url)


@pytest.mark.parametrize("old_primary", ["stays down", "returns as a standby"])
def test_the_hub_goes_on_with_the_promoted_replica(own, old_primary):
    primary = own(Server())
    replica = own(Server())
    replica.follow(primary)
    primary.wait_for_standby_at_each_commit()
    endpoint = own(WriterEndpoint(primary))
    hub = own(Cluster(replicas=2, database_url=endpoint.database_url))
    loads = [start_load(own, hub, "by_grpc", "grpc"), start_load(own, hub, "by_http", "http+ws")]

    primary.stop("immediate")
    replica.promote()
    if old_primary == "returns as a standby":
        # The endpoint is late to move, so the services fill their pools with connections that cannot write.
        primary.follow(replica)
        wait_for(lambda: primary.log.count("in a read-only transaction") >= 20)
    endpoint.move_to(replica)

    for load in loads:
        load.goes_on()
        load.is_stored_once(hub.client())
    assert [name for name, process in hub.processes.items() if not process.running] == []
    if old_primary == "returns as a standby":
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        # The one session is that of this query.
        wait_for(lambda: psql(sessions, primary.url), lambda count: count == "1", timeout=120, every=0.5)
