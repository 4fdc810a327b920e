"""A state change that is concurrent with the delivery that creates its inbox."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.dispatching import execute_query
from tests.support.waiting import wait_until
from tidings.auth import Identity
from tidings.domain import Recipient
from tidings.inbox.commands import update_all_notifications, update_notification

IDENTITY = Identity(Recipient("user", "7"), issued_at=None, expires_at=math.inf)
LOCK_WAITERS = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
INSERT_NOTIFICATION = """
    INSERT INTO tidings.notifications (id, recipient_kind, recipient_id, type, category, title)
    VALUES (1, 'user', '7', 'SYSTEM_ANNOUNCEMENT', 'SYSTEM', 'Hello')
"""


@pytest.mark.parametrize("is_bulk", [True, False], ids=["read-all", "read"])
def test_a_state_change_that_locked_no_inbox_changes_nothing(db, manual_dispatch, is_bulk):
    catalog = manual_dispatch.get_catalog()

    def mark_read():
        with db.connect() as conn:
            if is_bulk:
                return update_all_notifications(conn, catalog, IDENTITY, "read")
            return update_notification(conn, IDENTITY, "read", "1")

    def list_read_states():
        return execute_query(db, "SELECT is_read FROM tidings.notifications")

    with ThreadPoolExecutor(1) as threads, db.transaction() as conn:
        # This mode allows the access check, which finds no inbox, and blocks the row lock that follows it.
        conn.execute("LOCK tidings.inboxes IN EXCLUSIVE MODE")
        conn.execute(INSERT_NOTIFICATION)
        future = threads.submit(mark_read)
        wait_until(lambda: execute_query(db, LOCK_WAITERS))
    assert future.result() == (0 if is_bulk else None)
    assert list_read_states() == [(False,)]
    mark_read()
    assert list_read_states() == [(True,)]
