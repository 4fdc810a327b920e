"""The RQ dashboard: isolation from a host that shares the Redis, and the scheduled jobs."""

import re

import pytest
from rq import Queue, Worker
from rq_dashboard import web

from tests.support.waiting import wait_until
from tidings.queues import EXPIRY, MAINTENANCE, connect_redis


def test_host_queues_and_jobs_are_not_shown_or_modified(service, operator):
    with connect_redis(service.settings) as redis:
        queue = Queue("invoices", connection=redis)
        job = queue.enqueue("builtins.print", "private")
        assert "invoices" not in operator.get_text("/rq/0/data/queues.json")
        for path in (f"/rq/0/data/job/{job.id}.json", "/rq/0/data/jobs/invoices/queued/8/asc/1.json"):
            assert operator.send_request("GET", path).status_code == 404
        assert operator.send_request("POST", "/rq/queue/invoices/queued/empty").status_code == 404
        assert operator.send_request("POST", f"/rq/job/{job.id}/delete").json() == {"status": "ERROR"}
        assert queue.job_ids == [job.id]
        queue.delete()


def test_redis_url_is_not_shown(service, operator):
    assert service.settings.redis_url.rpartition("@")[2] not in operator.get_text("/rq/")


def test_host_worker_is_not_shown_and_host_job_is_not_requeued(service, operator):
    with connect_redis(service.settings) as redis:
        queue = Queue("invoices", connection=redis)
        worker = Worker([queue], name="host-worker")
        worker.register_birth()
        job = queue.create_job("builtins.print")
        job.save()
        queue.failed_job_registry.add(job, ttl=60)
        assert "host-worker" not in operator.get_text("/rq/0/data/workers.json")
        assert operator.send_request("POST", f"/rq/job/{job.id}/requeue").status_code == 404
        assert queue.job_ids == []
        worker.register_death()
        job.delete()


def test_replaced_globals_exist_in_installed_version():
    assert vars(web).keys() >= {"Job", "Queue", "Worker", "requeue_job", "from_url"}
    assert hasattr(web.config, "serializer")


@pytest.mark.parametrize(
    ("queue_name", "expected_names"), [(EXPIRY, {"expiry"}), (MAINTENANCE, {"sync", "cleanup", "prune"})]
)
def test_schedules_are_listed_with_next_run(operator, queue_name, expected_names):
    def list_schedule_names():
        text = operator.get_text(f"/rq/0/data/jobs/tidings-{queue_name}/scheduled/50/asc/1.json")
        return set(re.findall(r'"([\w:]+): next run at \d{4}-', text))

    wait_until(lambda: list_schedule_names() >= expected_names)
