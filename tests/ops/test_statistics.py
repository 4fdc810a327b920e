"""The rollups by type and channel, on a database with no process running."""

from datetime import timedelta

import pytest

from tests.support.factories import build_inquiry, build_message
from tidings.ops.statistics import read_statistics, roll_up_counts
from tidings.ops.throughput import aggregate_outcomes

MESSAGE = "SYSTEM_ANNOUNCEMENT"
CHANGE_STATE = """
    SELECT tidings.apply_state_change(%s, ARRAY(SELECT id FROM tidings.notifications WHERE recipient_id = %s))
"""
ENQUEUE_EMAILS = """
    INSERT INTO tidings.channel_deliveries (channel, trigger, inbox_id, notification_id, event_id, type)
    SELECT 'email', 'delivered', inbox_id, notification_id, event_id, type FROM tidings.deliveries
"""
FINISH_EMAIL = """
    UPDATE tidings.channel_deliveries SET state = %s, reason = %s, finished_at = now()
    WHERE inbox_id = (SELECT id FROM tidings.inboxes WHERE recipient_id = %s)
"""
BLOCKS_READ = """
    SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = 'tidings'::regnamespace
"""


@pytest.fixture
def conn(db):
    with db.connect() as conn:
        yield conn


def read_counts(conn, type_name, step=timedelta(hours=1)):
    """The nonzero counts by channel."""
    while roll_up_counts(conn, 2):
        pass
    by_channel = read_statistics(conn, step, 24, "in_app", type_name).by_channel
    return {channel: dict(+counts) for channel, counts in by_channel.items()}


def test_repeated_events_reads_and_actions_count_once(manual_dispatch, conn):
    manual_dispatch.send(*(build_message(name, event_id=name) for name in ("a", "b", "c", "a")))
    for change, recipient_id in [
        ("read", "a"),
        ("read", "a"),
        ("unread", "a"),
        ("read", "a"),
        ("archive", "b"),
    ]:
        conn.execute(CHANGE_STATE, [change, recipient_id])
    for _ in range(2):
        conn.execute(
            "SELECT tidings.complete_action(id, 'approve') FROM tidings.notifications WHERE recipient_id = 'c'"
        )
    conn.execute("DELETE FROM tidings.notifications")
    for step in (timedelta(hours=1), timedelta(days=1)):
        assert read_counts(conn, MESSAGE, step) == {"in_app": {"delivered": 3, "read": 2, "acted": 1}}


def test_aggregate_counts_again_only_after_it_was_read(manual_dispatch, conn):
    for actor in ("Ann", "Bob"):
        manual_dispatch.send(build_inquiry("7", actor, "Flat"))
    conn.execute(CHANGE_STATE, ["read", "7"])
    manual_dispatch.send(build_inquiry("7", "Cy", "Flat"), build_inquiry("7", "Di", "Flat"))
    assert read_counts(conn, "INQUIRY_RECEIVED") == {"in_app": {"delivered": 2, "read": 1}}


def test_announcement_counts_each_copy_and_failed_event_counts_once(manual_dispatch, conn):
    manual_dispatch.send(build_message({"kind": "everyone", "id": "user"}))
    for recipient_id in ("a", "b", "a"):
        manual_dispatch.list_titles(recipient_id)
    conn.execute("UPDATE tidings.events SET state = 'failed', reason = 'query timeout'")
    for _ in range(2):
        aggregate_outcomes(conn)
    assert read_counts(conn, MESSAGE) == {"in_app": {"delivered": 2, "failed": 1}}


def test_channel_is_credited_with_reads_after_it_sent_the_message(manual_dispatch, conn):
    manual_dispatch.send(*map(build_message, "abcde"))
    conn.execute(ENQUEUE_EMAILS)
    conn.execute(CHANGE_STATE, ["read", "a"])
    results = [
        ("sent", None),
        ("sent", None),
        ("failed", "SMTP 550"),
        ("skipped", "muted"),
        ("skipped", "read"),
    ]
    for result, recipient_id in zip(results, "abcde", strict=True):
        conn.execute(FINISH_EMAIL, [*result, recipient_id])
        conn.execute(CHANGE_STATE, ["read", recipient_id])
    assert read_counts(conn, MESSAGE) == {
        "in_app": {"delivered": 5, "read": 5},
        "email": {"delivered": 2, "read": 1, "muted": 1, "failed": 1},
    }


def test_open_transaction_blocks_neither_another_reader_nor_the_rollup(manual_dispatch, db, conn):
    manual_dispatch.send(*map(build_message, "ab"))
    with db.transaction() as slow_conn:
        slow_conn.execute(CHANGE_STATE, ["read", "a"])
        with conn.transaction():
            conn.execute("SET LOCAL lock_timeout = '1ms'")
            conn.execute(CHANGE_STATE, ["read", "b"])
            assert read_counts(conn, MESSAGE)["in_app"]["read"] == 1
    assert read_counts(conn, MESSAGE)["in_app"]["read"] == 2


def test_blocks_read_do_not_grow_with_notifications(manual_dispatch, conn):
    def count_blocks_read():
        read_counts(conn, MESSAGE)
        with conn.transaction():
            [(before,)] = conn.execute(BLOCKS_READ)
            read_counts(conn, MESSAGE)
            return conn.execute(BLOCKS_READ).fetchone()[0] - before

    manual_dispatch.send(build_message("7"))
    baseline_count = count_blocks_read()
    manual_dispatch.send(build_message(manual_dispatch.add_topic("all", [f"u{n}" for n in range(3000)])))
    assert count_blocks_read() <= baseline_count + 3
    assert read_counts(conn, MESSAGE) == {"in_app": {"delivered": 3001}}
