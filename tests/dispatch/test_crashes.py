"""An event that kills its worker, and kills that no event caused."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.dispatching import (
    dispatch_until_idle,
    execute_query,
    open_dispatcher,
    publish_in_transaction,
)
from tests.support.factories import FAR_FUTURE, build_message, build_user
from tests.support.waiting import wait_until
from tidings.catalog.repository import install_catalog
from tidings.dispatch.delivery import Delivery
from tidings.events.crashes import CRASH_REASON, MAX_CRASH_COUNT
from tidings.events.repository import replay_event_records

BACKENDS = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
OPEN_TRANSACTIONS = f"SELECT FROM {BACKENDS} AND xact_start IS NOT NULL AND backend_type = 'client backend'"
LOCK_WAITERS = f"SELECT pid FROM {BACKENDS} AND wait_event_type = 'Lock'"
BLOCKING_GROUP = """
[groups.blocking]
member_kind = "user"
members = "SELECT 1 FROM pg_advisory_xact_lock_shared(7)"
"""
WORKER_SCRIPT = """
import os, signal, sys
from tests.support.dispatching import dispatch_until_idle, open_dispatcher
from tidings.db.database import Database
from tidings.events import record
from tidings.settings import Settings

validate_event = record.validate_event
record.validate_event = lambda value, catalog: (
    os.kill(os.getpid(), signal.SIGKILL) if value["event_id"] == "poison" else validate_event(value, catalog))
with open_dispatcher(Database(Settings(database_url=sys.argv[1]))) as dispatcher:
    dispatch_until_idle(dispatcher)
"""
# Forks a worker with both dispatch threads until one drains the outbox, and prints the thread of each kill.
TWO_THREAD_WORKER_SCRIPT = """
import os, signal, sys, threading
from tests.support.dispatching import execute_query, open_dispatcher
from tidings.db.database import Database
from tidings.events import claims, record
from tidings.settings import Settings

def validate_or_kill(value, catalog, validate_event=record.validate_event):
    if value["event_id"] == "poison":
        print(threading.current_thread().name, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    return validate_event(value, catalog)

def run_worker(is_first):
    db = Database(Settings(database_url=sys.argv[1]))
    is_drained = lambda: not execute_query(db, "SELECT FROM tidings.outbox")
    with open_dispatcher(db) as main, open_dispatcher(db) as assistant:
        thread = threading.Thread(target=assistant.assist_dispatcher, args=(main, is_drained), name="assistant")
        thread.start()
        if is_first:  # one batch only, so that the assistant is the first to claim the event
            main._run_iteration(is_drained)
        else:
            main.run(60, is_drained)
        thread.join()

record.validate_event, claims.MAX_CLAIM_ROWS = validate_or_kill, 20
for index in range(30):
    if not (pid := os.fork()):
        run_worker(is_first=index == 0)
        os._exit(0)
    if (exit_code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) != -signal.SIGKILL:
        sys.exit(exit_code)
sys.exit("the worker was killed 30 times")
"""


class SimulatedKill(BaseException):
    """No handler catches it, so the connection is closed in the middle of its transaction."""


def build_events(count, poison_index, **fields):
    return [
        build_message(
            build_user("reader"), str(index), event_id="poison" if index == poison_index else str(index)
        )
        | fields
        for index in range(count)
    ]


def list_unfinished(db):
    return execute_query(
        db, "SELECT event_id, state, reason FROM tidings.events WHERE state <> 'done' OR attempts > 0"
    )


def count_kills(db, monkeypatch, should_kill):
    """Start a new dispatcher after each kill, until one finishes all events. `should_kill` takes event ids."""
    apply_outcomes = Delivery.apply_outcomes

    def apply_or_kill(delivery, catalog):
        if should_kill([request.record.event_id for request in delivery._requests]):
            raise SimulatedKill
        apply_outcomes(delivery, catalog)

    with monkeypatch.context() as patch:
        patch.setattr(Delivery, "apply_outcomes", apply_or_kill)
        for kill_count in range(50):
            try:
                with open_dispatcher(db) as dispatcher:
                    dispatch_until_idle(dispatcher)
            except SimulatedKill:
                wait_until(lambda: not execute_query(db, OPEN_TRANSACTIONS))
            else:
                return kill_count
    raise AssertionError("the dispatcher was killed 50 times")


@pytest.fixture
def blocking_group(db, tmp_path):
    (path := tmp_path / "own.toml").write_text(BLOCKING_GROUP)
    install_catalog(db, ["marketplace", str(path)])
    return {"kind": "blocking", "id": "1"}


def test_an_event_that_sigkills_its_worker_fails_alone_and_can_be_replayed(db, database_url):
    publish_in_transaction(db, build_events(100, poison_index=45))
    for _ in range(MAX_CRASH_COUNT + 1):
        worker = subprocess.run([sys.executable, "-c", WORKER_SCRIPT, database_url], check=False)
        assert worker.returncode == -signal.SIGKILL
        wait_until(lambda: not execute_query(db, OPEN_TRANSACTIONS))
    subprocess.run([sys.executable, "-c", WORKER_SCRIPT, database_url], check=True)
    assert list_unfinished(db) == [("poison", "failed", CRASH_REASON)]
    delivered = execute_query(db, "SELECT body::integer FROM tidings.notifications ORDER BY arrived_version")
    assert delivered == [(index,) for index in range(100) if index != 45]

    with db.connect() as conn, open_dispatcher(db) as dispatcher:
        assert replay_event_records(conn, "poison") == 1
        dispatch_until_idle(dispatcher)
    assert list_unfinished(db) == []
    assert execute_query(db, "SELECT FROM tidings.crash_counts") == []


def test_an_event_that_sigkills_a_worker_with_two_dispatch_threads_fails_alone(db, database_url):
    publish_in_transaction(db, build_events(200, poison_index=45))
    argv = [sys.executable, "-c", TWO_THREAD_WORKER_SCRIPT, database_url]
    thread_names = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    assert (thread_names[0], thread_names[-1]) == ("assistant", "MainThread")
    assert list_unfinished(db) == [("poison", "failed", CRASH_REASON)]
    delivered = execute_query(db, "SELECT body::integer FROM tidings.notifications ORDER BY arrived_version")
    assert delivered == [(index,) for index in range(200) if index != 45]


@pytest.mark.parametrize("source", ["scheduled", "chunk", "background queue"])
def test_an_event_that_kills_its_worker_outside_the_outbox_fails_alone(manual_dispatch, monkeypatch, source):
    events = build_events(5, poison_index=2, deliver_at=FAR_FUTURE)
    if source == "chunk":
        events[2]["to"] = manual_dispatch.add_topic("t", [str(index) for index in range(2001)])
    manual_dispatch.send(*events)
    manual_dispatch.make_due()
    if source == "background queue":
        manual_dispatch.execute_sql(
            "UPDATE tidings.events SET state = 'pending', queue = 'long:groups.shop.members'"
        )
    assert (
        count_kills(manual_dispatch.db, monkeypatch, lambda event_ids: "poison" in event_ids)
        <= MAX_CRASH_COUNT + 2
    )
    assert list_unfinished(manual_dispatch.db) == [("poison", "failed", CRASH_REASON)]
    assert len(manual_dispatch.list_titles("reader")) == 4
    assert manual_dispatch.execute_sql("SELECT FROM tidings.chunks") == []


def test_frequent_kills_unrelated_to_an_event_fail_no_event(db, monkeypatch):
    publish_in_transaction(db, build_events(12, poison_index=None))
    decisions = iter([True, True, True, True, False] * 5)
    assert count_kills(db, monkeypatch, lambda _: next(decisions, False)) == 20
    assert list_unfinished(db) == []
    assert execute_query(db, "SELECT count(*) FROM tidings.notifications") == [(12,)]


def test_lost_connections_fail_no_event(db, database_url):
    publish_in_transaction(db, [build_message(build_user("reader"))])
    with open_dispatcher(db) as first, open_dispatcher(db) as second, ThreadPoolExecutor(1) as thread:
        with psycopg.connect(database_url) as blocker:
            blocker.execute("SELECT tidings.lock_inboxes('{user}', '{reader}')")
            for dispatcher in [first, second] * (MAX_CRASH_COUNT + 1):
                batch = thread.submit(dispatcher.dispatch_new_events)
                [(pid,)] = wait_until(lambda: execute_query(db, LOCK_WAITERS))
                execute_query(db, "SELECT pg_terminate_backend(%s, 30000)", [pid])
                assert isinstance(batch.exception(), psycopg.OperationalError)
        dispatch_until_idle(first)
    assert execute_query(db, "SELECT state, attempts FROM tidings.events") == [("done", 0)]


def test_shutdowns_during_a_slow_query_fail_no_event(db, database_url, blocking_group):
    publish_in_transaction(db, [build_message(blocking_group)])
    with psycopg.connect(database_url) as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(7)")
        with open_dispatcher(db) as dispatcher:
            dispatcher.dispatch_new_events()
            dispatcher.dispatch_due_work()
        assert execute_query(db, "SELECT queue FROM tidings.events") == [("long:groups.blocking.members",)]
        for _ in range(MAX_CRASH_COUNT + 3):
            with open_dispatcher(db) as dispatcher:
                dispatcher.dispatch_due_work(wait_for_background=False)
                wait_until(lambda: execute_query(db, LOCK_WAITERS))
    with open_dispatcher(db) as dispatcher:
        dispatch_until_idle(dispatcher)
    assert execute_query(db, "SELECT state, attempts FROM tidings.events") == [("done", 0)]


def test_a_healthy_event_uses_one_transaction(manual_dispatch):
    manual_dispatch.execute_sql("ALTER TABLE tidings.crash_counts ADD CONSTRAINT no_rows CHECK (false)")
    for _ in range(3):
        manual_dispatch.send(build_message(build_user("reader")))
    assert manual_dispatch.execute_sql("SELECT state, attempts FROM tidings.events") == [("done", 0)] * 3
