"""The host's Postgres settings do not affect Tidings, and Tidings leaves none in a pooler's sessions."""

import json
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import psycopg
import pytest

from tests.db.helpers import open_database, set_database_defaults
from tests.support.commands import invoke_tidings
from tests.support.dispatching import dispatch_until_idle
from tests.support.servers import execute_sql
from tests.support.waiting import wait_until
from tidings.catalog.model import HostQuery
from tidings.db.connection import TransactionPoolingError, open_connection, open_session
from tidings.db.listener import Listener
from tidings.db.url import parse_database_url
from tidings.dispatch.dispatcher import Dispatcher
from tidings.recipients.host_queries import run_host_query
from tidings.settings import Settings

HOST_SETTINGS = {
    "default_transaction_isolation": "serializable",
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "iso_8601",
    "TimeZone": "America/St_Johns",
    "search_path": "nowhere",
    "standard_conforming_strings": "off",
    "bytea_output": "escape",
    "extra_float_digits": "-12",
    "array_nulls": "off",
    "transform_null_equals": "on",
    "quote_all_identifiers": "on",
    "statement_timeout": "300ms",
    "lock_timeout": "50ms",
    "idle_in_transaction_session_timeout": "300ms",
}
SESSION_STATE = """
    SELECT pg_backend_pid(), (SELECT jsonb_object_agg(name, setting) FROM pg_settings),
           ARRAY(SELECT name FROM pg_prepared_statements), ARRAY(SELECT pg_listening_channels()),
           (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
"""


@pytest.fixture(params=["direct", "pooled"])
def host_url(request, database_url, start_pooler):
    set_database_defaults(database_url, HOST_SETTINGS)
    return start_pooler(database_url) if request.param == "pooled" else database_url


def test_values_are_read_and_written_exactly(host_url):
    timestamp = datetime(2026, 2, 3, 4, 5, 6, 7, UTC)
    expected = (timestamp, date(2026, 2, 3), timedelta(days=-1, hours=2), 1 / 3, b"\0\\", ["a", None])
    query = r"SELECT %t, %t, %t, %t, %t, %t::text[], length('\n'), 1 = NULL"
    with open_database(host_url) as db:
        for open_scope in (db.connect, db.transaction):
            with open_scope() as conn:
                [row] = conn.execute(query, expected)
            assert row == (*expected, 2, None)
            assert row[0].utcoffset() == timedelta(0)


def test_the_hosts_timeouts_do_not_apply(host_url, database_url):
    with open_database(host_url) as db, open_connection(database_url) as blocker:
        blocker.execute("SELECT pg_advisory_lock(1)")
        blocker.pgconn.send_query(b"SELECT pg_sleep(0.6), pg_advisory_unlock(1)")
        with db.connect() as conn:
            conn.execute("SELECT pg_advisory_xact_lock(%s)", [1])
        blocker.close()
        with db.transaction() as conn:
            execute_sql(database_url + "?options=-cstatement_timeout%3D0", "SELECT pg_sleep(0.5)")
            assert conn.execute("SELECT 1").fetchone() == (1,)


def test_idle_session_timeout_closes_neither_pooled_nor_listening_connections(database_url):
    set_database_defaults(database_url, {"idle_session_timeout": "300ms"})
    with open_database(database_url) as db, open_session(db.listen_url) as session, db.connect() as conn:
        execute_sql(database_url, "SELECT pg_sleep(0.6)")
        assert session.execute("SELECT 1").fetchone() == conn.execute("SELECT 1").fetchone()


def test_a_timeout_in_the_url_applies(database_url):
    with open_connection(database_url + "?options=-c%20statement_timeout%3D77s") as conn:
        assert conn.execute("SHOW statement_timeout").fetchone() == ("77s",)


@pytest.mark.parametrize("changes_formats", [False, True])
@pytest.mark.parametrize("is_pooled", [False, True])
def test_every_transaction_is_read_committed(database_url, start_pooler, is_pooled, changes_formats):
    isolation_only = {"default_transaction_isolation": "serializable"}
    set_database_defaults(database_url, HOST_SETTINGS if changes_formats else isolation_only)
    query, levels = "SELECT current_setting(%s)", []
    with open_database(start_pooler(database_url) if is_pooled else database_url) as db, db.connect() as conn:
        levels += conn.execute("SHOW transaction_isolation")
        levels += conn.execute(query, ["transaction_isolation"])
        levels += conn.cursor().execute(query, ["transaction_isolation"])
        levels += conn.cursor().stream(query, ["transaction_isolation"])
        (cursor := conn.cursor()).executemany(query, [["transaction_isolation"]], returning=True)
        levels += cursor
        with pytest.raises(psycopg.errors.DivisionByZero):
            conn.execute("SELECT 1 / %s", [0])
        with conn.transaction(), conn.transaction():
            levels += conn.execute(query, ["transaction_isolation"])
        with conn.pipeline():
            conn.begin()
            cursor = conn.execute(query, ["transaction_isolation"])
        levels += cursor
        conn.commit()
    assert levels == [("read committed",)] * 7


def test_a_host_query_keeps_the_hosts_time_zone_date_order_and_search_path(host_url):
    text = "SELECT current_setting('TimeZone'), '03/02/2026'::date, current_setting('search_path')"
    with open_database(host_url) as db:
        rows = list(run_host_query(db, HostQuery("settings", text, "text", timedelta(seconds=20)), {}))
    assert rows == [("America/St_Johns", date(2026, 2, 3), "nowhere")]


def test_the_host_finds_its_pooled_session_unchanged(empty_database_url, start_pooler):
    set_database_defaults(empty_database_url, HOST_SETTINGS | {"statement_timeout": "1min"})
    # LIFO: every client gets the same server session whenever it is free.
    url = start_pooler(empty_database_url, server_round_robin=0, default_pool_size=1)
    event = {"type": "ACCOUNT_WELCOME", "to": {"kind": "user", "id": "7"}}
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as host:
        host.execute("PREPARE of_host AS SELECT 1; LOAD 'plpgsql'")
        expected = host.execute(SESSION_STATE).fetchone()
        assert expected[1]["default_transaction_isolation"] == "serializable"

        migration = invoke_tidings("migrate", env={"TIDINGS_DATABASE_URL": url})
        assert migration.returncode == 0, migration.stderr
        with open_database(url) as db, closing(Listener(db, "tidings_inbox")) as listener:
            listener.wait_for_notify(0)
            for _ in range(5):  # past psycopg's threshold for preparing a statement
                with db.connect() as conn:
                    conn.execute("SELECT tidings.publish(%s::text)", [json.dumps(event)])
            with db.connect() as conn, conn.transaction(force_rollback=True):
                conn.execute("SELECT 1")
            with db.connect() as conn:
                conn.execute_outside_transaction("VACUUM tidings.outbox")
        assert "ok    pooler" in invoke_tidings("doctor", env={"TIDINGS_DATABASE_URL": url}).stdout

        actual = host.execute(SESSION_STATE).fetchone()
    assert actual[1] == expected[1]
    assert actual == expected


def test_events_are_dispatched(host_url):
    event = {"type": "ACCOUNT_WELCOME", "to": {"kind": "user", "id": "7"}, "args": {"name": "a\\b"}}
    with open_database(host_url) as db, closing(Dispatcher(db, Settings())) as dispatcher:
        with db.connect() as conn:
            conn.execute("SELECT tidings.publish(%s::text)", [json.dumps(event)])
        dispatch_until_idle(dispatcher)
        with db.connect() as conn:
            assert conn.execute("SELECT template_args FROM tidings.notifications").fetchall() == [
                (event["args"],)
            ]


@pytest.mark.parametrize("server_round_robin", [0, 1])
def test_a_pooler_in_transaction_mode_provides_no_session(database_url, start_pooler, server_round_robin):
    url = start_pooler(database_url, server_round_robin=server_round_robin)
    with psycopg.connect(url) as first, psycopg.connect(url) as second:
        for conn in (first, second):  # two open transactions make PgBouncer open two server connections
            conn.execute("SELECT 1")
    with pytest.raises(TransactionPoolingError):
        open_session(parse_database_url(url))


def test_listen_works_through_a_pooler_in_session_mode(database_url, start_pooler):
    url = start_pooler(database_url, pool_mode="session")
    with open_database(url) as db, closing(Listener(db)) as listener:
        wait_until(lambda: listener.wait_for_notify(0.1) and listener.is_healthy)


def test_a_literal_begin_is_rejected_on_a_shared_connection(database_url):
    with open_connection(database_url + "?pgbouncer=true") as conn, pytest.raises(psycopg.ProgrammingError):
        conn.execute("BEGIN")
