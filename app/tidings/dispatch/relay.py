"""Keeps one job enqueued in each queue of _JOBS_BY_QUEUE, so that an idle worker starts at once.

Each job is long-running and listens to Postgres itself, so no event waits for the relay.
"""

from collections.abc import Callable

from redis import Redis

from tidings.queues import DISPATCH, WEBHOOKS, create_redis_retry, enqueue_if_absent, open_queue
from tidings.retry import run_with_retry

INTERVAL_SECONDS = 0.5
_JOBS_BY_QUEUE = {
    DISPATCH: "tidings_jobs.tasks.dispatch_events",
    WEBHOOKS: "tidings_jobs.tasks.send_webhooks",
}


def run_relay(redis: Redis, should_stop: Callable[[], bool]) -> None:
    queues = {name: open_queue(redis, name) for name in _JOBS_BY_QUEUE}

    def enqueue_jobs() -> None:
        # Nearly always each queue still has its job, which one round trip shows.
        pipeline = redis.pipeline(transaction=False)
        for queue in queues.values():
            pipeline.llen(queue.key)
        for (name, queue), job_count in zip(queues.items(), pipeline.execute(), strict=True):
            if not job_count:
                enqueue_if_absent(queue, _JOBS_BY_QUEUE[name])

    run_with_retry(enqueue_jobs, create_redis_retry(), INTERVAL_SECONDS, should_stop)
