"""The quick start on the cluster of `KUBECONFIG`, in the namespace `reach-test`, which is deleted afterwards."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import httpx
import pytest
from k8s.manifests import render

from harness import ROOT, SERVICES, Client, Process, wait_for

pytestmark = [pytest.mark.k8s, pytest.mark.timeout(900)]

KUBECTL = ["kubectl", "--namespace", "reach-test"]
# What stands before each image's name, in the cluster.
PREFIX = os.environ.get("IMAGE_PREFIX", "")
PATIENCE = 300


def kubectl(*words, stdin=None):
    return subprocess.run([*KUBECTL, *words], input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def pods(name):
    return json.loads(kubectl("get", "pods", "--selector", f"app.kubernetes.io/name={name}", "-o", "json"))["items"]


def settled(name, count):
    """Waits until a Deployment has just these many pods, all ready, and gives their names."""

    def whole(found):
        statuses = [pod["status"].get("containerStatuses", [{}])[0] for pod in found]
        assert not any(status.get("restartCount") for status in statuses), f"a pod of {name} has crashed"
        return len(found) == count and all(status.get("ready") for status in statuses)

    return {pod["metadata"]["name"] for pod in slowly(lambda: pods(name), whole)}


def slowly(read, accept=bool):
    return wait_for(read, accept, timeout=PATIENCE, every=2)


@contextlib.contextmanager
def forwarded(target):
    with Process(*KUBECTL, "port-forward", "--address", "127.0.0.1", target, ":8080") as process:
        yield "http://" + wait_for(lambda: re.search(r"127.0.0.1:\d+(?= )", process.stdout))[0]


def has_served(pod):
    with forwarded(f"pod/{pod}") as url:
        metrics = httpx.get(f"{url}/metrics", trust_env=False).text
    return 'reach_rpc_duration_seconds_count{code="OK",rpc="reach.v1.' in metrics


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder, objects = tmp_path_factory.mktemp("overlay"), render("overlays/test")
    images = set(re.findall(r'"image": "(.*?):', json.dumps(list(objects.values()))))
    overlay = {"resources": [os.path.relpath(ROOT / "k8s/overlays/test", folder)]}
    overlay["images"] = [{"name": image, "newName": PREFIX + image} for image in images]
    (folder / "kustomization.yaml").write_text(json.dumps(overlay))
    try:
        kubectl("apply", "-k", str(folder))
        for name in (name for kind, name in objects if kind == "Deployment"):
            settled(name, 1)
        yield
    finally:
        print(kubectl("get", "pods"))
        kubectl("delete", "namespace", "reach-test")


@pytest.fixture(scope="module")
def load(deployed):
    """Gives a function that waits until each kind of work has gone on, and checks that none has failed."""
    spec = json.loads(kubectl("get", "deployment", "collector", "-o", "json"))["spec"]["template"]["spec"]
    [container] = spec["containers"]
    container |= {"command": ["python3", "-c", Path(__file__).with_name("load.py").read_text()], "args": []}
    del container["readinessProbe"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "load"}, "spec": spec | {"restartPolicy": "Never"}}
    kubectl("apply", "-f", "-", stdin=json.dumps(pod))
    kubectl("wait", "pod/load", "--for=condition=Ready", f"--timeout={PATIENCE}s")

    def seen():
        report = json.loads(slowly(lambda: re.findall("(?m)^{.*", kubectl("logs", "load", "--tail=20")))[-1])
        assert (report["failures"], report["repeated"]) == ([], [])
        return report["done"]

    def goes_on():
        before = slowly(seen, lambda done: len(done) == 5)
        print(slowly(seen, lambda done: all(done[job] > before[job] + 2 for job in before)))

    goes_on()
    return goes_on


def test_the_daily_report_runs_through_a_port_forward(deployed):
    with forwarded("service/reach-gateway") as url, Client(url) as lead:
        run = lead.ended(lead.post("/v1/runs", (ROOT / "examples/daily-report/graph.yaml").read_text())["run_id"])
        assert run["nodes"]["report"]["output"] == {"report": "/daily-report/report.md"}
        assert lead.post("/v1/route", intent="find me the latest news")["chosen"]["skill"] == "collect_news"


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_is_scaled_and_rolled_under_load(load, service):
    name = f"reach-{service}"
    first = settled(name, 1)
    kubectl("scale", f"deployment/{name}", "--replicas=3")
    for pod in settled(name, 3) - first:
        slowly(lambda pod=pod: has_served(pod))
    load()
    kubectl("scale", f"deployment/{name}", "--replicas=1")
    kept = settled(name, 1)
    load()
    kubectl("rollout", "restart", f"deployment/{name}")
    kubectl("rollout", "status", f"deployment/{name}", f"--timeout={PATIENCE}s")
    assert settled(name, 1) != kept
    load()
