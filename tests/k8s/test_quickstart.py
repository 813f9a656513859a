"""The quick start, without its Jaeger, on the cluster of `KUBECONFIG`."""

import pytest
from k8s.cluster import copy_of, forwarded, kubectl, run_daily_report, settled

from harness import SERVICES, Client

pytestmark = [pytest.mark.k8s, pytest.mark.timeout(900)]

WITHOUT_JAEGER = {
    "target": {"name": "jaeger"},
    "patch": "{apiVersion: v1, kind: Any, metadata: {name: jaeger}, $patch: delete}",
}


def test_the_daily_report_runs_through_a_port_forward(own):
    kubectl("apply", "--kustomize", own(copy_of("quickstart", patches=[WITHOUT_JAEGER])))
    for name in [*(f"reach-{service}" for service in SERVICES), "collector", "analyst", "reporter"]:
        settled(name, 1)
    run_daily_report(own(Client(f"http://{own(forwarded('service/reach-gateway'))}")))
