"""What can be checked of `k8s/` and `deploy/` with no cluster and no Docker engine."""

import json
import re
import subprocess

import pytest
from deployment.compose import read_services
from k8s.manifests import render

from harness import ROOT, SERVICES, binary

OVERLAYS = sorted(path.name for path in (ROOT / "k8s/overlays").iterdir())
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
TARGETS = re.findall(r"(?m)^FROM \S+ AS (reach-\S+)", DOCKERFILE)
SERVICE_URLS = {f"REACH_{service}_URL" for service in ["REGISTRY", "TRACKER", "ROUTER", "SCHEDULER"]}
USERS_SECRETS = {"reach", "agent-tokens"}


def container_of(objects, name):
    [container] = objects["Deployment", name]["spec"]["template"]["spec"]["containers"]
    return container


def settings_of(objects, name):
    """The variables that a service gets from ConfigMaps."""
    sources = [
        each["configMapRef"]["name"] for each in container_of(objects, name)["envFrom"] if "configMapRef" in each
    ]
    found = {}
    for source in sources:
        found |= objects.get(("ConfigMap", source), {}).get("data", {})
    return found


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_stands_alone_and_is_given_only_settings_that_it_reads(service):
    name = f"reach-{service}"
    objects = render(f"base/{name}")
    kinds = ["ConfigMap", "Deployment", "HorizontalPodAutoscaler", "NetworkPolicy", "PodDisruptionBudget", "Service"]
    assert sorted(kind for kind, each in objects if each.startswith(name)) == kinds
    given = set(settings_of(objects, name)) - {"SSL_CERT_FILE", "SSL_CERT_DIR"}
    read = set(re.findall(r"\[env:\s+(\w+)", subprocess.check_output([binary(name), "--help"], text=True)))
    assert read & SERVICE_URLS <= given <= read

    container = container_of(objects, name)
    assert container["image"].split(":")[0] in TARGETS
    # The last source wins, and `env` would outrank them all.
    sources = [(kind, source["name"]) for each in container["envFrom"] for kind, source in each.items()]
    assert sources[-2:] == [("configMapRef", "reach"), ("secretRef", "reach")]
    assert read & {variable["name"] for variable in container.get("env", [])} == set()


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_renders_and_what_it_refers_to_is_there(overlay):
    objects = render(f"overlays/{overlay}")
    text = json.dumps(list(objects.values()))
    names = {name for _, name in objects}
    referred = set(re.findall(r'"(?:configMapRef|secretRef|secretKeyRef)": {[^}]*?"name": "(.*?)"', text))
    assert referred - names <= USERS_SECRETS
    assert ("REACH_INSECURE" in text) == (overlay == "quickstart")

    ports = {
        (name, port["port"])
        for (kind, name), each in objects.items()
        if kind == "Service"
        for port in each["spec"]["ports"]
    }
    backends = re.findall(r'(?:https?://|"backendRefs": \[{"name": ")([a-z-]+)(?::|", "port": )(\d+)', text)
    assert ("reach-gateway", "8080") in backends
    assert {(name, int(port)) for name, port in backends} <= ports

    # Only the test overlay has TLS between the services.
    scheme = "https" if overlay == "test" else "http"
    assert settings_of(objects, "reach-gateway")["REACH_ROUTER_URL"] == f"{scheme}://reach-router:8080"


def test_the_compose_file_is_valid_and_builds_each_service():
    services = read_services().values()
    built = [service["build"]["target"] for service in services if "build" in service]
    assert sorted(built) == sorted(f"reach-{service}" for service in SERVICES)
    mounted = [volume["source"] for each in services for volume in each.get("volumes", []) if volume["type"] == "bind"]
    assert (set(built) <= set(TARGETS), [path for path in mounted if not (ROOT / path).exists()]) == (True, [])


def test_the_route_leads_to_each_path_of_the_agent_card():
    served = re.findall(r'"(/\.well-known/.*?)"', (ROOT / "crates/gateway/src/api/a2a/card.rs").read_text())
    rules = render("overlays/production")["HTTPRoute", "reach"]["spec"]["rules"]
    routed = [match["path"]["value"] for rule in rules for match in rule["matches"] if "path" in match]
    assert {path for path in routed if path.startswith("/.well-known/")} == set(served) != set()


def test_the_makefile_builds_each_image_of_the_dockerfile():
    [names] = re.findall(r"(?m)^IMAGES := \$\(addprefix reach-,(.*)\)$", (ROOT / "Makefile").read_text())
    assert sorted(f"reach-{name}" for name in names.split()) == sorted(TARGETS)


def test_the_routers_image_has_the_model_that_a_hub_would_download():
    source = (ROOT / "crates/embedding/src/files.rs").read_text()
    constants = dict(re.findall(r'const (\w+): &str = "(.*?)";', source))
    [url] = re.findall(r"(?m)^ARG MODEL=(\S+)", DOCKERFILE)
    assert url.endswith(f"/{constants['DEFAULT_MODEL']}/resolve/{constants['DEFAULT_REVISION']}")

    expected = {constants[name]: checksum for name, checksum in re.findall(r'\((\w+), "([0-9a-f]{64})"\)', source)}
    added = re.findall(r"(?m)^ADD --checksum=sha256:(\w+) \$\{MODEL\}/(\S+)", DOCKERFILE)
    assert {file: checksum for checksum, file in added} == expected != {}
