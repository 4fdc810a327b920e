"""Real workers with a job that is blocked, killed or failing."""

import psycopg
import pytest

from tests.support.waiting import wait_until
from tidings.queues import MAINTENANCE, connect_redis, enqueue_if_absent, open_queue

CATALOG = """
[sources.reminder]
cron = "0 0 1 1 *"
timeout = "2m"
query = '''
SELECT 'reminder' AS event_id, 'CREDIT_LOW' AS type, 'user' AS to_kind, id AS to_id
FROM wallets
'''
"""
SELECT_RUN = "SELECT started_at, finished_at FROM tidings.scheduled_runs WHERE name = 'source:reminder'"


@pytest.fixture(scope="module")
def deployment(start_module_service):
    process_types = ["web", "worker", "scheduler"]  # the worker has a scheduler too
    return start_module_service(catalog=["marketplace", CATALOG], process_types=process_types)


def test_blocked_source_does_not_delay_expiry_and_reruns_after_worker_is_killed(deployment):
    inbox = deployment.get_inbox()
    deployment.execute_sql(f"CREATE TABLE wallets AS SELECT '{inbox.id}' AS id")
    wait_until(lambda: deployment.execute_sql(SELECT_RUN))
    with psycopg.connect(deployment.settings.database_url) as blocker:
        blocker.execute("LOCK wallets")
        deployment.execute_sql(
            "UPDATE tidings.scheduled_runs SET due_at = '2001-01-01' WHERE name = 'source:reminder'"
        )
        wait_until(
            lambda: deployment.execute_sql(
                "SELECT FROM pg_locks WHERE relation = 'wallets'::regclass AND NOT granted"
            )
        )

        inbox.send("ACCOUNT_WELCOME")
        deployment.execute_sql("UPDATE tidings.notifications SET expired_at = now() + '0.2 s'")
        wait_until(
            lambda: deployment.execute_sql("SELECT FROM tidings.notifications WHERE swept_at IS NOT NULL")
        )
        assert deployment.execute_sql(SELECT_RUN)[0][1] is None
        deployment.processes["worker"].kill()
    deployment.processes["worker"].start()
    wait_until(lambda: deployment.execute_sql(SELECT_RUN)[0][1])
    inbox.wait_for_count(1)


def test_failed_job_stores_exception_class_without_message(deployment):
    with connect_redis(deployment.settings) as redis:
        queue = open_queue(redis, MAINTENANCE)
        enqueue_if_absent(queue, "builtins.int", "seven")
        (job_id,) = wait_until(queue.failed_job_registry.get_job_ids)
        stored_text = queue.fetch_job(job_id).latest_result().exc_string
    for text in (stored_text, deployment.processes["worker"].log_path.read_text()):
        assert "ValueError" in text
        assert "invalid literal" not in text
