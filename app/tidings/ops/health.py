"""The health checks: the one definition of a problem for the overview, `tidings doctor` and the alert rules.

The metric tidings_problem exports the findings, and deploy/alerts.yml has one rule for each check.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from tidings.domain import EventState
from tidings.ops.backlog import ChannelBacklog
from tidings.ops.durations import format_duration, format_precise_duration
from tidings.ops.heartbeat import RELAY, SCHEDULER, WEB
from tidings.ops.request_metrics import RECENT_MINUTE_COUNT
from tidings.ops.status import DELAY_WINDOW_MINUTES, DatabaseStatus, ProcessStatus

MAX_LAG_SECONDS = 60
MAX_P99_DELAY_SECONDS = 5
MAX_SERVER_ERROR_RATIO = 0.01
MAX_SCHEDULE_LAG = timedelta(minutes=2)
REJECTION_WINDOW = timedelta(minutes=15)
CHANNEL_FAILURE_WINDOW = timedelta(hours=1)

CONNECTION_LIMIT_REMEDIATION = (
    "Raise the connection limit, close other clients' idle connections, or run fewer Tidings processes."
)
EFFECT_IF_MISSING = {
    WEB: "the APIs are unavailable",
    RELAY: "workers get no dispatch or channel jobs",
    SCHEDULER: "expiry, cleanup and sources do not run",
}


@dataclass(frozen=True, slots=True)
class Finding:
    topic: str  # the name of its line in `tidings doctor`
    message: str
    remediation: str
    subject: str = ""  # a process type, a channel or a schedule
    page: str = ""  # the page with the details, relative to /ops/
    is_failure: bool = False  # otherwise a warning, which does not change the exit status of `tidings doctor`


type Checks[Status] = dict[str, Callable[[Status], Iterator[Finding]]]
type Findings = Sequence[tuple[str, Finding]]  # each with the name of its check


def _check_capacity(status: DatabaseStatus) -> Iterator[Finding]:
    if status.connection_limit.spare_count < 0:
        message = f"near the connection limit, so pools do not grow: {status.connection_usage}"
        yield Finding("capacity", message, CONNECTION_LIMIT_REMEDIATION)


def _check_backlog_age(status: DatabaseStatus) -> Iterator[Finding]:
    if (backlog := status.backlog).oldest_seconds > MAX_LAG_SECONDS:
        message = f"{backlog.due_count:,} due, the oldest for {format_duration(backlog.oldest_seconds)}"
        remediation = "Run `tidings worker`, or add `tidings worker dispatch` processes."
        yield Finding("backlog", message, remediation, page="events?state=pending")


def _check_outboxes(status: DatabaseStatus) -> Iterator[Finding]:
    for outbox in status.outboxes:
        if outbox.failure:
            remediation = "Start that database, or correct TIDINGS_OUTBOX_URLS. Its events wait there."
            message = f"{outbox.name} cannot be read: {outbox.failure}"
            yield Finding("outboxes", message, remediation, outbox.name, is_failure=True)
        elif (seconds := outbox.oldest_age.total_seconds()) > MAX_LAG_SECONDS:
            message = (
                f"{outbox.name} has {outbox.event_count:,} waiting, the oldest for {format_duration(seconds)}"
            )
            remediation = "Set TIDINGS_OUTBOX_URLS for the workers too, and read their log."
            yield Finding("outboxes", message, remediation, outbox.name)


def _check_dispatch_delay(status: DatabaseStatus) -> Iterator[Finding]:
    if (seconds := status.recent_delay.estimate_quantile(0.99) or 0) > MAX_P99_DELAY_SECONDS:
        delay = format_precise_duration(seconds)
        message = f"the 99th percentile of the delay was {delay} in the last {DELAY_WINDOW_MINUTES} minutes"
        yield Finding(
            "backlog", message, "If no outage explains it, add `tidings worker dispatch` processes."
        )


def _check_retrying_events(status: DatabaseStatus) -> Iterator[Finding]:
    if event_count := status.backlog.counts_by_state["retrying"]:
        message = f"events that are retried after an error: {event_count:,}"
        remediation = "Read the reasons, and fix the cause before the retries are exhausted."
        yield Finding("backlog", message, remediation, page="events?state=pending")


def _check_failed_events(status: DatabaseStatus) -> Iterator[Finding]:
    if event_count := status.backlog.counts_by_state[EventState.FAILED]:
        remediation = "Read the reasons, fix the cause, and replay or dismiss them."
        yield Finding("backlog", f"failed events: {event_count:,}", remediation, page="events?state=failed")


def _check_rejected_events(status: DatabaseStatus) -> Iterator[Finding]:
    rejected_at = status.backlog.latest_rejection_at
    if rejected_at and datetime.now(UTC) - rejected_at < REJECTION_WINDOW:
        event_count = status.backlog.counts_by_state[EventState.REJECTED]
        message = f"rejected events: {event_count:,}, the latest at {rejected_at:%H:%M:%S} UTC"
        remediation = "Fix the producer or the catalog, then replay or dismiss them."
        yield Finding("backlog", message, remediation, page="events?state=rejected")


def _build_channel_finding(channel: ChannelBacklog, problem: str, remediation: str) -> Finding:
    page = f"channels?{urlencode({'channel': channel.key}, safe=':')}"
    return Finding("channels", f"{channel.key} {problem}", remediation, channel.key, page)


def _check_channel_lag(status: DatabaseStatus) -> Iterator[Finding]:
    for channel in status.backlog.channels:
        if channel.oldest_seconds > MAX_LAG_SECONDS and not channel.is_disabled:
            problem = f"is delayed by {format_duration(channel.oldest_seconds)}; due: {channel.due_count:,}"
            remediation = (
                "Check the worker's log, the channel's `rate_limit` and the receiver's response time."
            )
            yield _build_channel_finding(channel, problem, remediation)


def _check_suspended_channels(status: DatabaseStatus) -> Iterator[Finding]:
    for channel in status.backlog.channels:
        if suspension := channel.suspension:
            state = f"paused until {suspension.ends_at:%H:%M:%S} UTC" if suspension.ends_at else "disabled"
            problem = f"is {state} ({suspension.failure}); due: {channel.due_count:,}"
            yield _build_channel_finding(channel, problem, "Fix the receiver, and resume the channel.")


def _check_failing_deliveries(status: DatabaseStatus) -> Iterator[Finding]:
    for channel in status.backlog.channels:
        if channel.failing_count:
            problem = f"is failing ({channel.latest_failure}); deliveries to retry: {channel.failing_count:,}"
            yield _build_channel_finding(
                channel, problem, "Fix the receiver before the retries are exhausted."
            )


def _check_failed_deliveries(status: DatabaseStatus) -> Iterator[Finding]:
    for channel in status.backlog.channels:
        if channel.last_failed_at and datetime.now(UTC) - channel.last_failed_at < CHANNEL_FAILURE_WINDOW:
            latest = f"the latest at {channel.last_failed_at:%H:%M:%S} UTC"
            problem = f"has failed deliveries: {channel.failed_count:,}, {latest}"
            yield _build_channel_finding(channel, problem, "Read the reasons, fix the cause, and retry them.")


def _check_schedule_errors(status: DatabaseStatus) -> Iterator[Finding]:
    for run in status.backlog.runs:
        if run.error:
            remediation = "Look for `job failed` in the worker's log. The run is retried every minute."
            yield Finding("schedules", f"{run.name} failed with {run.error}", remediation, run.name)


def _check_schedule_lag(status: DatabaseStatus) -> Iterator[Finding]:
    for run in status.backlog.runs:
        if run.next_run_at and (lag := datetime.now(UTC) - run.next_run_at) > MAX_SCHEDULE_LAG:
            message = f"{run.name} is overdue by {format_duration(lag.total_seconds())}"
            remediation = "Run `tidings worker`, and look for a job that blocks its queue."
            yield Finding("schedules", message, remediation, run.name, "rq/")


def _check_installations(status: ProcessStatus) -> Iterator[Finding]:
    if status.installation_count > 1:
        message = f"{status.installation_count} installations share this database; process counts include all"
        yield Finding("redis", message, "Give each its own database number in TIDINGS_REDIS_URL.")


def _check_process_types(status: ProcessStatus) -> Iterator[Finding]:
    for process_type, process_count in status.counts_by_type.items():
        if process_count:
            continue
        if effect := EFFECT_IF_MISSING.get(process_type):
            topic, message, command = process_type, f"none is running, so {effect}", process_type
        else:
            topic, message = "workers", f"no worker serves the {process_type} queue"
            command = f"worker {process_type}"
        alternative = "" if process_type == WEB else " `tidings worker` includes it."
        yield Finding(
            topic, message, f"Start `tidings {command}`.{alternative}", process_type, is_failure=True
        )


def _check_push(status: ProcessStatus) -> Iterator[Finding]:
    if status.unready_count:
        message = f"{status.unready_count} of {status.counts_by_type[WEB]} cannot push"
        remediation = "They cannot LISTEN: run `tidings doctor` with their settings, and read their log."
        yield Finding(WEB, message, remediation, is_failure=True)


def _check_server_errors(status: ProcessStatus) -> Iterator[Finding]:
    recent = status.request_metrics.recent
    if recent.error_count > recent.request_count * MAX_SERVER_ERROR_RATIO:
        counts = f"{recent.error_count:,} of {recent.request_count:,}"
        message = f"{counts} requests got a 5xx status in the last {RECENT_MINUTE_COUNT} minutes"
        yield Finding(WEB, message, "Read the log of the web processes.")


DATABASE_CHECKS: Checks[DatabaseStatus] = {
    "ConnectionLimit": _check_capacity,
    "BacklogOld": _check_backlog_age,
    "OutboxBehind": _check_outboxes,
    "DispatchSlow": _check_dispatch_delay,
    "EventsRetrying": _check_retrying_events,
    "EventsFailed": _check_failed_events,
    "EventsRejected": _check_rejected_events,
    "ChannelBehind": _check_channel_lag,
    "ChannelSuspended": _check_suspended_channels,
    "ChannelFailing": _check_failing_deliveries,
    "ChannelFailed": _check_failed_deliveries,
    "ScheduleFailing": _check_schedule_errors,
    "ScheduleLate": _check_schedule_lag,
}
PROCESS_CHECKS: Checks[ProcessStatus] = {
    "RedisShared": _check_installations,
    "PartMissing": _check_process_types,
    "CannotPush": _check_push,
    "ServerErrors": _check_server_errors,
}
POSTGRES_OUTAGE = Finding(
    "database",
    "Postgres is unavailable or read-only, so inbox and publish requests return 503",
    "`tidings doctor` prints the cause.",
    is_failure=True,
)
REDIS_OUTAGE = Finding(
    "redis",
    "Redis is unavailable or read-only, so events stay in Postgres",
    "`tidings doctor` prints the cause.",
    is_failure=True,
)


def evaluate_checks[Status](checks: Checks[Status], status: Status) -> Findings:
    return [(name, finding) for name, check in checks.items() for finding in check(status)]


def evaluate_health(database: DatabaseStatus | None, processes: ProcessStatus | None) -> Findings:
    """Return the failures, then the warnings. A status is None if its server is unavailable."""
    findings = [
        *(
            evaluate_checks(DATABASE_CHECKS, database)
            if database
            else [("CannotReachPostgres", POSTGRES_OUTAGE)]
        ),
        *(evaluate_checks(PROCESS_CHECKS, processes) if processes else [("CannotReachRedis", REDIS_OUTAGE)]),
    ]
    return sorted(findings, key=lambda entry: not entry[1].is_failure)
