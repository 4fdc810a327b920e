import psycopg
import pytest

from tests.support.dispatching import execute_query

DOCUMENTED_COLUMNS = """
    id recipient_kind recipient_id type category priority icon title body template_key template_args ref_type
    ref_id is_read read_at seen_at expired_at aggregation_key actor_count actors last_actor_at activity_at
    created_at updated_at
"""
ROW = {"recipient_kind": "user", "recipient_id": "7", "type": "T", "category": "c", "title": "Hello"}


def get_columns(db, table):
    query = """
        SELECT column_name, is_generated FROM information_schema.columns WHERE (table_schema, table_name) = (%s, %s)
    """
    return dict(execute_query(db, query, ["tidings", table]))


def insert_notification(db, **changes):
    row = ROW | changes
    execute_query(
        db,
        f"INSERT INTO tidings.notifications ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))})",
        [*row.values()],
    )


def test_the_documented_columns_exist(db):
    columns = get_columns(db, "notifications")
    assert set(DOCUMENTED_COLUMNS.split()) <= set(columns)
    assert columns["is_read"] == "ALWAYS"
    assert {"notification_id", "actor_id", "created_at"} <= set(get_columns(db, "notification_actors"))


def test_notifications_have_no_foreign_key(db):
    query = "SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid = 'tidings.notifications'::regclass"
    assert execute_query(db, query) == []


@pytest.mark.parametrize(
    "changes",
    [
        {"recipient_kind": "shop"},
        {"recipient_id": ""},
        {"recipient_id": "x" * 129},
        {"ref_type": "refund"},
        {"ref_id": "1"},
        {"read_at": "2000-01-01Z"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_constraints_reject_an_invalid_recipient_reference_or_read_state(db, changes):
    with pytest.raises(psycopg.errors.CheckViolation):
        insert_notification(db, **changes)


def test_triggers_update_the_counters_after_direct_writes(db):
    def get_unread_count():
        return execute_query(db, "SELECT unread FROM tidings.open_inbox('user', '7', NULL)")[0][0]

    insert_notification(db)
    insert_notification(db)
    execute_query(db, "UPDATE tidings.notifications SET read_at = now() WHERE id = 1")
    assert get_unread_count() == 1
    execute_query(db, "DELETE FROM tidings.notifications")
    assert get_unread_count() == 0
