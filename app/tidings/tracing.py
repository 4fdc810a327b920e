"""OpenTelemetry spans under the `traceparent` of an event. A span has ids and outcomes, never text or addresses."""

import re
from collections.abc import Iterable, Mapping

# Lazy, because the extra is optional.
lazy from opentelemetry import trace
lazy from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
lazy from opentelemetry.sdk.resources import OTELResourceDetector, Resource
lazy from opentelemetry.sdk.trace import TracerProvider
lazy from opentelemetry.sdk.trace.export import BatchSpanProcessor
lazy from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tidings.errors import SettingsError

# W3C Trace Context, version 00. An id of zeros is invalid.
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def parse_traceparent(value: object) -> str | None:
    """An invalid value is ignored, as the specification requires, so that it cannot cost a notification."""
    return value if isinstance(value, str) and _TRACEPARENT.fullmatch(value) else None


def configure_tracing() -> None:
    """Export this process's spans over OTLP, as the standard OTEL_* variables configure it."""
    try:
        resource = Resource.create({"service.name": "tidings"}).merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except ImportError:
        raise SettingsError(
            "TIDINGS_TRACING requires the extra `opentelemetry`; see docs/tracing.md"
        ) from None
    trace.set_tracer_provider(provider)


def record_spans(
    name: str,
    traceparents: Iterable[str],
    started_at_ns: int,
    attributes: Mapping[str, str | None],
    failure: str | None = None,
) -> None:
    """Record a span that ends now under each of `traceparents`. Call it only after `configure_tracing`."""
    for traceparent in traceparents:
        span = trace.get_tracer("tidings").start_span(
            name,
            TraceContextTextMapPropagator().extract({"traceparent": traceparent}),
            trace.SpanKind.CONSUMER,
            {f"tidings.{key}": str(value) for key, value in attributes.items() if value},
            start_time=started_at_ns,
        )
        if failure:
            span.set_status(trace.StatusCode.ERROR, failure)
        span.end()
