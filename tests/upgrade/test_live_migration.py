"""`tidings migrate` concurrently with a host that publishes and with processes of the old release."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import count

import psycopg
import pytest

from tests.support.factories import from_now
from tests.support.servers import execute_sql
from tests.support.waiting import wait_until
from tests.upgrade.scenario import build_actor_event, build_message
from tidings.db.database import Database
from tidings.db.migrate import upgrade_schema
from tidings.settings import Settings

PUBLISH_INTERVAL_SECONDS = 0.01
OLD_PROCESSES = [
    *(("worker", queue) for queue in ("dispatch", "expiry", "maintenance", "webhooks")),
    ("relay",),
    ("scheduler",),
    ("web",),
]

# A deferred trigger runs at COMMIT, when the migration holds every lock that it takes.
_PAUSE_AT_COMMIT = """
    CREATE FUNCTION public.pause_migration() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER pause_migration AFTER UPDATE ON tidings.alembic_version
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.pause_migration();
    SELECT pg_advisory_lock(1)
"""
_IS_PAUSED = "SELECT FROM pg_stat_activity WHERE usename = 'tidings_owner' AND wait_event = 'advisory'"
_IS_RUNTIME_BLOCKED = (
    "SELECT FROM pg_stat_activity WHERE usename = 'tidings_runtime' AND wait_event = 'relation'"
)
# For the old release: cache the plans of one batch, then run the claims of take_due() once the migration is paused.
_TAKE_DUE_WORK = """
import contextlib, time, psycopg
from tidings.db.database import Database
from tidings.dispatch.chunks import deliver_chunk
from tidings.dispatch.drain import Dispatcher
from tidings.outbox.claims import patient_lane, scheduled_lane
from tidings.settings import Settings
settings = Settings.from_env()
db = Database(settings)
dispatcher = Dispatcher(db, settings)
dispatcher.take_new()
with db.connect() as conn:
    for _ in range(3000):
        if conn.execute("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted").rowcount:
            break
        time.sleep(0.02)
for claim_query in (patient_lane(50), scheduled_lane(50)):
    with contextlib.suppress(psycopg.Error):
        dispatcher._take(claim_query)
with contextlib.suppress(psycopg.Error), db.transaction() as conn:
    deliver_chunk(db, conn, dispatcher._catalogs, settings.retry_delays)
"""
_UNFINISHED = """
    SELECT event_id FROM tidings.outbox
    UNION ALL SELECT event_id FROM tidings.events WHERE event_id LIKE 'live-%' AND state IN ('pending', 'scheduled')
"""


@contextmanager
def pause_migration(service, migrate=None):
    """Run `tidings migrate` or `migrate`, and hold it just before its commit until the block ends."""
    with ThreadPoolExecutor(1) as executor:
        with psycopg.connect(service.admin_url, autocommit=True) as conn:
            conn.execute(_PAUSE_AT_COMMIT)
            migration = executor.submit(migrate or service.run_migration)
            wait_until(lambda: conn.execute(_IS_PAUSED).rowcount or migration.done(), timeout=90)
            assert not migration.done(), migration.exception()
            yield
        migration.result()


def connect_as_host(service, **options):
    """A wait for a lock of the paused migration raises LockNotAvailable."""
    return psycopg.connect(service.host_url, options="-c lock_timeout=1s", **options)


def publish_by_sql(conn, event, parameter_type="text"):
    return conn.execute(f"SELECT tidings.publish(%s::{parameter_type})", [json.dumps(event)]).fetchone()[0]


class PublisherLoop:
    """Calls `publish(index)` in a thread and collects the event ids that it returns."""

    def __init__(self, publish):
        self.event_ids = []
        self._publish = publish
        self._stop_requested = threading.Event()
        self._executor = ThreadPoolExecutor(1)

    def __enter__(self):
        self._future = self._executor.submit(self._run)
        return self

    def __exit__(self, *_):
        self._stop_requested.set()
        self._executor.shutdown()
        self._future.result()

    def _run(self):
        for index in count():
            if self._stop_requested.wait(PUBLISH_INTERVAL_SECONDS):
                return
            if event_id := self._publish(index):
                self.event_ids.append(event_id)

    def wait_for_events(self, event_count):
        expected_count = len(self.event_ids) + event_count
        wait_until(lambda: len(self.event_ids) >= expected_count or self._future.done())


def assert_delivered(service, event_ids):
    """Start the current dispatcher, which must deliver each event to its one recipient without a failed attempt."""
    for name in ("relay", "dispatch"):
        service.start_process(name)
    wait_until(lambda: not service.execute_sql(_UNFINISHED), timeout=90)
    query = """
        SELECT state, attempts, outcome IN ('delivered', 'merged')
        FROM tidings.events LEFT JOIN tidings.deliveries USING (event_id) WHERE event_id = ANY (%s)
    """
    assert Counter(service.execute_sql(query, [event_ids])) == {("done", 0, True): len(event_ids)}


def test_publish_neither_fails_nor_waits(old_service):
    with ExitStack() as stack:
        loop_conn = stack.enter_context(connect_as_host(old_service, autocommit=True))
        transactions = [stack.enter_context(connect_as_host(old_service)) for _ in range(2)]
        transactions[1].isolation_level = psycopg.IsolationLevel.SERIALIZABLE
        event_ids = []

        def publish_in_transactions():
            for conn in transactions:
                for parameter_type in ("text", "jsonb"):
                    event = build_message(f"live-open-{len(event_ids)}", "user:live")
                    event_ids.append(publish_by_sql(conn, event, parameter_type))

        loop = stack.enter_context(
            PublisherLoop(
                lambda index: publish_by_sql(loop_conn, build_message(f"live-{index}", "user:live"))
            )
        )
        publish_in_transactions()
        with pause_migration(old_service):
            loop.wait_for_events(10)
            publish_in_transactions()
            with connect_as_host(old_service) as new_conn:
                event_ids.append(publish_by_sql(new_conn, build_message("live-new-connection", "user:live")))
        loop.wait_for_events(10)
        publish_in_transactions()
    assert_delivered(old_service, event_ids + loop.event_ids)


def test_an_old_dispatcher_that_resumes_with_due_work_consumes_no_retry(old_service, old_release):
    """It found due work before the migration. The new catalog, which would stop it, is not stored yet."""
    query = "SELECT event_id, attempts FROM tidings.events WHERE state = 'failed' OR attempts > 0 ORDER BY id"
    expected_rows = old_service.execute_sql(query)
    env = old_service.env | {"TIDINGS_RETRY_DELAYS": "0"}
    with (
        ThreadPoolExecutor(1) as executor,
        closing(Database(Settings(database_url=old_service.owner_url))) as db,
    ):
        dispatcher = executor.submit(old_release.run_python, ["-c", _TAKE_DUE_WORK], env)
        wait_until(lambda: not old_service.execute_sql("SELECT FROM tidings.outbox"))
        with pause_migration(old_service, lambda: upgrade_schema(db)):
            wait_until(lambda: execute_sql(old_service.admin_url, _IS_RUNTIME_BLOCKED))
        dispatcher.result()
    assert old_service.execute_sql(query) == expected_rows
    assert old_service.execute_sql("SELECT FROM tidings.chunks WHERE attempts > 0") == []


@pytest.mark.timeout(300)
def test_old_processes_lose_no_event_and_mark_none_failed(old_service, old_release):
    service = old_service
    service.env["TIDINGS_RETRY_DELAYS"] = "0"
    add_members = """
        INSERT INTO tidings.group_members (group_kind, group_id, member_kind, member_id)
        SELECT 'topic', 'news', 'user', 'large-' || generate_series(1, 5000)
    """

    def build_live_event(index):
        """Cycles through an ordinary event, an aggregating event, and an event that is due shortly."""
        event_id = f"live-{index}"
        return [
            build_message(event_id, "user:live"),
            build_actor_event(event_id, "LISTING_FAVORITED", "LISTING:1", f"Actor{index}"),
            build_message(event_id, "user:live", deliver_at=from_now(seconds=0.3)),
        ][index % 3]

    def publish_by_http(index):
        """A 5xx response acknowledges nothing, so the producer sends the event again."""
        response = service.call_api(
            "POST", "/api/v1/events", json=build_message(f"live-http-{index}", "user:live")
        )
        assert response.status_code in (202, 500, 503), response.text
        return response.json()["event_ids"][0] if response.ok else None

    with ExitStack() as processes:
        for args in OLD_PROCESSES:
            processes.callback(old_release.start_process(service, *args).kill)
        assert service.wait_for_trace("fan-out")["state"] == "done"
        with (
            psycopg.connect(service.host_url, autocommit=True) as conn,
            PublisherLoop(lambda index: publish_by_sql(conn, build_live_event(index))) as sql_loop,
            PublisherLoop(publish_by_http) as http_loop,
        ):
            assert service.wait_for_trace("live-2")["state"] == "done"
            execute_sql(service.admin_url, add_members)
            service.publish(build_message("live-fan-out", "topic:news"))
            with pause_migration(service):
                sql_loop.wait_for_events(50)
                http_loop.wait_for_events(5)
            sql_loop.wait_for_events(100)
            http_loop.wait_for_events(5)
        assert service.execute_sql("SELECT FROM tidings.outbox WHERE event_id = %s", sql_loop.event_ids[-1:])
        assert_delivered(service, sql_loop.event_ids + http_loop.event_ids)
    fan_out = """
        SELECT state, attempts, (SELECT count(*) FROM tidings.notifications WHERE body = e.event_id)
        FROM tidings.events e WHERE event_id = 'live-fan-out'
    """
    assert service.execute_sql(fan_out) == [("done", 0, 5012)]
