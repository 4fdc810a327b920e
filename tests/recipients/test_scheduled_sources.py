"""The scheduled sources of examples/host-tables."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.recipients.example import CATALOG, LINH, MEI, OMAR, load_tables
from tests.support.catalogs import build_test_catalog, load_presets
from tests.support.servers import execute_sql
from tests.support.waiting import wait_until
from tidings.catalog.repository import CatalogCache, install_catalog
from tidings.db.database import Database
from tidings.dispatch.dispatcher import Dispatcher
from tidings.dispatch.scheduled_sources import run_scheduled_source
from tidings.settings import Settings

NOTIFICATIONS = "SELECT recipient_id, body FROM tidings.notifications WHERE type = %s ORDER BY id"
BLOCKED_PAST_TIMEOUT = """
    SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock' AND query_start < now() - interval '3 s'
"""


@pytest.fixture
def run_source(db, database_url):
    """A function that runs a source at `due_at`, dispatches its events, and returns the row count."""
    load_tables(database_url)
    example = install_catalog(db, CATALOG)

    def run_source(name, due_at=None, catalog=example):
        row_count = run_scheduled_source(db, catalog.sources[name], due_at or datetime.now(UTC))
        while dispatcher.dispatch_new_events():
            pass
        return row_count

    with closing(Dispatcher(db, Settings(database_url=database_url))) as dispatcher:
        yield run_source


def list_recipient_ids(url, type_name):
    return [recipient for recipient, _ in execute_sql(url, NOTIFICATIONS, [type_name])]


def add_days(days):
    return datetime.now(UTC) + timedelta(days=days)


def test_a_low_balance_is_notified_once_until_the_next_top_up(run_source, database_url):
    assert [run_source("credit_low"), run_source("credit_low"), run_source("credit_low", add_days(1))] == [
        2,
        2,
        2,
    ]
    [(recipient, body)] = execute_sql(
        database_url, NOTIFICATIONS, ["CREDIT_LOW"]
    )  # the other recipient is disabled
    assert (recipient, "₫15,000" in body) == (LINH, True)
    execute_sql(database_url, "UPDATE wallets SET topup_count = topup_count + 1")
    run_source("credit_low")
    assert list_recipient_ids(database_url, "CREDIT_LOW") == [LINH, LINH]


def test_an_expiring_package_is_notified_once_per_term_and_expires_with_it(run_source, database_url):
    assert [
        run_source("package_expiring"),
        run_source("package_expiring"),
        run_source("package_expiring", add_days(1)),
    ] == [
        1,
        1,
        1,
    ]
    [(recipient, body)] = execute_sql(database_url, NOTIFICATIONS, ["PACKAGE_EXPIRING"])
    assert (recipient, "Pro monthly" in body, "3 days" in body) == (OMAR, True, True)
    [(ends_at,)] = execute_sql(database_url, "SELECT ends_at FROM user_packages WHERE id = 1")
    assert execute_sql(database_url, "SELECT ref_id, expired_at FROM tidings.notifications") == [
        ("1", ends_at)
    ]
    execute_sql(database_url, "UPDATE user_packages SET ends_at = ends_at + interval '30 days' WHERE id = 1")
    run_source("package_expiring", add_days(30))
    assert list_recipient_ids(database_url, "PACKAGE_EXPIRING") == [OMAR, OMAR]


def test_an_active_seller_on_the_free_plan_is_prompted_once_a_month(run_source, database_url):
    for day in (2, 2, 9):
        run_source("upgrade_prompt", datetime(2040, 1, day, 10, tzinfo=UTC))
    assert list_recipient_ids(database_url, "UPGRADE_PROMPT") == [MEI]
    run_source("upgrade_prompt", datetime(2040, 2, 6, 10, tzinfo=UTC))
    assert list_recipient_ids(database_url, "UPGRADE_PROMPT") == [MEI, MEI]


def test_the_daily_digest_is_disabled_by_default_and_counts_the_unread_of_one_day(
    run_source, db, database_url
):
    assert not load_presets().sources["daily_digest"].enabled
    assert CatalogCache(db).get_catalog().sources["daily_digest"].enabled
    run_source("credit_low")
    run_source("package_expiring")
    execute_sql(
        database_url, "UPDATE tidings.notifications SET read_at = now() WHERE recipient_id = %s", [OMAR]
    )
    due_at = datetime.now(UTC)
    assert [
        run_source("daily_digest", due_at),
        run_source("daily_digest", due_at),
        run_source("daily_digest", add_days(2)),
    ] == [
        1,
        1,
        0,
    ]
    digests = "SELECT recipient_id, template_args FROM tidings.notifications WHERE type = 'DAILY_DIGEST'"
    assert execute_sql(database_url, digests) == [(LINH, {"count": 1})]


def test_an_invalid_row_is_rejected_without_affecting_the_others(run_source, database_url):
    source = f"""
        [sources.many]
        cron = "0 9 * * *"
        query = '''SELECT CASE WHEN n > 1 THEN 'n-' || n END AS event_id, 'CREDIT_LOW' AS type,
                          'user' AS to_kind, '{OMAR}' AS to_id FROM generate_series(1, 1500) n -- 100%'''
    """
    assert run_source("many", catalog=build_test_catalog(source, over=["marketplace"])) == 1500
    assert len(list_recipient_ids(database_url, "CREDIT_LOW")) == 1499
    [(reason,)] = execute_sql(database_url, "SELECT reason FROM tidings.events WHERE state = 'rejected'")
    assert reason.startswith("event_id:")


def test_publishing_uses_neither_the_timeout_of_a_source_nor_a_second_connection(database_url):
    source = build_test_catalog(
        """
        [sources.wide]
        cron = "0 * * * *"
        timeout = "3s"
        query = "SELECT repeat('x', 10000) AS event_id FROM generate_series(1, 2000)"
        """,
        over=["marketplace"],
    ).sources["wide"]
    with (
        closing(Database(Settings(database_url=database_url, pool_size=1))) as db,
        ThreadPoolExecutor(1) as thread,
    ):
        with psycopg.connect(database_url) as blocker:
            blocker.execute("LOCK tidings.outbox")
            result = thread.submit(run_scheduled_source, db, source, datetime.now(UTC))
            wait_until(lambda: result.done() or execute_sql(database_url, BLOCKED_PAST_TIMEOUT))
        assert result.result() == 2000


def test_the_scheduler_executes_missed_runs(host):
    sources = "FROM tidings.scheduled_runs WHERE name LIKE 'source:%'"
    wait_until(lambda: host.execute_sql(f"SELECT count(*) {sources}") == [(4,)])
    # Simulate eight days of downtime, with a package that any of the last day's runs would find.
    host.execute_sql("UPDATE user_packages SET ends_at = now() + interval '1 day' WHERE id = 1")
    host.execute_sql(
        "UPDATE tidings.scheduled_runs SET due_at = now() - interval '8 days' WHERE name LIKE 'source:%'"
    )
    wait_until(
        lambda: host.execute_sql(f"SELECT count(*) {sources} AND finished_at > due_at") == [(4,)], timeout=60
    )
    assert (
        wait_until(lambda: host.get_inbox("user", LINH).list_items(type="CREDIT_LOW"))[0]["link"] == "/wallet"
    )
    assert (
        wait_until(lambda: host.get_inbox("user", OMAR).list_items(type="PACKAGE_EXPIRING"))[0]["refId"]
        == "1"
    )
    assert (
        wait_until(lambda: host.get_inbox("user", MEI).list_items(type="UPGRADE_PROMPT"))[0]["link"]
        == "/pricing"
    )
