"""The functions that RQ jobs call. Each reads its work from Postgres, so a lost or repeated job is harmless."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from redis import Redis

from tidings.catalog.model import ScheduledSource
from tidings.catalog.repository import CatalogCache
from tidings.channels.runner import ChannelRunner
from tidings.db.database import Database, is_outage
from tidings.dispatch.dispatcher import Dispatcher
from tidings.dispatch.scheduled_sources import run_scheduled_source
from tidings.ops import scheduled_runs
from tidings.ops.audit import prune_audit_records
from tidings.ops.heartbeat import count_installations, register_installation
from tidings.ops.scheduled_runs import ScheduledRun
from tidings.ops.statistics import roll_up_counts
from tidings.ops.throughput import aggregate_outcomes
from tidings.queues import MAINTENANCE, enqueue_if_absent, open_queue
from tidings.retention.cleanup import delete_old_notifications
from tidings.retention.expiry import apply_due_transitions, has_due_transitions
from tidings.retention.pruning import KEY_RETENTION, ROWS_PER_STATEMENT, prune_records
from tidings.settings import Settings
from tidings_jobs.schedules import (
    JOB_INTERVAL,
    RUN_SCHEDULE_TASK,
    Scheduler,
    get_last_due_time,
    get_next_due_time,
)

JOB_DURATION_SECONDS = 30  # of a dispatch or webhook job
RETRY_DELAY = timedelta(minutes=1)
MAX_OUTCOMES_PER_SYNC = 200_000
SOURCE_PREFIX = "source:"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerContext:
    """The objects that the jobs of one queue's worker share."""

    settings: Settings
    db: Database
    catalogs: CatalogCache
    redis: Redis
    should_stop: Callable[[], bool]
    exit_stack: ExitStack = field(default_factory=ExitStack)  # closed when the worker stops

    @cached_property
    def dispatcher(self) -> Dispatcher:
        return self.exit_stack.enter_context(closing(Dispatcher(self.db, self.settings)))

    @cached_property
    def channel_runner(self) -> ChannelRunner:
        return ChannelRunner(self.db, self.settings, self.catalogs)


current_context: ContextVar[WorkerContext] = ContextVar("tidings_jobs.context")


class BatchResult(NamedTuple):
    counts: dict[str, int]
    has_more: bool = False


class Schedule(NamedTuple):
    cron: str
    run_batch: Callable[[WorkerContext, datetime], BatchResult]  # receives the local due time


def dispatch_events() -> None:
    context = current_context.get()
    context.dispatcher.run(JOB_DURATION_SECONDS, context.should_stop)


def send_webhooks() -> None:
    context = current_context.get()
    context.channel_runner.send_messages(JOB_DURATION_SECONDS, context.should_stop)


def apply_expiry() -> None:
    context, started_at = current_context.get(), datetime.now(UTC)

    def build_run() -> ScheduledRun:
        now = datetime.now(UTC)
        return ScheduledRun("expiry", started_at, started_at, now, next_run_at=now + JOB_INTERVAL)

    with context.db.transaction() as conn:  # the only one, in the usual case
        if not has_due_transitions(conn):
            scheduled_runs.save_run(conn, build_run())
            return
    apply_due_transitions(context.db)
    _save_run(context, build_run())


def sync_schedules(now: datetime | None = None) -> None:
    """Register each schedule's next run with rq-scheduler, and enqueue the runs that were missed or interrupted."""
    context, now = current_context.get(), now or datetime.now(UTC)
    with context.db.transaction() as conn:
        context.catalogs.refresh_catalog(conn)
        schedules, zone = _list_schedules(context), context.settings.timezone
        register_installation(context.redis, conn)
        runs = scheduled_runs.read_latest_runs(conn)
        for name in runs.keys() - schedules.keys():
            if name.startswith(SOURCE_PREFIX):
                scheduled_runs.delete_schedule(conn, name)
        for name in schedules.keys() - runs.keys():
            scheduled_runs.register_schedule(conn, name, now)
            runs[name] = ScheduledRun(name, now)
        aggregate_outcomes(conn, MAX_OUTCOMES_PER_SYNC)
        roll_up_counts(conn, MAX_OUTCOMES_PER_SYNC)
    next_runs = {}
    for name, schedule in schedules.items():
        run_at = _get_next_run_time(schedule.cron, zone, runs[name])
        if run_at <= now:
            run_at = get_next_due_time(schedule.cron, zone, now)
            # Another installation's worker could take the job, and would read its own database.
            if count_installations(context.redis) > 1:
                run_schedule(name, now)
            else:
                _enqueue_run(context, name)
        next_runs[name] = run_at.astimezone(zone)
        if run_at != runs[name].next_run_at:
            with context.db.connect() as conn:
                scheduled_runs.save_next_run_time(conn, name, run_at)
    Scheduler(context.redis, MAINTENANCE).set_next_runs(next_runs)


def run_schedule(name: str, now: datetime | None = None) -> None:
    """Run one batch of schedule `name`, unless its latest run has finished or another worker has locked it.

    RETRY_DELAY is not checked here, so that a failed job that is requeued in the dashboard runs immediately.
    """
    context, now = current_context.get(), now or datetime.now(UTC)
    schedule = _list_schedules(context).get(name)
    with context.db.transaction() as conn:
        if not schedule or not scheduled_runs.try_lock_schedule(conn, name):
            return
        if not (run := scheduled_runs.read_latest_runs(conn).get(name)):
            return
        # Of several missed runs, only the latest is executed.
        if (due_at := get_last_due_time(schedule.cron, context.settings.timezone, now)) > run.due_at:
            run = ScheduledRun(name, due_at, started_at=now)
        elif run.finished_at or not run.started_at:
            return
        elif run.error:
            run = replace(run, started_at=now, error=None)
        has_more = _run_batch(context, schedule, run)
    if has_more:
        _enqueue_run(context, name)


def _get_next_run_time(cron: str, zone: ZoneInfo, latest: ScheduledRun) -> datetime:
    next_due_at = get_next_due_time(cron, zone, latest.due_at.astimezone(UTC))
    if latest.finished_at or not latest.started_at:
        return next_due_at
    return min(next_due_at, latest.started_at + RETRY_DELAY) if latest.error else latest.due_at


def _run_batch(context: WorkerContext, schedule: Schedule, run: ScheduledRun) -> bool:
    """Return whether `run` needs another batch."""
    _save_run(context, run)
    try:
        result = schedule.run_batch(context, run.due_at.astimezone(context.settings.timezone))
    except Exception as error:
        if not is_outage(error):
            _save_run(context, replace(run, error=type(error).__name__))
        raise
    counts = dict(Counter(run.counts) + Counter(result.counts))
    finished_at = None if result.has_more else datetime.now(UTC)
    _save_run(context, replace(run, counts=counts, finished_at=finished_at))
    if not result.has_more:
        log.info("scheduled run finished", extra={"schedule": run.name, "counts": counts})
    return result.has_more


def _save_run(context: WorkerContext, run: ScheduledRun) -> None:
    """Uses its own connection, so that the row commits while run_schedule's transaction is open."""
    with context.db.connect() as conn:
        scheduled_runs.save_run(conn, run)


def _enqueue_run(context: WorkerContext, name: str) -> None:
    enqueue_if_absent(open_queue(context.redis, MAINTENANCE), RUN_SCHEDULE_TASK, name)


def _list_schedules(context: WorkerContext) -> dict[str, Schedule]:
    return {"cleanup": Schedule("15 2 * * *", _run_cleanup), "prune": Schedule("45 3 * * *", _run_prune)} | {
        SOURCE_PREFIX + name: Schedule(source.cron, partial(_run_source, source))
        for name, source in context.catalogs.get_catalog().sources.items()
        if source.enabled
    }


def _run_cleanup(context: WorkerContext, _due_at: datetime) -> BatchResult:
    result = delete_old_notifications(context.db, context.catalogs.get_catalog())
    return BatchResult(result.deleted_counts, result.has_more)


def _run_prune(context: WorkerContext, _due_at: datetime) -> BatchResult:
    has_more = prune_records(context.db, context.catalogs.get_catalog())
    with context.db.connect() as conn:
        has_more |= prune_audit_records(conn, KEY_RETENTION, ROWS_PER_STATEMENT) == ROWS_PER_STATEMENT
    return BatchResult({}, has_more)


def _run_source(source: ScheduledSource, context: WorkerContext, due_at: datetime) -> BatchResult:
    return BatchResult({"events": run_scheduled_source(context.db, source, due_at)})
