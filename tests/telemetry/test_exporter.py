"""The `OTEL_*` variables that say how spans reach their collector."""

import pytest
from telemetry.collector import Collector

from harness import Embedded, RawAgent, wait_for
from harness.certificates import certificate
from system.support import echo


def traced_call(own, hub):
    lead = hub.client()
    own(RawAgent(lead, "worker", {"echo": echo}))
    return lead.call("echo")["trace_id"]


@pytest.mark.parametrize(
    ("protocol", "forms"),
    [(None, {("application/x-protobuf", "gzip")}), ("http/json", {("application/json", "gzip")}), ("grpc", set())],
    ids=["default", "json", "grpc"],
)
def test_spans_go_compressed_to_a_collector_with_a_private_authority(own, tmp_path, protocol, forms):
    *tls, authority = certificate(tmp_path)
    collector = own(Collector(tls))
    env = collector.grpc_env if protocol == "grpc" else collector.env
    env |= {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol} if protocol else {}
    hub = own(Embedded(**env, OTEL_EXPORTER_OTLP_COMPRESSION="gzip", OTEL_EXPORTER_OTLP_CERTIFICATE=authority))
    trace_id = traced_call(own, hub)
    wait_for(lambda: collector.trace(trace_id))
    assert collector.forms == forms


@pytest.mark.parametrize(
    "wrong",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://:hunter2@no host"},
        {"OTEL_EXPORTER_OTLP_PROTOCOL": "pigeon", "OTEL_TRACES_EXPORTER": "otlp"},
        {"OTEL_EXPORTER_OTLP_CERTIFICATE": "missing.pem", "OTEL_TRACES_EXPORTER": "otlp"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_wrong_setting_is_logged_with_no_secret_and_the_hub_works(own, wrong):
    hub = own(Embedded(**wrong))
    assert traced_call(own, hub)
    log = wait_for(lambda: hub.processes["dev"].stderr, lambda log: next(iter(wrong)) in log)
    assert "hunter2" not in log
