"""Spans from a real worker, received by an OTLP endpoint on loopback."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.channels.receiver import SECRET, Receiver
from tests.support.factories import build_message
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource_spans in ExportTraceServiceRequest.FromString(body).resource_spans:
                server.spans += [span for scope in resource_spans.scope_spans for span in scope.spans]
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def deployment(start_module_service, collector):
    env = {
        "HOOK_SECRET": SECRET,
        "TIDINGS_TRACING": "on",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "OTEL_BSP_SCHEDULE_DELAY": 50,
    }
    with Receiver() as receiver:
        catalog = receiver.build_catalog("single", "") + receiver.build_catalog("batched", 'digest = "1s"')
        yield start_module_service(["marketplace", catalog], env, process_types=["web", "worker"])


def wait_for_spans(collector, traceparent, span_count):
    """Return the children of the span in `traceparent`, by name."""
    parent = tuple(traceparent.split("-")[1:3])

    def find_spans():
        spans = {s.name: s for s in collector.spans if (s.trace_id.hex(), s.parent_span_id.hex()) == parent}
        return len(spans) == span_count and spans

    return wait_until(find_spans)


def generate_traceparent():
    return f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"


@pytest.mark.parametrize("interface", ["sql", "http"])
def test_dispatch_and_channel_deliveries_join_the_trace_of_the_host(deployment, collector, interface):
    traceparent, event = generate_traceparent(), build_message(deployment.get_inbox(), "private text")
    if interface == "sql":
        deployment.execute_sql(
            "SELECT tidings.publish(%s::text)", [json.dumps(event | {"traceparent": traceparent})]
        )
    else:
        deployment.call_api("POST", "/api/v1/events", {"traceparent": traceparent}, json=event)
    spans = wait_for_spans(collector, traceparent, 3)
    assert sorted(spans) == ["dispatch", "send webhook:batched", "send webhook:single"]
    assert "delivered" in str(spans["dispatch"].attributes)
    assert "private text" not in str(spans)


def test_rejected_event_has_an_error_span(deployment, collector):
    event = {"type": "UNKNOWN", "traceparent": generate_traceparent()}
    deployment.execute_sql("SELECT tidings.publish(%s::text)", [json.dumps(event)])
    assert wait_for_spans(collector, event["traceparent"], 1)["dispatch"].status.message == "rejected"


@pytest.mark.parametrize("value", ["", "00-nonsense", 7, None])
def test_invalid_traceparent_is_ignored(deployment, value):
    event_id = deployment.publish(build_message(deployment.get_inbox(), traceparent=value))
    assert deployment.wait_for_trace(event_id)["resolution"] == "delivered"
