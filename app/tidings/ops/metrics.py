"""The status in the Prometheus text format. Every node reports the same values, for the whole installation."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from tidings.catalog.model import WEBHOOK_KEY_PREFIX
from tidings.events.external_outbox import OutboxBacklog
from tidings.ops.backlog import ChannelBacklog
from tidings.ops.health import Findings, evaluate_health
from tidings.ops.histogram import Histogram
from tidings.ops.status import DatabaseStatus, ProcessStatus
from tidings.ops.throughput import OUTCOMES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# A subset of DELAY_BOUNDS, because each bucket is a time series.
_DELAY_BUCKETS = (
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    30.0,
    60.0,
    120.0,
    300.0,
    600.0,
    1800.0,
    3600.0,
    7200.0,
    18_000.0,
    72_000.0,
)
_PERCENTILES = (50, 90, 99)
# By attribute of ChannelBacklog: the suffix of the gauge for all channels and of the one for webhooks, and its help.
_CHANNEL_GAUGES = {
    "due_count": ("due_deliveries", "due_calls", "Deliveries that are due and not yet sent."),
    "oldest_seconds": ("oldest_seconds", "oldest_seconds", "How long the oldest has been due."),
    "failing_count": ("failing_deliveries", None, "Deliveries that are retried after a failure."),
    "failed_count": ("failed_deliveries", "given_up_calls", "Stored deliveries with no retries left."),
    "is_disabled": ("disabled", "disabled", "Whether it is disabled until an operator resumes it."),
}


def render_metrics(database: DatabaseStatus | None, processes: ProcessStatus | None) -> bytes:
    """The metrics of an unavailable server are omitted, because zero would be a valid value."""
    families = [
        _build_gauge("postgres_up", "Whether this node reaches Postgres.", database is not None),
        _build_gauge("redis_up", "Whether this node reaches Redis.", processes is not None),
        _build_problem_gauge(evaluate_health(database, processes)),
        *(_collect_database_metrics(database) if database else ()),
        *(_collect_channel_metrics(database.backlog.channels) if database else ()),
        *(_collect_outbox_metrics(database.outboxes) if database else ()),
        *(_collect_process_metrics(processes) if processes else ()),
    ]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _build_problem_gauge(findings: Findings) -> Metric:
    description = "1 for each problem that a health check finds now."
    family = GaugeMetricFamily("tidings_problem", description, labels=["check", "subject"])
    for check_name, finding in findings:
        family.add_metric([check_name, finding.subject], 1)
    return family


def _collect_database_metrics(database: DatabaseStatus) -> Iterator[Metric]:
    backlog = database.backlog
    yield _build_gauge("backlog_events", "Events that are due and not yet dispatched.", backlog.due_count)
    yield _build_gauge("backlog_oldest_seconds", "How long the oldest has been due.", backlog.oldest_seconds)
    yield _build_gauges("parked_events", "Events outside the backlog.", "state", backlog.counts_by_state)

    finished = CounterMetricFamily("tidings_events", "Finished events, by outcome.", labels=["ending"])
    for outcome in OUTCOMES:
        finished.add_metric([outcome], database.totals.outcomes[outcome])
    yield finished
    delay = HistogramMetricFamily("tidings_dispatch_delay_seconds", "From publishing to the end of dispatch.")
    delay.add_metric(
        [], _format_buckets(database.totals.delay, _DELAY_BUCKETS), database.totals.delay.seconds
    )
    yield delay
    estimates = {str(rank): database.recent_delay.estimate_quantile(rank / 100) for rank in _PERCENTILES}
    recent = {rank: seconds for rank, seconds in estimates.items() if seconds is not None}
    yield _build_gauges("recent_delay_seconds", "Percentiles of the recent delay.", "percentile", recent)

    started = {run.name: run.started_at.timestamp() for run in backlog.runs if run.started_at}
    failing = {run.name: run.error is not None for run in backlog.runs}
    yield _build_gauges(
        "schedule_last_run_timestamp_seconds", "Start of the latest run.", "schedule", started
    )
    yield _build_gauges("schedule_failing", "Whether the latest run failed.", "schedule", failing)


def _collect_channel_metrics(channels: list[ChannelBacklog]) -> Iterator[Metric]:
    for attribute, (name, webhook_name, description) in _CHANNEL_GAUGES.items():
        values = {channel.key: getattr(channel, attribute) for channel in channels}
        yield _build_gauges(f"channel_{name}", description, "channel", values)
        by_webhook = {
            key.removeprefix(WEBHOOK_KEY_PREFIX): value
            for key, value in values.items()
            if key.startswith(WEBHOOK_KEY_PREFIX)
        }
        if webhook_name:
            yield _build_gauges(f"webhook_{webhook_name}", description, "webhook", by_webhook)


def _collect_outbox_metrics(outboxes: list[OutboxBacklog]) -> Iterator[Metric]:
    is_up = {outbox.name: not outbox.failure for outbox in outboxes}
    yield _build_gauges("outbox_up", "Whether this node can read an external outbox.", "outbox", is_up)
    readable = [outbox for outbox in outboxes if not outbox.failure]
    counts = {outbox.name: outbox.event_count for outbox in readable}
    yield _build_gauges("outbox_events", "Events that wait in it.", "outbox", counts)
    ages = {outbox.name: outbox.oldest_age.total_seconds() for outbox in readable}
    yield _build_gauges("outbox_oldest_seconds", "How long the oldest has waited.", "outbox", ages)


def _collect_process_metrics(processes: ProcessStatus) -> Iterator[Metric]:
    yield _build_gauges("processes", "Live processes of each type.", "part", processes.counts_by_type)
    yield _build_gauge("unready_web_processes", "Web processes that cannot push.", processes.unready_count)
    yield _build_gauge("sockets", "Open sockets.", processes.socket_count)

    labels = ["method", "route", "status"]
    requests = CounterMetricFamily("tidings_http_requests", "Completed HTTP requests.", labels=labels)
    for key, count in processes.request_metrics.requests.items():
        requests.add_metric(key, count)
    yield requests
    name = "tidings_http_request_duration_seconds"
    durations = HistogramMetricFamily(name, "Time until the response starts.", labels=["route"])
    for route, histogram in processes.request_metrics.durations.items():
        durations.add_metric([route], _format_buckets(histogram, histogram.bounds), histogram.seconds)
    yield durations


def _build_gauge(name: str, description: str, value: float) -> Metric:
    return GaugeMetricFamily(f"tidings_{name}", description, value)


def _build_gauges(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"tidings_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _format_buckets(histogram: Histogram, bounds: tuple[float, ...]) -> list[tuple[str, int]]:
    finite_buckets = [(str(bound), histogram.count_up_to(bound)) for bound in bounds]
    return [*finite_buckets, ("+Inf", histogram.counts.total())]
