"""Installing an external outbox, and moving its events step by step."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.support.commands import invoke_tidings
from tests.support.servers import execute_sql
from tidings.events import external_outbox
from tidings.events.external_outbox import (
    MAX_BATCH_BYTES,
    ExternalOutbox,
    NotExternalError,
    flush_outboxes,
    read_backlogs,
)
from tidings.settings import Settings

PUBLISH = "SELECT tidings.publish(json_build_object('event_id', n)::text) FROM generate_series(1, %s) n"
LIST_OUTBOX = "SELECT event_id, body, created_at FROM tidings.outbox ORDER BY id"


@pytest.fixture
def source_url(create_source):
    return create_source()


@pytest.fixture
def outbox(source_url, db):
    outbox = ExternalOutbox(source_url, Settings(), db)
    with closing(outbox.source):
        yield outbox


def test_install_creates_one_table_and_keeps_events_and_grants(source_url):
    tables = execute_sql(source_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'tidings'")
    assert tables == [("outbox",)]
    can_publish = "SELECT has_function_privilege('pg_monitor', 'tidings.publish(text)', 'EXECUTE')"
    assert execute_sql(source_url, can_publish) == [(False,)]
    execute_sql(source_url, "GRANT EXECUTE ON FUNCTION tidings.publish(text) TO pg_monitor")
    execute_sql(source_url, PUBLISH, [2])
    assert invoke_tidings("outbox", "install", source_url).returncode == 0
    assert execute_sql(source_url, can_publish) == [(True,)]
    assert len(execute_sql(source_url, LIST_OUTBOX)) == 2


def test_database_of_an_installation_is_rejected(db, database_url):
    assert "whole Tidings installation" in invoke_tidings("outbox", "install", database_url).stderr
    outbox = ExternalOutbox(database_url, Settings(), db)
    with closing(outbox.source), pytest.raises(NotExternalError):
        outbox.forward_batch()


def test_install_errors_name_the_argument_and_keep_the_server_message(database_url):
    stderr = invoke_tidings(
        "outbox", "install", make_conninfo(database_url, dbname="TIDINGS_DATABASE_URL")
    ).stderr
    assert "cannot reach the database of URL: " in stderr
    assert 'database "TIDINGS_DATABASE_URL" does not exist' in stderr
    assert (
        "URL has the unsupported scheme"
        in invoke_tidings("outbox", "install", "mysql://localhost/shop").stderr
    )


def test_urls_are_split_without_breaking_a_host_list():
    urls = ("postgresql://a:1,b:2/shop", "postgres://c/blog", "postgresql+psycopg://d/wiki")
    assert Settings.from_env({"TIDINGS_OUTBOX_URLS": "{},{}, \n{},".format(*urls)}).outbox_urls == urls


def test_concurrent_forwarders_keep_order_and_publish_times(outbox, source_url, database_url):
    execute_sql(source_url, PUBLISH, [3500])
    expected = execute_sql(source_url, LIST_OUTBOX)
    with ThreadPoolExecutor(3) as executor:
        assert sum(executor.map(lambda _: outbox.forward_batch(), range(6))) == 3500
    assert execute_sql(database_url, LIST_OUTBOX) == expected
    assert execute_sql(source_url, LIST_OUTBOX) == []
    assert execute_sql(database_url, "SELECT * FROM tidings.outbox_receipts") == []


def test_batch_size_is_bounded_in_bytes(outbox, source_url):
    execute_sql(source_url, "SELECT tidings.publish(repeat('x', 65536)) FROM generate_series(1, 100)")
    assert outbox.forward_batch() == MAX_BATCH_BYTES // 65536


def test_failure_between_the_two_commits_stores_no_event_twice(outbox, source_url, database_url):
    execute_sql(source_url, PUBLISH, [3])
    execute_sql(
        source_url,
        """CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''failed''; END';
           CREATE CONSTRAINT TRIGGER fail AFTER DELETE ON tidings.outbox INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION fail()""",
    )
    with pytest.raises(psycopg.errors.RaiseException):
        outbox.forward_batch()
    assert len(execute_sql(source_url, LIST_OUTBOX)) == len(execute_sql(database_url, LIST_OUTBOX)) == 3

    execute_sql(source_url, "DROP FUNCTION fail CASCADE; SELECT tidings.publish('{\"event_id\": 4}'::text)")
    assert outbox.forward_batch() == 4
    assert [row[0] for row in execute_sql(database_url, LIST_OUTBOX)] == ["1", "2", "3", "4"]


def test_row_stays_in_source_if_tidings_cannot_store_it(outbox, source_url, database_url):
    execute_sql(source_url, PUBLISH, [3])
    execute_sql(database_url, "ALTER TABLE tidings.outbox ADD CHECK (false)")
    with pytest.raises(psycopg.errors.CheckViolation):
        outbox.forward_batch()
    assert outbox.read_backlog().event_count == 3


def test_unresponsive_source_blocks_neither_reads_nor_flushes_of_another(
    outbox, source_url, create_source, db, database_url, monkeypatch
):
    monkeypatch.setattr(external_outbox, "READ_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(external_outbox, "_SET_LOCK_TIMEOUT", "SET LOCAL lock_timeout = 0")
    execute_sql(source_url, PUBLISH, [3])
    blocked = ExternalOutbox(blocked_url := create_source(), Settings(), db)
    with closing(blocked.source), psycopg.connect(blocked_url) as blocker:
        blocker.execute("LOCK tidings.outbox")
        backlogs = [(each.event_count, each.failure) for each in read_backlogs([blocked, outbox])]
        assert backlogs == [(0, "it did not respond within 2 s"), (3, None)]
        assert flush_outboxes([blocked, outbox]) == [blocked.name]
    assert len(execute_sql(database_url, LIST_OUTBOX)) == 3
