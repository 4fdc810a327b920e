"""Defects that `--sabotage` installs in the run's database, to show that each check can fail."""

import psycopg
from psycopg.sql import quote


def _build_trigger(name: str, event: str, condition: str, body: str) -> str:
    return f"""
        CREATE FUNCTION public.{name}() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE TRIGGER {name} BEFORE {event} FOR EACH ROW WHEN ({condition})
        EXECUTE FUNCTION public.{name}();
    """


def _build_sample_condition(modulus: int, column: str) -> str:
    # Matches one row in `modulus`. The salt makes combined defects select different events. Probe events
    # are excluded, because a lost probe would stall the run until its timeout.
    return f"hashtext({column} || '{modulus}') % {modulus} = 0 AND {column} NOT LIKE 'probe%'"


def _build_scope_bypass(function: str) -> str:
    return f"""
        CREATE OR REPLACE FUNCTION public.is_in_any_scope(text, text[]) RETURNS boolean IMMUTABLE RETURN true;
        DO $$ BEGIN
            EXECUTE replace(pg_get_functiondef('{function}'::regproc), 'tidings.is_in_scope', 'public.is_in_any_scope');
        END $$
    """


SCOPED_FUNCTIONS = {
    "unscoped-rows": "tidings.is_visible",
    "unscoped-counts": "tidings.get_inbox_state",
    "unscoped-frames": "tidings.list_changes",
}
SABOTAGE = {
    **{name: _build_scope_bypass(function) for name, function in SCOPED_FUNCTIONS.items()},
    "lose": _build_trigger(
        "lose", "INSERT ON tidings.outbox", _build_sample_condition(100, "NEW.event_id"), "RETURN NULL"
    ),
    # Some idempotency keys are not stored, so their duplicates are delivered.
    "double": _build_trigger(
        "double", "INSERT ON tidings.deliveries", _build_sample_condition(10, "NEW.event_id"), "RETURN NULL"
    ),
    # Some events are stored over a second connection, so the host's rollback does not undo them.
    "leak": "CREATE EXTENSION dblink SCHEMA public;"
    + _build_trigger(
        "leak",
        "INSERT ON tidings.outbox",
        _build_sample_condition(12, "NEW.event_id") + " AND current_setting('application_name') = 'host'",
        "PERFORM public.dblink_exec(:url, format("
        "'INSERT INTO tidings.outbox (event_id, body) VALUES (%L, %L)', NEW.event_id, NEW.body));"
        "RETURN NULL",
    ),
    "misdeliver": _build_trigger(
        "misdeliver",
        "INSERT ON tidings.notifications",
        _build_sample_condition(80, "NEW.ref_id") + " AND NEW.aggregation_key IS NULL",
        "NEW.recipient_id := '0'",
    ),
    "skip-message": _build_trigger(
        "skip",
        "INSERT ON tidings.channel_deliveries",
        _build_sample_condition(5, "NEW.event_id"),
        "RETURN NULL",
    ),
    # The reminders are sent whether or not their notification was read.
    "ignore-read": _build_trigger(
        "ignore_read",
        "INSERT ON tidings.channel_deliveries",
        "NEW.trigger = 'unread'",
        "NEW.trigger := 'delivered'",
    ),
    # Some accepted messages are recorded as failed attempts.
    "repeat-message": _build_trigger(
        "repeat_message",
        "UPDATE ON tidings.channel_deliveries",
        "NEW.state = 'sent' AND NEW.attempts = 0 AND NEW.id % 7 = 0 AND NEW.reason IS NULL",
        "NEW.state := 'pending'; NEW.attempts := 1; NEW.run_at := now(); NEW.finished_at := NULL",
    ),
    "forget-mark": _build_trigger(
        "forget_mark", "UPDATE ON tidings.notifications", "NEW.id % 2 = 0", "NEW.read_at := OLD.read_at"
    ),
    "skew-counter": _build_trigger(
        "skew", "UPDATE ON tidings.counters", "NEW.total % 7 = 0", "NEW.unread := NEW.unread + 1"
    ),
    # The change log stays gapless, so no resync occurs, but clients never receive the read.
    "drop-change": _build_trigger(
        "drop_change", "INSERT ON tidings.changes", "NEW.change = 'read'", "NEW.change := 'seen'"
    ),
    "mute-pushes": """
        CREATE OR REPLACE FUNCTION tidings.notify_inboxes(inbox_ids bigint[]) RETURNS void
        LANGUAGE plpgsql AS 'BEGIN END'
    """,
}


def apply_sabotage(url: str, name: str) -> None:
    with psycopg.connect(url) as conn:
        conn.execute(SABOTAGE[name].replace(":url", quote(url)))
