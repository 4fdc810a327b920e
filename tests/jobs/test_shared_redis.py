"""Two installations whose TIDINGS_REDIS_URL is the same."""

from tests.support.waiting import wait_until
from tidings.queues import MAINTENANCE, connect_redis, enqueue_if_absent, open_queue
from tidings_jobs.schedules import INTERVAL_JOBS

CATALOG = """
[sources.reminder]
cron = "0 0 1 1 *"
query = "SELECT 'reminder' AS event_id, 'CREDIT_LOW' AS type, 'user' AS to_kind, '7' AS to_id"
"""


def test_source_runs_although_other_installation_takes_jobs(start_service):
    first = start_service(process_types=["maintenance"])
    second = start_service(
        catalog=["marketplace", CATALOG],
        process_types=["maintenance"],
        env={"TIDINGS_REDIS_URL": first.redis.url},
    )
    _, sync_task = INTERVAL_JOBS[MAINTENANCE]
    with connect_redis(first.settings) as redis:

        def wait_for_rows(service, query):
            """Queue the scheduler's job on each poll, because either installation's worker may take it."""
            queue = open_queue(redis, MAINTENANCE)
            wait_until(lambda: enqueue_if_absent(queue, sync_task) or service.execute_sql(query))

        for service in (first, second):
            wait_for_rows(service, "SELECT FROM tidings.scheduled_runs")
        second.execute_sql(
            "UPDATE tidings.scheduled_runs SET due_at = '2001-01-01' WHERE name = 'source:reminder'"
        )
        wait_for_rows(second, "SELECT FROM tidings.outbox")
    assert "2 installations share this database" in second.run_cli("doctor").stdout
