"""The manifests, as `kubectl` renders them."""

import subprocess

from ruamel.yaml import YAML

from harness import ROOT


def render(folder):
    """Each object, by its kind and name."""
    text = subprocess.check_output(["kubectl", "kustomize", ROOT / "k8s" / folder], text=True)
    return {(each["kind"], each["metadata"]["name"]): each for each in YAML(typ="safe").load_all(text)}
