"""An OTLP/HTTP receiver on loopback, and a reader of Prometheus's text."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families


@dataclass
class Span:
    name: str
    trace: bytes
    id: bytes
    parent: bytes
    start: int
    end: int
    attributes: dict
    failed: bool
    links: list
    resource: dict


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector:
    """While `answering` is clear, it takes requests and never replies."""

    def __init__(self):
        self.bodies, self.answering = [], threading.Event()
        self.answering.set()
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == "/v1/traces"
                collector.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
                if not collector.answering.is_set():
                    collector.answering.wait()
                    return
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def spans(self):
        return [
            Span(
                span.name,
                span.trace_id,
                span.span_id,
                span.parent_span_id,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                _values(span.attributes),
                span.status.code == span.status.STATUS_CODE_ERROR,
                [(link.trace_id, link.span_id) for link in span.links],
                _values(resource.resource.attributes),
            )
            for body in self.bodies
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(text, name, **labels):
    """The sum of the series with these labels, of which there must be one."""
    found = [each.value for each in samples(text) if each.name == name and labels.items() <= each.labels.items()]
    assert found, f"no {name} has {labels}"
    return sum(found)
