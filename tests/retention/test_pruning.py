import pytest

from tests.support.catalogs import load_presets
from tests.support.dispatching import dispatch_events, execute_query
from tidings.retention.pruning import prune_records

EVENT = {"event_id": "e", "type": "ACCOUNT_WELCOME", "to": {"kind": "user", "id": 7}, "args": {"name": "Ann"}}


def prune_after_days(db, days):
    for table, column in [
        ("events", "finished_at"),
        ("changes", "created_at"),
        ("announcements", "created_at"),
    ]:
        execute_query(
            db, f"UPDATE tidings.{table} SET {column} = {column} - make_interval(days => %s)", [days]
        )
    assert not prune_records(db, load_presets())


def count_rows(db, table):
    return execute_query(db, f"SELECT count(*) FROM tidings.{table}")[0][0]


@pytest.mark.parametrize(
    ("days", "has_arguments", "has_key"), [(29, 1, 1), (31, 0, 1), (399, 0, 1), (401, 0, 0)]
)
def test_bodies_are_deleted_after_30_days_and_keys_after_400(db, days, has_arguments, has_key):
    dispatch_events(db, EVENT)
    prune_after_days(db, days)
    assert execute_query(db, "SELECT count(body), count(*) FROM tidings.events") == [(has_arguments, has_key)]
    dispatch_events(db, EVENT)
    assert count_rows(db, "notifications") == (1 if has_key else 2)


def test_keys_remain_as_long_as_the_latest_record_of_their_event_id(db):
    dispatch_events(db, EVENT)
    prune_after_days(db, 300)
    dispatch_events(db, EVENT | {"to": {"kind": "user", "id": 8}})
    prune_after_days(db, 300)
    assert (count_rows(db, "events"), count_rows(db, "deliveries")) == (1, 2)


def test_failed_and_scheduled_events_keep_their_bodies(db):
    dispatch_events(
        db, EVENT, EVENT | {"event_id": "later", "deliver_at": "2099-01-01T00:00:00Z"}, {"event_id": "bad"}
    )
    execute_query(db, "UPDATE tidings.events SET state = 'failed' WHERE event_id = 'e'")
    prune_after_days(db, 1000)
    rows = execute_query(db, "SELECT state FROM tidings.events WHERE body IS NOT NULL ORDER BY id")
    assert (rows, count_rows(db, "events")) == ([("failed",), ("scheduled",)], 2)


def test_pruning_the_change_log_does_not_reset_the_version(db):
    dispatch_events(db, EVENT)
    prune_after_days(db, 2)
    assert (count_rows(db, "changes"), execute_query(db, "SELECT version FROM tidings.inboxes")) == (
        0,
        [(1,)],
    )


def test_an_announcement_past_its_retention_is_no_longer_copied(db):
    event = {"type": "approval.result", "to": {"kind": "everyone", "id": "account"}}
    dispatch_events(db, event | {"args": {"subject": "x", "approved": True}})
    for days, expected_count in [(364, 1), (2, 0)]:
        prune_after_days(db, days)
        assert execute_query(db, "SELECT count(message) FROM tidings.announcements") == [(expected_count,)]
