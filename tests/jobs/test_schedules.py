"""Cron schedules, with the current time provided by the test."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from redis import Redis

from tests.support.commands import invoke_tidings
from tests.support.servers import execute_sql
from tidings.catalog.repository import CatalogCache, install_catalog
from tidings.errors import HostQueryError
from tidings.ops.scheduled_runs import read_latest_runs
from tidings.queues import MAINTENANCE
from tidings.settings import Settings
from tidings_jobs import tasks
from tidings_jobs.schedules import Scheduler
from tidings_jobs.tasks import WorkerContext, current_context

BERLIN = ZoneInfo("Europe/Berlin")
SOURCE = """
[sources.reminder]
cron = "{cron}"
enabled = {enabled}
query = '''
SELECT 'reminder-' || CAST(:due_date AS text) AS event_id, 'CREDIT_LOW' AS type,
       'user' AS to_kind, id AS to_id FROM wallets
'''
"""


def parse_local_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).astimezone(UTC)


class ManualScheduler:
    """Acts as the scheduler and a maintenance worker."""

    def __init__(self, context, directory):
        self.context = context
        self.directory = directory
        self.scheduler = Scheduler(context.redis, MAINTENANCE)
        self.queue = self.scheduler.queue

    def execute_sql(self, query, params=None):
        return execute_sql(self.context.settings.database_url, query, params)

    def run_next_job(self, now):
        (name,) = self.queue.fetch_job(self.queue.pop_job_id()).args
        tasks.run_schedule(name, now)
        return name

    def run_queued_jobs(self, now):
        """Return the schedule name of each job that ran."""
        names = []
        while self.queue.count:
            names.append(self.run_next_job(now))
        return names

    def sync_and_run(self, now):
        tasks.sync_schedules(now)
        return self.run_queued_jobs(now)

    def poll_and_run(self, now):
        for job in self.scheduler.get_jobs(until=now):
            self.scheduler.enqueue_job(job)
        return self.run_queued_jobs(now)

    def list_descriptions(self):
        return [job.description for job in self.scheduler.get_jobs()]

    def read_latest_run(self, name):
        with self.context.db.connect() as conn:
            return read_latest_runs(conn).get(name)

    def set_source(self, cron, enabled="true"):
        path = self.directory / "sources.toml"
        path.write_text(SOURCE.format(cron=cron, enabled=enabled))
        install_catalog(self.context.db, ["marketplace", str(path)])
        self.context.catalogs.refresh_catalog()

    def insert_old_rows(self, count):
        self.execute_sql(
            """
            INSERT INTO tidings.notifications
                (recipient_kind, recipient_id, type, category, title, created_at, activity_at)
            SELECT 'account', (n %% 10)::text, 'approval.result', 'approval', 'Old', '2001-01-01', '2001-01-01'
            FROM generate_series(1, %s) n
            """,
            [count],
        )

    def count_rows(self):
        return self.execute_sql("SELECT count(*) FROM tidings.notifications")[0][0]


@pytest.fixture
def scheduler(db, database_url, redis_server, tmp_path):
    with Redis.from_url(redis_server.url) as redis:
        redis.flushall()
        settings = Settings(database_url=database_url, timezone=BERLIN)
        context = WorkerContext(settings, db, CatalogCache(db), redis, lambda: False)
        token = current_context.set(context)
        yield ManualScheduler(context, tmp_path)
        current_context.reset(token)


def test_cleanup_runs_at_0215_and_prune_runs_separately(scheduler):
    scheduler.insert_old_rows(3)
    assert scheduler.sync_and_run(parse_local_time("2027-06-01 12:00")) == []
    assert scheduler.sync_and_run(parse_local_time("2027-06-02 02:14:59")) == []
    assert scheduler.sync_and_run(parse_local_time("2027-06-02 02:15")) == ["cleanup"]
    assert scheduler.count_rows() == 0
    assert scheduler.read_latest_run("cleanup").counts == {"approval": 3}
    assert scheduler.sync_and_run(parse_local_time("2027-06-02 23:00")) == ["prune"]


def test_prune_deletes_audit_records_older_than_400_days_in_several_jobs(scheduler, monkeypatch):
    monkeypatch.setattr(tasks, "ROWS_PER_STATEMENT", 2)
    scheduler.execute_sql(
        """
        INSERT INTO tidings.audit_log (principal, action, subject, created_at)
        SELECT 'ops', 'replay', days, now() - make_interval(days => days) FROM unnest(ARRAY[399, 401, 402, 403]) days
        """
    )
    scheduler.sync_and_run(parse_local_time("2027-06-02 03:00"))
    assert scheduler.sync_and_run(parse_local_time("2027-06-02 03:45")) == ["prune", "prune"]
    assert scheduler.execute_sql("SELECT subject FROM tidings.audit_log") == [("399",)]


@pytest.mark.parametrize("start", ["2027-03-27 23:00", "2027-10-30 23:00"])
def test_schedule_runs_once_across_dst_transition_and_redis_flush(scheduler, start):
    names = []
    for step in range(48):
        names += scheduler.sync_and_run(parse_local_time(start) + timedelta(minutes=10 * step))
        scheduler.context.redis.flushall()
    assert names == ["cleanup", "prune"]


def test_rq_scheduler_enqueues_each_schedule_at_its_next_run(scheduler):
    scheduler.insert_old_rows(3)
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    assert scheduler.list_descriptions() == [
        "cleanup: next run at 2027-06-02 02:15:00 CEST",
        "prune: next run at 2027-06-02 03:45:00 CEST",
    ]
    assert scheduler.poll_and_run(parse_local_time("2027-06-02 02:14:59")) == []
    assert scheduler.poll_and_run(parse_local_time("2027-06-02 02:15")) == ["cleanup"]
    assert scheduler.count_rows() == 0
    assert scheduler.poll_and_run(parse_local_time("2027-06-02 02:15:01")) == []
    assert scheduler.sync_and_run(parse_local_time("2027-06-02 02:15:05")) == []
    assert scheduler.list_descriptions()[-1] == "cleanup: next run at 2027-06-03 02:15:00 CEST"


def test_job_that_is_not_due_in_postgres_does_nothing(scheduler):
    scheduler.insert_old_rows(3)
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    tasks.run_schedule("cleanup", parse_local_time("2027-06-02 02:14"))
    assert scheduler.count_rows() == 3


def test_requeued_job_retries_failed_run_immediately(scheduler):
    scheduler.set_source("0 13 * * *")
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    with pytest.raises(HostQueryError):
        scheduler.poll_and_run(parse_local_time("2027-06-01 13:00"))
    scheduler.sync_and_run(parse_local_time("2027-06-01 13:00:05"))
    assert scheduler.list_descriptions()[0] == "source:reminder: next run at 2027-06-01 13:01:00 CEST"
    scheduler.execute_sql("CREATE TABLE wallets AS SELECT '7' AS id")
    tasks.run_schedule("source:reminder", parse_local_time("2027-06-01 13:00:10"))
    assert scheduler.read_latest_run("source:reminder").counts == {"events": 1}


def test_week_of_missed_runs_is_executed_once(scheduler):
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    assert scheduler.sync_and_run(parse_local_time("2027-06-08 12:00")) == ["cleanup", "prune"]
    assert scheduler.sync_and_run(parse_local_time("2027-06-08 12:01")) == []
    assert scheduler.read_latest_run("cleanup").due_at == parse_local_time("2027-06-08 02:15")


@pytest.mark.parametrize("is_lost", [False, True])
def test_next_batch_runs_even_if_redis_loses_its_job(scheduler, is_lost):
    scheduler.insert_old_rows(10_100)
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    now = parse_local_time("2027-06-02 02:15")
    tasks.sync_schedules(now)
    scheduler.run_next_job(now)
    assert (scheduler.count_rows(), scheduler.queue.count) == (100, 1)
    assert scheduler.read_latest_run("cleanup").finished_at is None
    if is_lost:
        scheduler.context.redis.flushall()
    assert scheduler.sync_and_run(now) == ["cleanup"]
    assert scheduler.read_latest_run("cleanup").counts == {"approval": 10_100}


def test_source_follows_catalog_and_receives_local_date(scheduler):
    scheduler.execute_sql("CREATE TABLE wallets AS SELECT '7' AS id")
    scheduler.set_source("30 0 * * *")
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    assert scheduler.sync_and_run(parse_local_time("2027-06-02 00:30")) == ["source:reminder"]
    assert scheduler.read_latest_run("source:reminder").counts == {"events": 1}
    assert "reminder-2027-06-02" in str(scheduler.execute_sql("SELECT o::text FROM tidings.outbox o"))

    scheduler.set_source("0 1 * * *")
    assert scheduler.sync_and_run(parse_local_time("2027-06-02 01:00")) == ["source:reminder"]
    scheduler.set_source("* * * * *", enabled="false")
    assert scheduler.sync_and_run(parse_local_time("2027-06-02 01:30")) == []
    assert scheduler.read_latest_run("source:reminder") is None
    assert "source:reminder" not in str(scheduler.list_descriptions())


def test_source_removed_while_its_job_is_queued_does_not_run(scheduler):
    scheduler.set_source("0 13 * * *")  # its query would fail
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    now = parse_local_time("2027-06-01 13:00")
    tasks.sync_schedules(now)
    install_catalog(scheduler.context.db, ["marketplace"])
    scheduler.context.catalogs.refresh_catalog()
    assert scheduler.sync_and_run(now) == ["source:reminder"]
    assert scheduler.read_latest_run("source:reminder") is None
    assert "source:reminder" not in str(scheduler.list_descriptions())


def test_failed_source_is_recorded_and_retried_after_one_minute(scheduler):
    scheduler.set_source("0 13 * * *")
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    with pytest.raises(HostQueryError):
        scheduler.sync_and_run(parse_local_time("2027-06-01 13:00"))
    assert scheduler.read_latest_run("source:reminder").error == "HostQueryError"
    scheduler.execute_sql("CREATE TABLE wallets AS SELECT '7' AS id")
    assert scheduler.sync_and_run(parse_local_time("2027-06-01 13:00:30")) == []
    assert scheduler.sync_and_run(parse_local_time("2027-06-01 13:01")) == ["source:reminder"]
    assert scheduler.read_latest_run("source:reminder").error is None


def test_concurrent_workers_execute_run_once(scheduler, caplog):
    scheduler.insert_old_rows(500)
    scheduler.sync_and_run(parse_local_time("2027-06-01 12:00"))
    with caplog.at_level("INFO", tasks.__name__), ThreadPoolExecutor(4) as workers:
        jobs = [
            workers.submit(
                copy_context().run, tasks.run_schedule, "cleanup", parse_local_time("2027-06-02 03:00")
            )
            for _ in range(4)
        ]
    assert [job.result() for job in jobs] == [None] * 4
    assert [record.counts for record in caplog.records if record.name == tasks.__name__] == [
        {"approval": 500}
    ]


def test_cleanup_command_deletes_all_batches(scheduler, database_url):
    scheduler.insert_old_rows(10_100)
    result = invoke_tidings("cleanup", env={"TIDINGS_DATABASE_URL": database_url})
    assert result.stdout == "Deleted 10100 notifications (approval: 10100).\n"
    assert scheduler.count_rows() == 0
