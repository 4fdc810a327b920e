"""A plan that was cached while the delivery queue was empty must not read every pending reminder later."""

import pytest

_APPLY_PLANNER_SETTINGS = """
    SELECT set_config(split_part(setting, '=', 1), split_part(setting, '=', 2), true)
    FROM pg_proc, unnest(proconfig) setting WHERE oid = 'tidings.deliver_messages'::regproc
"""
_INSERT_REMINDERS = """
    INSERT INTO tidings.channel_deliveries (notification_id, inbox_id, channel, trigger, type, run_at)
    SELECT n, n, 'email', 'unread', 'B', now() FROM generate_series(1, 1000) n
"""
_COUNT_READ_ENTRIES = """
    SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid))
    FROM pg_index WHERE indrelid = 'tidings.channel_deliveries'::regclass
"""
_REPLACEMENTS = """ARRAY[jsonb_populate_record(NULL::tidings.planned_delivery, '{
    "outcome": "replaced", "is_arrival": true, "notification_id": 1,
    "message": {"type": "A", "channels": [{"key": "email"}]}}')]"""
_ARGUMENTS_BY_FUNCTION = {
    "skip_obsolete_reminders": _REPLACEMENTS,
    "update_reminder_types": _REPLACEMENTS,
    "skip_reminders": "'{1}', NULL, 'read'",
}


@pytest.mark.parametrize("function", _ARGUMENTS_BY_FUNCTION)
def test_function_reads_only_the_reminders_of_its_notification(db, function):
    call = f"SELECT tidings.{function}({_ARGUMENTS_BY_FUNCTION[function]})"
    with db.transaction() as conn:
        for statement in (_APPLY_PLANNER_SETTINGS, call, _INSERT_REMINDERS, call):
            conn.execute(statement)
        [(entry_count,)] = conn.execute(_COUNT_READ_ENTRIES)
    assert 0 < entry_count < 10
