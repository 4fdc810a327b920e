"""The rq-scheduler jobs, and the evaluation of cron expressions in a time zone.

`tidings scheduler` uses only Redis. It registers INTERVAL_JOBS, and enqueues every scheduled job that is due.
The task sync_schedules registers the next run of each cron schedule, which it computes from Postgres.
Scheduler.cron is not used: it evaluates in the process's time zone, and cannot detect a missed run.
"""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from itertools import cycle
from zoneinfo import ZoneInfo

import rq_scheduler
from croniter import croniter
from redis import Redis
from rq.job import Job

from tidings.queues import EXPIRY, MAINTENANCE, JsonJob, create_redis_retry, enqueue_if_absent, open_queue
from tidings.retry import run_with_retry

POLL_INTERVAL_SECONDS = 1  # rq-scheduler stores due times in whole seconds
JOB_INTERVAL = timedelta(seconds=5)
# By queue: the name and the task of the job that runs every JOB_INTERVAL.
INTERVAL_JOBS = {
    EXPIRY: ("expiry", "tidings_jobs.tasks.apply_expiry"),
    MAINTENANCE: ("sync", "tidings_jobs.tasks.sync_schedules"),
}
RUN_SCHEDULE_TASK = "tidings_jobs.tasks.run_schedule"
MAX_UTC_OFFSET_CHANGE = timedelta(hours=3)


class Scheduler(rq_scheduler.Scheduler):  # type: ignore[misc]
    """The scheduled jobs of one queue. It needs no lock, because enqueue_job is idempotent."""

    job_class = JsonJob

    def __init__(self, redis: Redis, queue_name: str) -> None:
        self.queue = open_queue(redis, queue_name)
        super().__init__(queue=self.queue, connection=redis)
        # The RQ dashboard lists this registry. The default key is polled by a host's own rq-scheduler.
        self.scheduled_jobs_key = self.queue.scheduled_job_registry.key
        self._interval_job = INTERVAL_JOBS[queue_name]

    def poll_jobs(self) -> None:
        """Register the interval job if Redis has lost it, then enqueue the jobs that are due."""
        name, task = self._interval_job
        due_times = dict(self.connection.zrange(self.scheduled_jobs_key, 0, -1, withscores=True))
        if _get_job_id(name).encode() not in due_times:
            self._register_job(name, datetime.now(UTC), task)
        elif min(due_times.values()) > time.time():
            return
        self.enqueue_jobs()

    def enqueue_job(self, job: Job) -> None:
        """Enqueue a copy unless one is queued. The base method accumulates jobs while no worker is running."""
        enqueue_if_absent(self.queue, str(job.func_name), *job.args)
        name, task = self._interval_job
        if job.id == _get_job_id(name):
            self._register_job(name, datetime.now(UTC) + JOB_INTERVAL, task)
        else:
            self._delete_job(job)

    def set_next_runs(self, next_runs: Mapping[str, datetime]) -> None:
        """Register one run_schedule job per schedule name in `next_runs`, and delete the other such jobs."""
        jobs = {job.args[0]: job for job in self.get_jobs() if job.func_name == RUN_SCHEDULE_TASK}
        for name in jobs.keys() - next_runs.keys():
            self._delete_job(jobs[name])
        for name, run_at in next_runs.items():
            if name not in jobs or jobs[name].description != _describe_job(name, run_at):
                self._register_job(name, run_at, RUN_SCHEDULE_TASK, name)

    def _register_job(self, name: str, run_at: datetime, task: str, *args: str) -> None:
        self.schedule(run_at, task, args, id=_get_job_id(name), description=_describe_job(name, run_at))

    def _delete_job(self, job: Job) -> None:
        self.cancel(job)
        self.connection.delete(job.key)  # Job.delete raises if another scheduler has deleted it


def _get_job_id(name: str) -> str:
    """A hash, because RQ does not allow the colon in `source:NAME`."""
    return f"tidings-schedule-{sha256(name.encode()).hexdigest()[:16]}"


def _describe_job(name: str, run_at: datetime) -> str:
    """The dashboard shows a job's description, but not its scheduled time."""
    return f"{name}: next run at {run_at:%Y-%m-%d %H:%M:%S %Z}"


def run_scheduler(redis: Redis, should_stop: Callable[[], bool]) -> None:
    schedulers = [Scheduler(redis, queue_name) for queue_name in INTERVAL_JOBS]
    # One queue per iteration, so that their jobs do not start together and can share a pooled connection.
    rotation = cycle(schedulers)
    run_with_retry(
        lambda: next(rotation).poll_jobs(),
        create_redis_retry(),
        POLL_INTERVAL_SECONDS / len(schedulers),
        should_stop,
    )


def get_last_due_time(cron: str, zone: ZoneInfo, now: datetime) -> datetime:
    """Return the latest UTC time, not after `now`, at which `cron` was due in `zone`."""
    return max(_list_nearest_due_times(cron, zone, now, is_past=True))


@lru_cache(maxsize=1024)
def get_next_due_time(cron: str, zone: ZoneInfo, after: datetime) -> datetime:
    """Return the earliest UTC time, later than `after`, at which `cron` is due in `zone`."""
    return min(_list_nearest_due_times(cron, zone, after, is_past=False))


def _list_nearest_due_times(cron: str, zone: ZoneInfo, now: datetime, *, is_past: bool) -> list[datetime]:
    """A local time that DST skips is shifted forward by the gap.

    One that DST repeats is due at its first occurrence, or at both if the expression's hour field is `*`.
    """
    # Around a DST transition, local order differs from UTC order, so the search has a margin at both ends.
    margin = MAX_UTC_OFFSET_CHANGE if is_past else -MAX_UTC_OFFSET_CHANGE
    iterator = croniter(cron, now.astimezone(zone).replace(tzinfo=None) + margin)
    folds = (0, 1) if iterator.expanded[1] == ["*"] else (0,)
    due_times: list[datetime] = []
    while not due_times or abs(due_times[-1] - due_times[0]) < MAX_UTC_OFFSET_CHANGE:
        local_time = iterator.get_prev(datetime) if is_past else iterator.get_next(datetime)
        candidates = (local_time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in folds)
        due_times += [due_at for due_at in candidates if (due_at <= now) == is_past]
    return due_times
