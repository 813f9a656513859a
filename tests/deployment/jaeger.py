"""A real Jaeger. The one on conda-forge predates its OTLP receiver, so spans are passed on in Zipkin's form."""

import httpx
from telemetry.collector import Collector, attributes

from harness import ROOT, Process, reserved_address

PROGRAM = ROOT / ".tools/jaeger/bin/jaeger-all-in-one"
# It listens on every address for each of these, unless it is told another.
UNUSED_PORTS = [
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
]


def in_zipkins_form(service, span):
    parent = {"parentId": span.parent_span_id.hex()} if span.parent_span_id else {}
    return parent | {
        "traceId": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "name": span.name,
        "timestamp": span.start_time_unix_nano // 1000,
        "duration": (span.end_time_unix_nano - span.start_time_unix_nano) // 1000,
        "localEndpoint": {"serviceName": service},
        "tags": {name: str(value) for name, value in attributes(span.attributes).items()},
    }


class Jaeger(Collector):
    """Takes OTLP over HTTP at `url`."""

    def __init__(self):
        assert PROGRAM.is_file(), "run `scripts/install-tools jaeger`"
        super().__init__()
        self.url = self.env["OTEL_EXPORTER_OTLP_ENDPOINT"]
        self._zipkin = self.enter_context(reserved_address())
        self._query = self.enter_context(reserved_address())
        addresses = {option: self.enter_context(reserved_address()) for option in UNUSED_PORTS}
        addresses |= {"collector.zipkin.host-port": self._zipkin, "query.http-server.host-port": self._query}
        options = [f"--{option}={address}" for option, address in addresses.items()]
        process = self.enter_context(Process(PROGRAM, *options, env={"JAEGER_DISABLED": "true"}))
        process.wait_for_output('"status":"ready"')

    def Export(self, request, _=None):
        for group in request.resource_spans:
            service = attributes(group.resource.attributes)["service.name"]
            spans = [in_zipkins_form(service, span) for scope in group.scope_spans for span in scope.spans]
            httpx.post(f"http://{self._zipkin}/api/v2/spans", json=spans, trust_env=False).raise_for_status()

    def found(self, **query):
        """The traces that Jaeger's own search gives."""
        return httpx.get(f"http://{self._query}/api/traces", params=query, trust_env=False).json()["data"] or []
