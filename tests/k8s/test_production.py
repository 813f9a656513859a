"""The production overlay on the cluster of `KUBECONFIG`: tokens, a Gateway, and TLS from a private authority."""

import contextlib
import json
import secrets
import subprocess
import time

import httpx
import jwt
import pytest
from deployment.load import PROGRAM, RESENT_JOBS, Load
from deployment.manual import commands
from k8s.authority import Authority
from k8s.cluster import NAMESPACE, PATIENCE, copy_of, forwarded, get, kubectl, run_daily_report, settled, slowly

from harness import SERVICES, Client, refused

pytestmark = [pytest.mark.k8s, pytest.mark.timeout(1800)]

DEPLOYMENTS = [f"reach-{service}" for service in SERVICES]
AGENTS = ["collector", "analyst", "reporter"]
# The host name of the Gateway, which is also that of its controller's Service.
HOST = "traefik"
PASSWORD = secrets.token_hex(16)
SETTINGS = {
    "POSTGRES_PASSWORD": PASSWORD,
    "DATABASE_URL": f"postgres://reach:{PASSWORD}@postgres/reach?sslmode=verify-full",
    "REDIS_URL": "rediss://redis:6379",
    "REACH_AUTH_SECRET": secrets.token_hex(32),
    "REACH_MAX_KEY_BYTES": 200,
}


def token(name, role, **more):
    claims = {"aud": "reach", "sub": name, "team": "default", "role": role, "exp": int(time.time()) + 86_400}
    return jwt.encode(claims | more, SETTINGS["REACH_AUTH_SECRET"])


def make_secret(name, values):
    kubectl("create", "secret", "generic", name, *(f"--from-literal={key}={value}" for key, value in values.items()))


def all_settled():
    return {pod for name in DEPLOYMENTS for pod in settled(name, 2)}


@pytest.fixture(scope="module")
def overlay(tmp_path_factory):
    """Installs the hub, and gives the folder that was applied."""
    assert "httproutes" in kubectl("api-resources"), "the cluster needs the Gateway API; see docs/operations.md"
    with copy_of("test") as folder:
        authority = Authority(tmp_path_factory.mktemp("authority"))
        kubectl("create", "configmap", "reach-authorities", f"--from-file={authority.certificate}")
        authority.make_secret("reach-tls", HOST)
        authority.make_secret("stores-tls", "postgres", "redis")
        authority.make_secret("reach-service-tls", *DEPLOYMENTS[:-1])
        make_secret("reach", SETTINGS)
        make_secret("agent-tokens", {name: token(name, "agent", prefix=True) for name in AGENTS})
        kubectl("apply", "--kustomize", folder)
        all_settled()
        for name in ["traefik", *AGENTS]:
            slowly(lambda name=name: get("deployment", name)["status"].get("readyReplicas"))
        yield folder


@pytest.fixture
def lead(overlay, own):
    """An operator outside the cluster, who comes in by the Gateway."""
    client = own(Client(f"https://{own(forwarded('service/traefik', 443))}", token=token("lead", "operator")))
    client.http.headers["host"] = HOST
    client.http.event_hooks["request"] = [lambda request: request.extensions.update(sni_hostname=HOST)]
    # The controller listens before it has read its routes.
    slowly(lambda: client.http.get("/openapi.json").is_success)
    return client


@contextlib.contextmanager
def load_pod(name, transport, jobs):
    """Runs the load in a pod like the collector's. It comes in by the Gateway, and checks that one's certificate."""
    spec = get("deployment", "collector")["spec"]["template"]["spec"]
    env = {"REACH_URL": f"https://{HOST}", "REACH_AGENT_ID": name, "REACH_TOKEN": token(name, "agent")}
    env["SSL_CERT_FILE"] = "/authorities/authority.pem"
    [container] = spec["containers"]
    container["command"] = ["python3", "-c", PROGRAM.read_text()]
    container["args"] = [transport, *jobs]
    container["env"] = [{"name": variable, "value": value} for variable, value in env.items()]
    container["volumeMounts"] = [{"name": "authorities", "mountPath": "/authorities"}]
    container["resources"]["requests"]["cpu"] = "50m"
    del container["readinessProbe"]
    spec["volumes"] = [{"name": "authorities", "configMap": {"name": "reach-authorities"}}]
    spec |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    kubectl(
        "apply",
        "-f",
        "-",
        stdin=json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
    )
    try:
        kubectl("wait", f"pod/{name}", "--for=condition=Ready", f"--timeout={PATIENCE}s")
        load = Load(name, lambda: kubectl("logs", name, "--tail=20"))
        load.goes_on()
        yield load
    finally:
        print(kubectl("logs", name, "--tail=5"))
        kubectl("delete", "pod", name)


@pytest.fixture(scope="module")
def loads(overlay):
    """Every kind of work that an SDK sees through an outage, over gRPC and over HTTP with WebSocket."""
    jobs = [*RESENT_JOBS, "resume", "long_error"]
    with load_pod("grpc", "grpc", jobs) as by_grpc, load_pod("http", "http+ws", jobs) as by_http:
        yield [by_grpc, by_http]


@pytest.fixture(scope="class")
def unresent_load(overlay):
    with load_pod("plain", "grpc", ["plain"]) as load:
        yield load


def run_as_documented(script, overlay):
    script = script.replace("-n reach ", f"-n {NAMESPACE} ").replace("k8s/overlays/production", overlay)
    # The database and the hub have names only inside the cluster, so their clients run in pods.
    script = script.replace("pg_dump ", f"kubectl -n {NAMESPACE} exec postgres-0 -- pg_dump ")
    script = script.replace("--file=reach.dump", ">reach.dump")
    script = script.replace('"$DATABASE_URL"', '"$DATABASE_URL&hostaddr=127.0.0.1&sslrootcert=/tls/ca.crt"')
    script = script.replace("reach agents", f"kubectl -n {NAMESPACE} exec deployment/collector -- reach agents")
    subprocess.run(["bash", "-euc", script], cwd=overlay, check=True)


def has_served(pod):
    scheme = get("pod", pod)["metadata"]["annotations"].get("prometheus.io/scheme", "http")
    with forwarded(f"pod/{pod}") as address:
        metrics = httpx.get(f"{scheme}://{address}/metrics", trust_env=False, verify=False).text
    return 'reach_rpc_duration_seconds_count{code="OK",rpc="reach.v1.' in metrics


def test_the_controller_accepts_the_gateway_and_its_route(overlay):
    def holds(conditions):
        return {each["type"] for each in conditions if each["status"] == "True"}

    slowly(lambda: holds(get("gateway", "reach")["status"]["conditions"]) >= {"Accepted", "Programmed"})
    [parent] = slowly(lambda: get("httproute", "reach").get("status", {}).get("parents"))
    assert holds(parent["conditions"]) >= {"Accepted", "ResolvedRefs"}


def test_the_daily_report_runs_and_free_text_is_routed_by_the_model_in_the_image(lead):
    run_daily_report(lead)
    assert lead.post("/v1/route", intent="find me the latest news")["chosen"]["skill"] == "collect_news"


def test_the_route_leads_to_the_public_paths_alone_and_the_api_needs_a_token(lead):
    for path in ["/", "/openapi.json", "/.well-known/agent-card.json", "/.well-known/agent.json", "/dashboard/sign-in"]:
        assert lead.http.get(path).status_code == 200, path
    assert lead.http.get("/metrics").status_code == 404
    del lead.http.headers["authorization"]
    refused("UNAUTHENTICATED", lead.get, "/v1/agents")
    assert [lead.http.post(path, json={}).status_code for path in ["/mcp", "/a2a"]] == [401, 401]


def test_the_secret_outranks_the_config_map(lead):
    error = refused("LIMIT_EXCEEDED", lead.call, "collect_news", {"topic": "tides"}, key="k" * 201)
    assert error.details["max"] == SETTINGS["REACH_MAX_KEY_BYTES"]


def test_the_stores_and_the_services_are_reached_over_tls(overlay):
    query = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE client_addr IS NOT NULL"
    assert kubectl("exec", "postgres-0", "--", "psql", "--username=reach", "-Atc", query) == "t\n"
    subscribers = ["redis-cli", "--tls", "--insecure", "CLIENT", "LIST", "TYPE", "pubsub"]
    slowly(lambda: kubectl("exec", "deployment/redis", "--", *subscribers).count("addr="), lambda count: count >= 8)
    for name in DEPLOYMENTS[:-1]:
        with forwarded(f"service/{name}") as address:
            assert httpx.get(f"https://{address}/readyz", trust_env=False, verify=False).status_code == 200


class TestWithNoPause:
    """No call fails, even if nothing sends it again."""

    @pytest.mark.parametrize("name", DEPLOYMENTS)
    def test_a_service_is_scaled_by_its_autoscaler(self, loads, unresent_load, name):
        def bound(**bounds):
            kubectl("patch", "horizontalpodautoscaler", name, "--patch", json.dumps({"spec": bounds}))

        first = settled(name, 2)
        bound(minReplicas=3, maxReplicas=3)
        [new] = settled(name, 3) - first
        slowly(lambda: has_served(new))
        bound(minReplicas=2, maxReplicas=2)
        settled(name, 2)
        for load in [*loads, unresent_load]:
            load.goes_on()

    def test_every_service_is_rolled(self, overlay, loads, unresent_load):
        old = all_settled()
        run_as_documented(*commands("operations.md", "Rotating secrets"), overlay)
        for name in DEPLOYMENTS:
            kubectl("rollout", "status", f"deployment/{name}", f"--timeout={2 * PATIENCE}s")
        assert all_settled() & old == set()
        for load in [*loads, unresent_load]:
            load.goes_on()


def test_the_steps_of_an_upgrade_with_a_stop_lose_and_double_nothing(overlay, loads, lead):
    old = all_settled()
    run_as_documented(commands("operations.md", "Upgrading")[0], overlay)
    assert all_settled() & old == set()
    for load in loads:
        load.goes_on()
        load.is_stored_once(lead)
