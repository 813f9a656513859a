"""The namespace `reach-test` on the cluster of `KUBECONFIG`."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from k8s.manifests import render

from harness import ROOT, Process, wait_for

NAMESPACE = "reach-test"
KUBECTL = ["kubectl", "--namespace", NAMESPACE]
# What stands before each image's name, in the cluster.
PREFIX = os.environ.get("IMAGE_PREFIX", "")
PATIENCE = 300


def kubectl(*words, stdin=None):
    command = [*KUBECTL, *map(str, words)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def get(*words):
    return json.loads(kubectl("get", *words, "--output", "json"))


def slowly(read, accept=bool):
    return wait_for(read, accept, timeout=PATIENCE, every=2)


def settled(name, count):
    """Waits until a Deployment has just these many pods, all ready, and gives their names."""

    def statuses():
        pods = get("pods", "--selector", f"app.kubernetes.io/name={name}")["items"]
        found = {pod["metadata"]["name"]: pod["status"].get("containerStatuses", [{}])[0] for pod in pods}
        assert not any(status.get("restartCount") for status in found.values()), f"a pod of {name} has crashed"
        return found

    return set(slowly(statuses, lambda found: [status.get("ready") for status in found.values()] == [True] * count))


@contextlib.contextmanager
def forwarded(target, port=8080):
    """The address on loopback of a port of a pod or a Service."""
    with Process(*KUBECTL, "port-forward", "--address", "127.0.0.1", target, f":{port}") as process:
        yield wait_for(lambda: re.search(r"127.0.0.1:\d+(?= )", process.stdout))[0]


@contextlib.contextmanager
def copy_of(overlay, **more):
    """The folder of an overlay, for this namespace and this cluster's images. What it makes is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="reach-overlay-") as folder:
        images = set(re.findall(r'"image": "(.*?):', json.dumps(list(render(f"overlays/{overlay}").values()))))
        kustomization = {
            "namespace": NAMESPACE,
            "resources": [os.path.relpath(ROOT / "k8s/overlays" / overlay, folder)],
        }
        kustomization["images"] = [
            {"name": image, "newName": PREFIX + image.rpartition("/")[2]}
            | ({"newTag": "dev"} if "reach-" in image else {})
            for image in images
        ]
        Path(folder, "kustomization.yaml").write_text(json.dumps(kustomization | more))
        kubectl("create", "namespace", NAMESPACE)
        try:
            yield folder
        finally:
            print(kubectl("get", "pods"))
            kubectl("delete", "--kustomize", folder, "--ignore-not-found")


def run_daily_report(lead):
    graph = (ROOT / "examples/daily-report/graph.yaml").read_text()
    run = lead.ended(lead.post("/v1/runs", graph)["run_id"], timeout=PATIENCE)
    assert run["nodes"]["report"]["output"] == {"report": "/daily-report/report.md"}, run
