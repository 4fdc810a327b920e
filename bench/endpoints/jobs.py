"""The scheduled jobs, called directly while Tidings is stopped, so that its scheduler cannot run them first."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime

from bench.checks import assert_equal
from bench.endpoints.case import Case, skip_restart
from bench.systems.seeding import RowState, seed_notifications
from bench.systems.tidings import Tidings
from bench.workload import allocate_ids, get_user_ids
from tidings.catalog.loader import build_catalog, read_sources
from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database
from tidings.dispatch.scheduled_sources import run_scheduled_source
from tidings.ops.statistics import roll_up_counts
from tidings.retention.cleanup import delete_old_notifications
from tidings.retention.expiry import apply_due_transitions
from tidings.retention.pruning import prune_records
from tidings_jobs.tasks import MAX_OUTCOMES_PER_SYNC

EXPIRED = RowState(expired_at="seeded_at")
SNOOZE_ENDED = RowState(snoozed_until="seeded_at")
OLD = RowState(age="interval '400 days' + n * interval '1 second'")
OLD_COUNT_SQL = "select count(*) from tidings.notifications where activity_at < now() - interval '1 year'"
DUE_COUNT_SQL = "select count(*) from tidings.notifications where due_at <= now()"
SOURCE = """
[sources.bench]
cron = "0 9 * * *"
query = '''SELECT 'low-' || n AS event_id, 'CREDIT_LOW' AS type, 'user' AS to_kind, n AS to_id
    FROM generate_series(1, {row_count}) n'''
"""
SEED_INCREMENTS_SQL = """
    insert into tidings.count_increments (type, read, notification_ids)
    select 'T' || n %% 30, 1, array[n] from generate_series(1, %s::int) n"""


@contextlib.asynccontextmanager
async def _stop_server(system: Tidings, _: int) -> AsyncIterator[None]:
    system.restart_empty()
    system.server.stop()
    yield


def _measure_job(system: Tidings, run_job: Callable[[Database], object], count_sql: str) -> float:
    """Return the seconds spent in `run_job` until `count_sql` returns 0."""
    with contextlib.closing(Database(system.settings)) as db:
        seconds, remaining_count = 0.0, system.query_scalar(count_sql)
        assert_equal(remaining_count > 0, True, "work for the job")
        while remaining_count:
            started = time.perf_counter()
            while run_job(db):
                pass
            seconds += time.perf_counter() - started
            new_count = system.query_scalar(count_sql)
            assert_equal(
                new_count < remaining_count, True, f"progress on the {remaining_count} remaining rows"
            )
            remaining_count = new_count
    return seconds


def _apply_transitions(db: Database) -> None:
    apply_due_transitions(db)


def _run_cleanup(db: Database) -> bool:
    return delete_old_notifications(db, CatalogCache(db).get_catalog()).has_more


def build_job_case(name: str, description: str, state: RowState, separate_inboxes: bool = False) -> Case:
    """The job that processes n rows in `state`: in one inbox, or one per inbox with `separate_inboxes`."""
    run_job, count_sql = (
        (_run_cleanup, OLD_COUNT_SQL) if state is OLD else (_apply_transitions, DUE_COUNT_SQL)
    )

    async def measure_once(system: Tidings, row_count: int) -> float:
        inbox_count, inbox_size = (row_count, 1) if separate_inboxes else (1, row_count)
        seed_notifications(system.db, "account", allocate_ids(inbox_count), inbox_size, state)
        return _measure_job(system, run_job, count_sql)

    return Case(name, description, measure_once, setup=_stop_server)


async def _measure_pruning(system: Tidings, event_count: int) -> float:
    system.restart_empty()
    await system.store_backlog(system.workload.generate_events(event_count, get_user_ids(1000)))
    system.server.stop()
    for table, column in (("events", "finished_at"), ("deliveries", "created_at"), ("changes", "created_at")):
        system.db.execute(f"update tidings.{table} set {column} = {column} - interval '500 days'")
    system.db.execute("vacuum analyze")
    return _measure_job(
        system,
        lambda db: prune_records(db, CatalogCache(db).get_catalog()),
        "select count(*) from tidings.events",
    )


async def _measure_source(system: Tidings, row_count: int) -> float:
    (path := system.directory / "source.toml").write_text(SOURCE.format(row_count=row_count))
    source = build_catalog(read_sources(("marketplace", str(path)))).sources["bench"]
    expected_count = system.query_scalar("select count(*) from tidings.outbox") + row_count
    return _measure_job(
        system,
        lambda db: not run_scheduled_source(db, source, datetime.now(UTC)),
        f"select {expected_count} - count(*) from tidings.outbox",
    )


def _roll_up(db: Database) -> bool:
    with db.transaction() as conn:
        return roll_up_counts(conn, MAX_OUTCOMES_PER_SYNC)


async def _measure_rollup(system: Tidings, row_count: int) -> float:
    system.db.execute(SEED_INCREMENTS_SQL, [row_count])
    return _measure_job(system, _roll_up, "select count(*) from tidings.count_increments")


CASES = (
    Case(
        "source",
        "publish the n rows of a scheduled source",
        _measure_source,
        "backlog_size",
        setup=_stop_server,
    ),
    Case(
        "roll-up",
        "roll up n increments of the statistics",
        _measure_rollup,
        "backlog_size",
        setup=_stop_server,
    ),
    build_job_case("expiry", "expire n rows in one inbox", EXPIRED),
    build_job_case("expiry-apart", "expire one row in each of n inboxes", EXPIRED, separate_inboxes=True),
    build_job_case("snoozes-end", "end n snoozes in one inbox", SNOOZE_ENDED),
    build_job_case("clean-up", "delete n old rows from one inbox", OLD),
    build_job_case("clean-up-apart", "delete one old row from each of n inboxes", OLD, separate_inboxes=True),
    Case("prune", "prune n old events", _measure_pruning, "backlog_size", setup=skip_restart, once=True),
)
