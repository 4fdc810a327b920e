"""An RQ worker that retries during Redis outages and keeps exception messages out of the log and Redis."""

import json
import logging
import time
from typing import Any

from redis.client import Pipeline
from rq import Queue, SimpleWorker, worker_registration
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.timeouts import TimerDeathPenalty

from tidings.db.database import is_outage
from tidings.ops.logs import current_request_id, describe_exception
from tidings.queues import JsonJob, create_redis_retry, open_queue
from tidings.retry import run_with_retry
from tidings_jobs.tasks import WorkerContext, current_context

log = logging.getLogger(__name__)

RECONNECT_DELAY_SECONDS = 1.0
# RQ adds a minute to this, after which a killed worker is no longer listed.
WORKER_TTL_SECONDS = 5
# RQ requests a heartbeat around every dequeue call and after every job, which the TTL does not require.
MIN_HEARTBEAT_INTERVAL_SECONDS = 4


class Worker(SimpleWorker):
    max_connection_wait_time = RECONNECT_DELAY_SECONDS
    death_penalty_class = TimerDeathPenalty  # the default uses SIGALRM, which only the main thread can handle
    _failure_description = ""
    _next_heartbeat_at = 0.0  # by time.monotonic()

    @property
    def dequeue_timeout(self) -> int:
        """Short, because an idle worker checks should_stop only between dequeue calls."""
        return 1

    def _install_signal_handlers(self) -> None:
        """Disabled, because it raises outside the main thread. It is private, so pyproject.toml bounds RQ."""

    def subscribe(self) -> None:
        """Disabled: these workers receive no commands, and each Redis outage would leak the pub/sub thread."""

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        if pipeline is not None:
            super().heartbeat(timeout, pipeline)
            return
        if current_context.get().should_stop():
            raise StopRequested
        if time.monotonic() < self._next_heartbeat_at:
            return
        with self.connection.pipeline() as pipeline:
            # Register on every heartbeat, so that the worker is listed again after Redis loses its data.
            pipeline.hset(self.key, mapping=self.serialize() | {"state": self.get_state()})
            worker_registration.register(self, pipeline)
            super().heartbeat(timeout, pipeline)
            pipeline.execute()
        self._next_heartbeat_at = time.monotonic() + MIN_HEARTBEAT_INTERVAL_SECONDS

    def perform_job(self, job: Job, *args: Any, **kwargs: Any) -> bool:
        """Every record that the job logs has the job id as its request_id."""
        token, started_at = current_request_id.set(job.id), time.perf_counter()
        try:
            if succeeded := super().perform_job(job, *args, **kwargs):
                duration_ms = round((time.perf_counter() - started_at) * 1000, 2)
                log.info("job finished", extra=_get_log_fields(job) | {"ms": duration_ms})
            return succeeded
        finally:
            current_request_id.reset(token)

    def handle_exception(self, job: Job, *exc_info: Any) -> None:
        error = exc_info[1]
        self._failure_description = json.dumps(describe_exception(error), indent=2)
        if is_outage(error):
            log.warning("Postgres is unavailable; the job will run again", extra=_get_log_fields(job))
        else:
            log.error("job failed", exc_info=error, extra=_get_log_fields(job))

    def handle_job_failure(self, job: Job, queue: Queue, *args: Any, **kwargs: Any) -> None:
        kwargs["exc_string"] = self._failure_description
        super().handle_job_failure(job, queue, *args, **kwargs)


def _get_log_fields(job: Job) -> dict[str, object]:
    return {"queue": job.origin, "job": job.description}


def process_queue(queue_name: str, context: WorkerContext) -> None:
    """Run the jobs of one queue in this thread, until `context.should_stop()` is true."""

    def process_jobs() -> None:
        queue = open_queue(context.redis, queue_name)
        Worker([queue], job_class=JsonJob, serializer=JSONSerializer, worker_ttl=WORKER_TTL_SECONDS).work()

    current_context.set(context)
    with context.exit_stack:
        run_with_retry(process_jobs, create_redis_retry(), RECONNECT_DELAY_SECONDS, context.should_stop)
