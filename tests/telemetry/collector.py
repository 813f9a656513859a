"""An OTLP receiver, over HTTP and gRPC."""

import base64
import contextlib
import gzip
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc

from harness import wait_for


@dataclass
class Span:
    service: str
    name: str
    trace_id: str
    id: str
    parent: str
    attributes: dict


def attributes(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


def from_json(body):
    """OTLP's JSON is that of protobuf, but for its ids, which are in hexadecimal."""

    def with_ids_in_base64(fields):
        ids = {name: fields[name] for name in ["traceId", "spanId", "parentSpanId"] if name in fields}
        return fields | {name: base64.b64encode(bytes.fromhex(text)).decode() for name, text in ids.items()}

    return ParseDict(json.loads(body, object_hook=with_ids_in_base64), otlp.ExportTraceServiceRequest())


class Collector(contextlib.ExitStack):
    """`env` and `grpc_env` are the variables with which a program exports to it. `tls` is a certificate and its key."""

    def __init__(self, tls=None):
        super().__init__()
        self.spans, export = [], self.Export
        self.forms = forms = set()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == "/v1/traces"
                body = self.rfile.read(int(self.headers["content-length"]))
                kind, encoding = self.headers["content-type"], self.headers["content-encoding"]
                forms.add((kind, encoding))
                body = gzip.decompress(body) if encoding == "gzip" else body
                read = from_json if kind == "application/json" else otlp.ExportTraceServiceRequest.FromString
                export(read(body))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        http = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            http.socket = context.wrap_socket(http.socket, server_side=True)
        threading.Thread(target=http.serve_forever, daemon=True).start()
        self.callback(http.shutdown)
        server = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, server)
        if tls:
            cert, key = (file.read_bytes() for file in tls)
            port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key, cert)]))
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        host = "https://127.0.0.1" if tls else "http://127.0.0.1"
        server.start()
        self.callback(server.stop, None)
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{host}:{http.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": 50,
        }
        self.grpc_env = self.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"{host}:{port}"}
        self.grpc_env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"

    def Export(self, request, _=None):
        for group in request.resource_spans:
            service = attributes(group.resource.attributes)["service.name"]
            for span in (span for scope in group.scope_spans for span in scope.spans):
                ids = [each.hex() for each in [span.trace_id, span.span_id, span.parent_span_id]]
                self.spans.append(Span(service, span.name, *ids, attributes(span.attributes)))
        return otlp.ExportTraceServiceResponse()

    def trace(self, trace_id):
        return [span for span in list(self.spans) if span.trace_id == trace_id]

    def wait_for_tree(self, trace_id, expected):
        """Waits until a trace is `expected`: a line for each span, indented under its parent, in any order."""

        def lines(spans, parent, depth):
            children = [span for span in spans if span.parent == parent]
            trees = [
                f"{'  ' * depth}{span.service}: {span.name}\n" + lines(spans, span.id, depth + 1) for span in children
            ]
            return "".join(sorted(trees))

        def drawn():
            spans = self.trace(trace_id)
            orphans = {span.parent for span in spans} - {span.id for span in spans} - {""}
            return lines(spans, "", 0) + "".join(f"?\n{lines(spans, parent, 1)}" for parent in orphans)

        wait_for(drawn, lambda tree: tree == expected)
        return self.trace(trace_id)
