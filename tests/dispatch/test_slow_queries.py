"""Catalog queries that block until the test releases an advisory lock, beside a single dispatcher."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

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
from tidings.db.database import Database
from tidings.dispatch.withdrawal import withdraw_by_reference, withdraw_event
from tidings.domain import Ref
from tidings.events.references import ReferenceFilter
from tidings.settings import Settings

SLOW_KINDS = [f"slow{index}" for index in range(4)]
# Only ids that start with "slow" block. Any other id is the number of members.
CATALOG = """
[recipients.personal_customer]
timeout = "2m"
available = "SELECT id FROM unnest(:ids) id, pg_advisory_xact_lock_shared(7)"

[recipients.user]
available = "SELECT unnest(:ids)"

[types.SYSTEM_ANNOUNCEMENT]
kinds = ["user", "personal_customer"]
""" + "".join(
    f"""
[groups.{kind}]
member_kind = "user"
timeout = "2m"
members = "SELECT generate_series(1, count_members(:id))"
"""
    for kind in SLOW_KINDS
)
COUNT_MEMBERS = """
    CREATE FUNCTION count_members(id text) RETURNS integer LANGUAGE plpgsql AS $$
    BEGIN
        IF id ^@ 'slow' THEN
            PERFORM pg_advisory_xact_lock_shared(7);
            RETURN 1;
        END IF;
        RETURN id;
    END $$
"""
LONG_WAITERS = """
    SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'advisory' AND query_start < now() - interval '1 s'
"""
ROW_LOCK_WAITERS = (
    "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'"
)


@pytest.fixture(autouse=True)
def _install_catalog(db, tmp_path):
    (path := tmp_path / "own.toml").write_text(CATALOG)
    install_catalog(db, ["marketplace", str(path)])
    execute_query(db, COUNT_MEMBERS)


@contextmanager
def run_dispatcher(db):
    is_stopping = Event()
    with open_dispatcher(db) as dispatcher, ThreadPoolExecutor(1) as thread:
        loop = thread.submit(dispatcher.run, 300, is_stopping.is_set)
        try:
            yield
        finally:
            is_stopping.set()
        loop.result()


def wait_until_done(manual_dispatch, event_ids):
    wait_until(
        lambda: all(manual_dispatch.get_states().get(event_id) == "done" for event_id in event_ids),
        timeout=90,
    )


def test_blocked_queries_delay_no_other_work(manual_dispatch, database_url):
    customer = {"kind": "personal_customer", "id": "1"}
    blocked = [
        build_message({"kind": kind, "id": f"slow{index}"}) for kind in SLOW_KINDS for index in range(2)
    ]
    blocked += [build_message(customer), build_message([customer, {"kind": "slow0", "id": "1001"}])]
    healthy = {
        "direct": build_message(build_user("a")),
        "small group of a slow kind": build_message({"kind": "slow0", "id": "3"}),
        "large group of a slow kind": build_message({"kind": "slow1", "id": "2500"}),
        "large topic": build_message(manual_dispatch.add_topic("t", [str(index) for index in range(1001)])),
        "scheduled": build_message(build_user("a"), deliver_at=FAR_FUTURE),
        "retry": build_message(build_user("retried")),
    }
    manual_dispatch.execute_sql(
        "ALTER TABLE tidings.notifications ADD CONSTRAINT injected_error CHECK (recipient_id <> 'retried')"
    )
    with run_dispatcher(manual_dispatch.db), psycopg.connect(database_url) as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(7)")
        publish_in_transaction(manual_dispatch.db, blocked)
        wait_until(lambda: len(manual_dispatch.execute_sql(LONG_WAITERS)) >= 2)
        publish_in_transaction(
            manual_dispatch.db, [event | {"event_id": name} for name, event in healthy.items()]
        )
        wait_until(
            lambda: manual_dispatch.execute_sql(
                "SELECT FROM tidings.events WHERE event_id = 'retry' AND attempts > 0"
            )
        )
        manual_dispatch.execute_sql("ALTER TABLE tidings.notifications DROP CONSTRAINT injected_error")
        manual_dispatch.make_due()
        wait_until_done(manual_dispatch, healthy)
        assert list(manual_dispatch.get_states().values()).count("pending") == len(blocked)
        blocker.rollback()
        wait_until_done(manual_dispatch, manual_dispatch.get_states())
    assert manual_dispatch.execute_sql("SELECT event_id FROM tidings.events WHERE attempts > 0") == [
        ("retry",)
    ]
    assert len(manual_dispatch.list_titles("1", "personal_customer")) == 2


@pytest.mark.parametrize(
    ("is_chunked", "is_by_reference"), [(False, False), (False, True), (True, True)], ids=str
)
def test_an_event_withdrawn_during_its_query_is_not_delivered(
    manual_dispatch, database_url, is_chunked, is_by_reference
):
    to = [{"kind": "personal_customer", "id": "1"}, {"kind": "slow0", "id": "1000" if is_chunked else "1"}]
    manual_dispatch.publish(build_message(to, event_id="e", ref={"type": "LISTING", "id": "9"}))
    withdraw, target = (
        (withdraw_by_reference, [ReferenceFilter(Ref("LISTING", "9"))])
        if is_by_reference
        else (withdraw_event, ["e"])
    )
    with ThreadPoolExecutor(1) as thread, psycopg.connect(database_url) as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(7)")
        with run_dispatcher(manual_dispatch.db):
            wait_until(lambda: manual_dispatch.execute_sql(LONG_WAITERS))
            withdrawal = thread.submit(withdraw, manual_dispatch.db, manual_dispatch.get_catalog(), *target)
            wait_until(lambda: manual_dispatch.execute_sql(ROW_LOCK_WAITERS))
            blocker.rollback()
            withdrawal.result()
    assert manual_dispatch.get_states() == {"e": "cancelled"}
    assert (
        manual_dispatch.execute_sql(
            "SELECT FROM tidings.deliveries WHERE recipient_kind = 'personal_customer'"
        )
        == []
    )
    assert manual_dispatch.execute_sql("TABLE tidings.withdrawal_requests") == []


def test_a_dispatcher_needs_only_one_connection(manual_dispatch, database_url):
    manual_dispatch.publish(
        build_message(build_user("a")),
        build_message({"kind": "slow0", "id": "3"}),
        build_message({"kind": "slow0", "id": "2500"}),
    )
    with (
        closing(Database(Settings(database_url=database_url, pool_size=1))) as db,
        open_dispatcher(db) as dispatcher,
    ):
        dispatch_until_idle(dispatcher)
    assert manual_dispatch.execute_sql("SELECT state, attempts FROM tidings.events") == [("done", 0)] * 3
    assert manual_dispatch.execute_sql("SELECT count(*) FROM tidings.notifications") == [(2504,)]


def test_the_timeout_and_locks_of_a_query_end_before_delivery(manual_dispatch):
    manual_dispatch.execute_sql("""
        CREATE OR REPLACE FUNCTION count_members(id text) RETURNS integer LANGUAGE sql
        AS 'SELECT 1 FROM pg_advisory_xact_lock_shared(7)';
        CREATE FUNCTION is_clean() RETURNS boolean LANGUAGE sql AS $$
            SELECT current_setting('statement_timeout') = '0' AND NOT EXISTS (
                SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory' AND objid = 7) $$;
        ALTER TABLE tidings.notifications ADD CHECK (is_clean())
    """)
    manual_dispatch.send(build_message({"kind": "slow0", "id": "1"}))
    assert manual_dispatch.execute_sql("SELECT state, resolution FROM tidings.events") == [
        ("done", "delivered")
    ]
