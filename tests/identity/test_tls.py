"""TLS on the gateway, and to both databases."""

import shutil
import subprocess

import pytest

from harness import Cluster, Postgres, Process, Reach, binary, psql, reserved_address, wait_for
from harness.certificates import certificate
from harness.postgres import OWNER


@pytest.mark.parametrize("transport", ["grpc", "http+ws"])
def test_the_gateway_serves_tls_and_clients_check_its_certificate(own, tmp_path, transport):
    (cert, key, authority), hub, address = certificate(tmp_path), own(Cluster()), own(reserved_address())
    gateway = own(
        Process(binary("reach-gateway"), "--listen", address, "--tls-cert", cert, "--tls-key", key, env=hub.env)
    )
    gateway.wait_for_output(f"listening on https://{address}")
    reach, trust = own(Reach(tmp_path, f"https://{address}")), {"SSL_CERT_FILE": authority}
    config = tmp_path / reach.write("reach.yaml", {"agent": {"id": "worker"}, "protocol": {"transport": transport}})
    own(Process(binary("examples/conformance-agent"), config, env=reach.env | trust))
    wait_for(lambda: reach.json("agents", env=trust)["agents"])
    assert reach.json("call", "echo", "--payload", "7", env=trust)["result"] == 7
    assert "certificate" in reach("agents", code=1).stderr
    assert "no hub answers" in reach("agents", "--url", f"http://{address}", code=1).stderr


def test_a_key_that_is_not_the_certificates_stops_the_gateway(own, tmp_path):
    cert, _, authority = certificate(tmp_path)
    for key, cause in [(authority.with_suffix(".key"), "REACH_TLS_CERT"), (cert, "REACH_TLS_KEY")]:
        env = {"REACH_TLS_CERT": cert, "REACH_TLS_KEY": key, "REACH_LISTEN": "127.0.0.1:0"}
        gateway = own(Process(binary("reach-gateway"), env=env))
        assert (gateway.wait(), cause in gateway.stderr) == (1, True)


def test_both_databases_are_reached_over_tls_with_their_certificates_checked(own, tmp_path):
    postgres, address = own(Postgres()), own(reserved_address())
    cert, key, authority = certificate(postgres.folder)
    if OWNER:
        shutil.chown(key, OWNER)
    for name, value in {"ssl_cert_file": cert, "ssl_key_file": key, "ssl": "on"}.items():
        psql(f"ALTER SYSTEM SET {name} = '{value}'", postgres.url)
    postgres.stop("fast"), postgres.start()
    tls = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    ports = ["--bind", "127.0.0.1", "--port", 0, "--tls-port", address.split(":")[1]]
    own(Process("redis-server", *ports, *tls, "--save", "", cwd=tmp_path)).wait_for_output("Ready to accept")

    def start(query, **trust):
        # Each number of a Redis database has a channel of its own.
        env = {"DATABASE_URL": f"{postgres.url}?{query}", "REDIS_URL": f"rediss://{address}/3"}
        return own(Process(binary("reach-registry"), "--listen", "127.0.0.1:0", env=env | trust))

    def subscribers():
        command = [
            "redis-cli",
            "--tls",
            "--cacert",
            authority,
            "-u",
            f"rediss://{address}",
            "PUBSUB",
            "NUMSUB",
            "reach:3",
        ]
        return int(subprocess.check_output(command, text=True).split()[1])

    def refuses_both(query):
        wary = start(query)
        wait_for(lambda: wary.stderr, lambda log: log.count("UnknownIssuer") >= 2)
        wary.kill()

    refuses_both("sslmode=verify-full")
    refuses_both("sslrootcert=system")
    own_root = start(f"sslmode=verify-full&sslrootcert={authority}")
    wait_for(lambda: psql("SELECT to_regclass('agents')", postgres.url))
    own_root.kill()
    psql("CREATE DATABASE other", postgres.url)
    postgres.url = postgres.url.removesuffix("postgres") + "other"
    start("sslrootcert=system", SSL_CERT_FILE=authority)
    wait_for(subscribers)
    wait_for(lambda: psql("SELECT to_regclass('agents')", postgres.url))
    sessions = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE client_addr IS NOT NULL"
    assert psql(sessions, postgres.url) == "t"
