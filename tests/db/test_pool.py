"""The connection pool, against a role or database with a CONNECTION LIMIT."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.db.helpers import count_sessions, get_database_name, open_database
from tests.realtime.proxy import Proxy
from tests.support.commands import invoke_tidings, run_tidings
from tests.support.servers import execute_sql
from tests.support.waiting import wait_until
from tidings.db import pool
from tidings.db.database import is_outage


@pytest.fixture
def create_limited_url(postgres_server, empty_database_url):
    """Returns the URL of a new role that owns the empty database."""

    def create_limited_url(limit, scope="ROLE"):
        role, database = f"limited_{secrets.token_hex(4)}", get_database_name(empty_database_url)
        execute_sql(postgres_server.get_url(), f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
        execute_sql(postgres_server.get_url(), f"ALTER DATABASE {database} OWNER TO {role}")
        execute_sql(
            postgres_server.get_url(),
            f"ALTER {scope} {role if scope == 'ROLE' else database} CONNECTION LIMIT {limit}",
        )
        return make_conninfo(empty_database_url, user=role, password="secret")

    return create_limited_url


def fill_all_slots(stack, url):
    with suppress(psycopg.OperationalError):
        while True:
            stack.enter_context(psycopg.connect(url))


def get_backend_pid(db, seconds=0.0):
    with db.connect() as conn:
        return conn.execute("SELECT pg_backend_pid(), pg_sleep(%s)", [seconds]).fetchone()[0]


@pytest.mark.parametrize("scope", ["ROLE", "DATABASE"])
def test_the_pool_leaves_a_quarter_of_the_slots_free(create_limited_url, scope):
    with open_database(create_limited_url(8, scope), pool_size=20) as db, ThreadPoolExecutor(20) as threads:
        backend_pids = set(threads.map(lambda _: get_backend_pid(db, 0.05), range(100)))
    assert 1 < len(backend_pids) <= 6


def test_a_rejected_connection_waits_for_a_pooled_one(create_limited_url):
    url = create_limited_url(3)
    with open_database(url) as db, ExitStack() as host, ThreadPoolExecutor(10) as threads:
        backend_pid = get_backend_pid(db)
        fill_all_slots(host, url)
        assert set(threads.map(lambda _: get_backend_pid(db, 0.01), range(30))) == {backend_pid}


def test_a_thread_that_holds_a_connection_may_use_reserved_slots_and_never_waits_for_itself(
    create_limited_url,
):
    with open_database(create_limited_url(4)) as db, ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(db.connect())
        with pytest.raises(psycopg.OperationalError, match="too many connections for role"):
            get_backend_pid(db)


def test_a_slow_statement_does_not_block_the_pool_while_slots_are_reserved(create_limited_url):
    url = create_limited_url(8)
    with open_database(url) as db, ExitStack() as host, ThreadPoolExecutor(1) as thread, db.connect() as conn:
        for _ in range(5):
            host.enter_context(psycopg.connect(url))
        assert thread.submit(get_backend_pid, db).result() != conn.info.backend_pid


def test_an_exhausted_pool_raises_an_outage_and_recovers(database_url, monkeypatch):
    monkeypatch.setattr(pool, "ACQUIRE_TIMEOUT_SECONDS", 0.1)
    with open_database(database_url, pool_size=1) as db:
        with db.connect() as conn, pytest.raises(pool.PoolTimeoutError) as raised:
            get_backend_pid(db)
        assert is_outage(raised.value)
        assert get_backend_pid(db) == conn.info.backend_pid


def test_idle_connections_are_closed_while_one_stays_in_use(postgres_server, database_url, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_TIMEOUT_SECONDS", 1)
    barrier = threading.Barrier(5)

    def acquire_and_wait(_):
        with db.connect():
            barrier.wait(30)

    with open_database(database_url) as db, ThreadPoolExecutor(5) as threads:
        list(threads.map(acquire_and_wait, range(5)))
        wait_until(lambda: get_backend_pid(db) and count_sessions(postgres_server, database_url) == 1)
        db.close()
        wait_until(lambda: count_sessions(postgres_server, database_url) == 0)


def test_a_connection_that_a_proxy_stops_forwarding_fails_and_releases_its_locks(database_url, monkeypatch):
    monkeypatch.setattr(pool, "RESPONSE_CHECK_SECONDS", 0.5)
    with closing(Proxy(database_url)) as proxy, open_database(proxy.url) as db:
        assert get_backend_pid(db, seconds=2.5)  # a slow statement is not aborted
        with pytest.raises(psycopg.OperationalError) as raised, db.transaction() as conn:  # noqa: PT012
            conn.execute("SELECT pg_advisory_xact_lock(1)")
            for connection in proxy.connections:
                connection.is_dropping = True
            conn.execute("SELECT 1")
        assert is_outage(raised.value)
        wait_until(lambda: execute_sql(database_url, "SELECT pg_try_advisory_lock(1)") == [(True,)])


def test_doctor_names_the_limit(create_limited_url):
    url = create_limited_url(8)
    assert invoke_tidings("migrate", env={"TIDINGS_DATABASE_URL": url}).returncode == 0
    with ExitStack() as host:
        for _ in range(6):
            host.enter_context(psycopg.connect(url))
        output = run_tidings("doctor", env={"TIDINGS_DATABASE_URL": url}).stdout
        assert "7 of 8 in use, limited by the CONNECTION LIMIT of role limited_" in output
        assert "warn  capacity" in output
        fill_all_slots(host, url)
        output = run_tidings("doctor", env={"TIDINGS_DATABASE_URL": url}).stdout
    assert "too many connections for role" in output
    assert "Raise the connection limit" in output


def test_up_serves_40_readers_and_the_host_within_22_connections(create_limited_url, start_service):
    url = create_limited_url(22)
    service = start_service(env={"TIDINGS_DATABASE_URL": url}, args=["--web-workers", "2"])
    inbox, stop = service.get_inbox(), threading.Event()

    def read_inbox():
        status_codes = {inbox.send_request("GET").status_code}
        while not stop.is_set():
            status_codes.add(inbox.send_request("GET").status_code)
        return status_codes

    with ThreadPoolExecutor(40) as threads:
        readers = [threads.submit(read_inbox) for _ in range(40)]
        try:
            for _ in range(5):
                trace = inbox.send("ACCOUNT_WELCOME")
                assert (trace["resolution"], trace["attempts"]) == ("delivered", 0)
                assert execute_sql(url, "SELECT 1") == [(1,)]
        finally:
            stop.set()
    assert set().union(*(reader.result() for reader in readers)) == {200}
