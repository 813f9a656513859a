"""What can be checked of `k8s/` and `deploy/` with no cluster and no Docker engine."""

import json
import re
import subprocess

import pytest
from k8s.manifests import render

from harness import ROOT, SERVICES, binary

OVERLAYS = sorted(path.name for path in (ROOT / "k8s/overlays").iterdir())
TARGETS = re.findall(r"(?m)^FROM \S+ AS (reach-\S+)", (ROOT / "deploy/Dockerfile").read_text())


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_stands_alone_and_is_given_only_settings_that_it_reads(service):
    name = f"reach-{service}"
    objects, usage = render(f"base/{name}"), subprocess.check_output([binary(name), "--help"], text=True)
    kinds = ["Deployment", "Service", "PodDisruptionBudget", "HorizontalPodAutoscaler", "NetworkPolicy"]
    assert sorted(objects) == sorted((kind, name) for kind in kinds)
    [container] = objects["Deployment", name]["spec"]["template"]["spec"]["containers"]
    given = {variable["name"] for variable in container["env"]}
    read = set(re.findall(r"\[env:\s+(\w+)", usage))
    assert given <= read
    assert {
        variable for variable in read if re.fullmatch("REACH_(REGISTRY|TRACKER|ROUTER|SCHEDULER)_URL", variable)
    } <= given
    assert container["image"].split(":")[0] in TARGETS


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_renders_and_what_it_refers_to_is_there(overlay):
    objects = render(f"overlays/{overlay}")
    text, names = json.dumps(list(objects.values())), {name for _, name in objects}
    assert {f"reach-{service}" for service in SERVICES} <= {name for kind, name in objects if kind == "Deployment"}
    referred = set(re.findall(r'"(?:configMapRef|secretKeyRef|service)": {[^}]*?"name": "(.*?)"', text))
    referred |= set(re.findall(r"http://([a-z-]+):", text))
    # The Secret of production is its user's to make.
    assert referred - names <= ({"reach"} if overlay == "production" else set())
    assert {"reach-router", "reach-gateway"} <= referred
    assert ("REACH_INSECURE" in text) == (overlay != "production")


def test_the_compose_file_is_valid_and_builds_each_service():
    command = ["docker-compose", "--file", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command))["services"].values()
    built = [service["build"]["target"] for service in services if "build" in service]
    assert sorted(built) == sorted(f"reach-{service}" for service in SERVICES)
    mounted = [volume["source"] for each in services for volume in each.get("volumes", []) if volume["type"] == "bind"]
    assert (set(built) <= set(TARGETS), [path for path in mounted if not (ROOT / path).exists()]) == (True, [])
