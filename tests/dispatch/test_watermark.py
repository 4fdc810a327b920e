"""Claims skip the outbox's deleted rows, and never a row that commits late."""

import json

import psycopg
import pytest

from tests.support.dispatching import open_dispatcher
from tests.support.factories import build_message

PASS_ROWS = """
    INSERT INTO tidings.outbox (event_id, body) SELECT 'passed', repeat('x', 500) FROM generate_series(1, 3000);
    DELETE FROM tidings.outbox WHERE event_id = 'passed'
"""


def pass_rows(manual_dispatch):
    """Leave deleted rows, as a dispatched backlog does, and let the dispatcher advance the watermark."""
    for statement in PASS_ROWS.split(";"):
        manual_dispatch.execute_sql(statement)
    for _ in range(2):
        manual_dispatch.dispatcher.dispatch_due_work()


def get_min_id(manual_dispatch):
    return manual_dispatch.execute_sql("SELECT tidings.get_outbox_min_id()")[0][0]


def publish_event(conn, event_id):
    conn.execute("SELECT tidings.publish(%s::text)", [json.dumps(build_message("7", event_id=event_id))])


def test_a_claim_does_not_read_the_rows_that_an_old_snapshot_retains(manual_dispatch):
    with psycopg.connect(manual_dispatch.url) as snapshot, psycopg.connect(manual_dispatch.url) as conn:
        snapshot.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        snapshot.execute("SELECT")
        pass_rows(manual_dispatch)
        manual_dispatch.publish(build_message("7"))
        conn.execute("SELECT tidings.get_outbox_head_time()")
        [(ids,)] = conn.execute("SELECT array_agg(id) FROM tidings.claim_events(10, 10000, 0)")
        conn.execute("SELECT tidings.dequeue_events(%s::bigint[], 0, NULL)", [ids])
        [(entry_count,)] = conn.execute(
            "SELECT pg_stat_get_xact_tuples_returned('tidings.outbox_pkey'::regclass)"
        )
    assert ids == [3001]
    assert 0 < entry_count < 10


@pytest.mark.parametrize("has_savepoint", [False, True])
def test_an_event_that_commits_late_is_claimed_next(manual_dispatch, has_savepoint):
    pass_rows(manual_dispatch)
    with psycopg.connect(manual_dispatch.url) as host:
        if has_savepoint:
            host.execute("SAVEPOINT s")
        publish_event(host, "late")
        if has_savepoint:
            host.execute("RELEASE s")
        pass_rows(manual_dispatch)
    manual_dispatch.dispatcher.dispatch_due_work()
    assert manual_dispatch.dispatcher.dispatch_new_events() == 1
    assert manual_dispatch.get_states() == {"late": "done"}
    manual_dispatch.dispatcher.dispatch_due_work()
    assert get_min_id(manual_dispatch) == 6002


def test_the_watermark_advances_while_some_transaction_is_always_publishing(manual_dispatch):
    with psycopg.connect(manual_dispatch.url) as first, psycopg.connect(manual_dispatch.url) as second:
        publish_event(first, "first")
        pass_rows(manual_dispatch)
        publish_event(second, "second")
        first.commit()
        manual_dispatch.send()
        assert get_min_id(manual_dispatch) == 3002
    manual_dispatch.send()
    assert manual_dispatch.get_states() == {"first": "done", "second": "done"}


def test_an_event_is_claimed_after_the_sequence_is_restarted(manual_dispatch):
    pass_rows(manual_dispatch)
    manual_dispatch.execute_sql("TRUNCATE tidings.outbox RESTART IDENTITY")
    manual_dispatch.publish(build_message("7"))
    manual_dispatch.dispatcher.dispatch_due_work()
    assert manual_dispatch.dispatcher.dispatch_new_events() == 1


def test_a_sweep_finds_a_row_that_was_restored_below_the_watermark(manual_dispatch):
    pass_rows(manual_dispatch)
    restore = "INSERT INTO tidings.outbox OVERRIDING SYSTEM VALUE VALUES (5, 'restored', %s)"
    manual_dispatch.execute_sql(restore, [json.dumps(build_message("7"))])
    with open_dispatcher(manual_dispatch.db) as dispatcher:
        dispatcher.dispatch_due_work()
        dispatcher.dispatch_new_events()
    assert manual_dispatch.get_states() == {"restored": "done"}
