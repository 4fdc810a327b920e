"""The Redis connection and the RQ queues. Jobs carry no state, and are enqueued again if Redis loses them."""

from typing import Any

from redis import Redis, RedisError
from redis.client import Pipeline
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from tidings.redis_url import create_redis_client
from tidings.retry import OutageRetry
from tidings.settings import Settings

DISPATCH = "dispatch"
# Expiry has its own queue, so that a slow cleanup or source cannot delay it.
EXPIRY = "expiry"
MAINTENANCE = "maintenance"
WEBHOOKS = "webhooks"
QUEUES = (DISPATCH, EXPIRY, MAINTENANCE, WEBHOOKS)
# Avoids collisions with a host's own queues on the same Redis.
QUEUE_PREFIX = "tidings-"

JOB_TIMEOUT_SECONDS = 900
FAILURE_TTL_SECONDS = 3600


class JsonJob(Job):
    """Always uses JSON, because rq-scheduler and rq-dashboard pass no serializer and the default is pickle."""

    def __init__(self, id: str | None = None, connection: Redis | None = None, serializer: Any = None):
        super().__init__(id, connection, JSONSerializer)


def create_redis_retry() -> OutageRetry:
    """Has no delay of its own, because the loops that use it sleep between iterations."""
    message = "Redis is unavailable or read-only; retrying"
    return OutageRetry(message, lambda error: isinstance(error, RedisError), delay_seconds=0)


def connect_redis(settings: Settings) -> Redis:
    settings.require_values("redis_url")
    return create_redis_client(settings.redis_url)


def open_queue(redis: Redis, name: str) -> Queue:
    return Queue(QUEUE_PREFIX + name, connection=redis, job_class=JsonJob, serializer=JSONSerializer)


def enqueue_if_absent(queue: Queue, function: str, *args: str) -> None:
    """Enqueue `function(*args)` unless the same call is already queued. Atomic across processes.

    RQ's `unique` option would reserve the id while the job runs, and long after its worker is killed.
    """

    def add_if_absent(pipeline: Pipeline) -> None:
        queued_jobs = JsonJob.fetch_many(queue.get_job_ids(), queue.connection)
        if not any(job and (job.func_name, tuple(job.args)) == (function, args) for job in queued_jobs):
            job = queue.create_job(
                function, args, timeout=JOB_TIMEOUT_SECONDS, result_ttl=0, failure_ttl=FAILURE_TTL_SECONDS
            )
            pipeline.multi()
            queue.enqueue_job(job, pipeline)

    queue.connection.transaction(add_if_absent, queue.key)
