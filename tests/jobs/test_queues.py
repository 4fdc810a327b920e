"""The jobs that the relay and the scheduler write to Redis."""

import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from redis import Redis

from tidings.queues import DISPATCH, EXPIRY, MAINTENANCE, enqueue_if_absent, open_queue
from tidings_jobs.schedules import INTERVAL_JOBS, Scheduler


@pytest.fixture
def redis(redis_server):
    with Redis.from_url(redis_server.url) as connection:
        connection.flushall()
        yield connection


def list_queued_jobs(redis, name):
    return [job.description for job in open_queue(redis, name).jobs]


def create_schedulers(redis):
    return [Scheduler(redis, queue_name) for queue_name in INTERVAL_JOBS]


def test_concurrent_relays_enqueue_one_job(redis):
    queue = open_queue(redis, DISPATCH)
    with ThreadPoolExecutor(16) as relays:
        for _ in range(10):
            list(relays.map(lambda _: enqueue_if_absent(queue, "jobs.drain"), range(16)))
            assert list_queued_jobs(redis, DISPATCH) == ["jobs.drain()"]
            # Simulates a killed worker: the job is dequeued, and stays in Redis unfinished.
            queue.pop_job_id()


def test_calls_with_different_arguments_are_all_enqueued(redis):
    for name in ("a", "b", "a"):
        enqueue_if_absent(open_queue(redis, MAINTENANCE), "jobs.run", name)
    assert list_queued_jobs(redis, MAINTENANCE) == ["jobs.run('a')", "jobs.run('b')"]


def test_interval_jobs_do_not_accumulate_without_workers(redis):
    for scheduler in create_schedulers(redis) * 5:
        scheduler.poll_jobs()
        [job] = scheduler.get_jobs()
        run_at = scheduler.queue.scheduled_job_registry.get_scheduled_time(job)
        assert job.description.endswith(f"next run at {run_at:%Y-%m-%d %H:%M:%S} UTC")
        scheduler.change_execution_time(job, datetime(2001, 1, 1, tzinfo=UTC))
    assert list_queued_jobs(redis, EXPIRY) == ["tidings_jobs.tasks.apply_expiry()"]
    assert list_queued_jobs(redis, MAINTENANCE) == ["tidings_jobs.tasks.sync_schedules()"]


def test_interval_jobs_are_registered_again_after_redis_flush(redis):
    scheduler = Scheduler(redis, EXPIRY)
    scheduler.poll_jobs()
    redis.flushall()
    scheduler.poll_jobs()
    assert list_queued_jobs(redis, EXPIRY) == ["tidings_jobs.tasks.apply_expiry()"]


def test_second_scheduler_with_stale_job_enqueues_no_duplicate(redis):
    first, second = Scheduler(redis, MAINTENANCE), Scheduler(redis, MAINTENANCE)
    first.set_next_runs({"source:a": datetime(2001, 1, 1, tzinfo=UTC)})
    [job] = second.get_jobs_to_queue()
    first.enqueue_jobs()
    second.enqueue_job(job)
    assert list_queued_jobs(redis, MAINTENANCE) == ["tidings_jobs.tasks.run_schedule('source:a')"]
    assert (first.count(), redis.exists(job.key)) == (0, 0)


def test_jobs_are_json_and_use_no_key_of_the_host(redis):
    for scheduler in create_schedulers(redis):
        scheduler.poll_jobs()
    calls = [json.loads(zlib.decompress(redis.hget(key, "data"))) for key in redis.keys("rq:job:*")]
    assert len(calls) == 4
    assert all(call[0].startswith("tidings_jobs.") for call in calls)
    assert redis.smembers("rq:queues") == {b"rq:queue:tidings-expiry", b"rq:queue:tidings-maintenance"}
    assert redis.keys("rq:scheduler*") == []
