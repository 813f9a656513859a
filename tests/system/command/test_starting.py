"""Starting a hub: its folder, its address, its settings and the order of its services."""

import re
import subprocess

import pytest

from harness import (
    ROOT,
    SERVICES,
    Client,
    Cluster,
    Postgres,
    Process,
    RawAgent,
    binary,
    new_database,
    psql,
    reserved_address,
    wait_for,
)
from system.measuring import connections
from system.support import BASICS, names_all, node, own_hub, resending

ANY_PORT = ["--listen", "127.0.0.1:0"]


def address(process):
    return wait_for(lambda: re.search(r"listening on (http://[\d.:]+)", process.stderr))[1]


def test_a_second_hub_on_one_data_folder_refuses(hub, lead, reach):
    names_all(reach("dev", *ANY_PORT, "--data-dir", hub.folder, code=1).stderr, str(hub.folder), "in use")
    assert lead.get("/v1/agents")["agents"] == []


def test_of_two_hubs_that_start_together_on_one_folder_one_serves(reach):
    both = [reach.start("dev", *ANY_PORT, "--data-dir", "data") for _ in range(2)]
    [loser] = wait_for(lambda: [process for process in both if not process.running])
    both.remove(loser)
    names_all(loser.stderr, "in use")
    assert Client(address(both[0])).get("/v1/agents")["agents"] == []


def test_a_taken_port_is_named(hub, reach):
    taken = hub.url.removeprefix("http://")
    names_all(reach("dev", "--listen", taken, code=1).stderr, taken, "--listen")


def test_a_hub_without_tokens_listens_on_loopback_only(reach):
    names_all(reach("dev", "--listen", "0.0.0.0:0", code=1).stderr, "REACH_INSECURE")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"REACH_HEARTBEAT_INTERVAL_MS": 1000, "REACH_HEARTBEAT_TIMEOUT_MS": 2999}, "three"),
        ({"REACH_MAX_PAYLOAD_BYTES": "lots"}, "lots"),
        ({"REACH_SEMANTIC_WEIGHT": 0, "REACH_CONSTRAINT_WEIGHT": 0}, "weight"),
    ],
)
def test_bad_settings_are_refused_at_the_start(reach, settings, named):
    refusing = reach.start("dev", *ANY_PORT, env=settings)
    assert refusing.wait() in {1, 2}
    names_all(refusing.stderr, named)


@pytest.mark.parametrize(
    "wrong",
    [
        {"DATABASE_URL": None},
        {"DATABASE_URL": "mysql://reach:hunter2@127.0.0.1/reach"},
        {"REDIS_URL": "http://:hunter2@127.0.0.1"},
        {"REACH_REGISTRY_URL": "registry"},
        {"REACH_DRAIN_MS": "soon"},
        {"REACH_AUTH_SECOND_SECRET": "hunter2"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_missing_or_wrong_setting_stops_a_service_with_its_name_and_no_secret(own, wrong):
    away = own(reserved_address())
    env = {"DATABASE_URL": f"postgres://{away}", "REDIS_URL": f"redis://{away}", "REACH_REGISTRY_URL": f"http://{away}"}
    env = {name: value for name, value in (env | wrong).items() if value}
    service = own(Process(binary("reach-protocol-tracker"), *ANY_PORT, env=env))
    assert service.wait() in {1, 2}
    assert (next(iter(wrong)) in service.stderr, "hunter2" in service.stderr) == (True, False), service.stderr


def test_a_service_whose_database_is_not_up_is_alive_and_not_ready_until_it_is(own):
    postgres = own(Postgres())
    postgres.stop()
    env = {"DATABASE_URL": postgres.url.replace("@", ":hunter2@"), "REDIS_URL": f"redis://{own(reserved_address())}"}
    service = own(Process(binary("reach-registry"), *ANY_PORT, env=env))
    http = own(Client(address(service))).http
    service.wait_for_output("database")
    assert [http.get(path).status_code for path in ["/healthz", "/readyz"]] == [200, 503]
    postgres.start()
    wait_for(lambda: http.get("/readyz").is_success)
    assert "hunter2" not in service.stderr


@own_hub(Cluster)
def test_services_start_in_any_order(hub, lead, join):
    hub.kill()
    for service in reversed(SERVICES):
        process = hub.processes[service]
        process.start()
        wait_for(lambda process=process: process.stderr.count("is listening on") == 2)
    hub.start()
    join("w", BASICS)
    assert resending(lead.run, [node("a")], idempotency_key="k")["state"] == "SUCCEEDED"


@own_hub(Cluster)
def test_dev_uses_postgres_and_redis_when_it_is_given_them(hub, lead, reach, own):
    lead.named("ana").send("lead", "kept in PostgreSQL")
    hub.kill()
    stores = {name: hub.env[name] for name in ["DATABASE_URL", "REDIS_URL"]}
    lead = lead.via(address(reach.start("dev", *ANY_PORT, env=stores)))
    assert resending(lead.inbox)[0]["content"] == "kept in PostgreSQL"
    own(RawAgent(lead, "w", BASICS))
    assert lead.run([node("a")])["state"] == "SUCCEEDED"


class Unawaited(Cluster):
    """Its processes have started, and may not be ready."""

    def _wait_until_ready(self):
        pass

    def await_the_living(self):
        self.processes = {name: process for name, process in self.processes.items() if process.running}
        super()._wait_until_ready()


def test_replicas_that_start_together_migrate_once_though_one_is_killed_halfway(own):
    database = own(new_database())
    # A name that is taken and not committed holds up the router's migration after it has made its first table.
    obstacle = own(subprocess.Popen(["psql", "--no-psqlrc", "--quiet", database], stdin=subprocess.PIPE, text=True))
    print("BEGIN; CREATE TABLE calls_by_trace ();", file=obstacle.stdin, flush=True)
    sessions = "SELECT client_port FROM pg_stat_activity WHERE datname = current_database() AND "
    wait_for(lambda: psql(sessions + "state = 'idle in transaction' AND query LIKE 'CREATE%'", database))

    hub = own(Unawaited(replicas=3, database_url=database))
    port = int(wait_for(lambda: psql(sessions + "wait_event = 'transactionid'", database)))
    [victim] = [name for name in hub.processes if port in connections(hub.processes[name])]
    hub.kill(victim)
    obstacle.stdin.close()
    hub.await_the_living()

    assert (victim.startswith("router"), len(hub.processes)) == (True, 3 * len(SERVICES) - 1)
    applied = psql("SELECT count(*) FROM reach_migrations", database)
    assert int(applied) == len(list(ROOT.glob("crates/*/migrations/*.sql")))
    lead = hub.client()
    own(RawAgent(lead, "w", BASICS))
    assert resending(lead.run, [node("a")], idempotency_key="k")["state"] == "SUCCEEDED"
