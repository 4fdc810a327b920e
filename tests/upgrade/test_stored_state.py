"""`tidings migrate` preserves what the old release stored. No dispatcher runs here."""

import json

import psycopg
import pytest

from tests.support.manual_dispatch import find_tables_containing
from tests.support.servers import execute_sql
from tests.upgrade.installation import HOST, RUNTIME, SNAPSHOT_DIRECTORY
from tests.upgrade.scenario import FAKE_SECRET

EXPECTED_RESPONSES = json.loads((SNAPSHOT_DIRECTORY / "responses.json").read_text(encoding="utf-8"))
# The rows that a migration is meant to change, as an SQL condition for each table.
CHANGED_ROWS = {
    "alembic_version": "true",
    "audit_log": "action = 'change catalog'",
    "catalog": "true",
    "counters": "place = 'snoozed'",
    "events": "event_id LIKE 'secret-%' AND state <> 'failed'",
}

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'tidings'"
# The rows of a table that a migration replaced, in their earlier form.
_REPLACED_TABLES = {
    "webhook_calls": """
        SELECT ROW(message_id, substring(channel FROM 'webhook:(.*)'), event_id, notification_id, trigger = 'unread',
                   attempts, run_at, reason, created_at)::text FROM tidings.channel_deliveries ORDER BY 1
    """
}
_FUNCTIONS = """
    SELECT oid::regprocedure::text FROM pg_proc
    WHERE pronamespace = 'tidings'::regnamespace AND has_function_privilege(%s, oid, 'EXECUTE') = %s ORDER BY 1
"""
_TABLE_PRIVILEGES = """
    SELECT relname, privilege FROM pg_class, unnest(%s::text[]) privilege
    WHERE relnamespace = 'tidings'::regnamespace AND relkind IN ('r', 'v', 'S')
      AND has_table_privilege(%s, oid, privilege) = %s AND (relkind <> 'S' OR privilege IN ('SELECT', 'UPDATE'))
"""
_ROW_PRIVILEGES = ["SELECT", "INSERT", "UPDATE", "DELETE"]


@pytest.fixture(scope="module")
def migrated_service(restore_snapshot):
    with restore_snapshot() as service:
        service.run_migration()
        service.start_process("web")
        yield service


def select_expected_keys(actual, expected):
    """Remove the object keys that `expected` lacks, because a later release may add fields and columns."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_expected_keys(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_expected_keys, actual, expected, strict=True))
    return actual


def test_every_row_keeps_its_values(old_service):
    url = old_service.admin_url
    queries = {}
    for (table,) in execute_sql(url, _TABLES):
        [(columns,)] = execute_sql(
            url,
            "SELECT string_agg(attname, ', ') FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0",
            [f"tidings.{table}"],
        )
        condition = CHANGED_ROWS.get(table, "false")
        queries[table] = (
            f"SELECT ROW({columns})::text FROM tidings.{table} WHERE NOT ({condition}) ORDER BY 1"
        )
    expected_rows = {table: execute_sql(url, query) for table, query in queries.items()}
    for table in ("outbox", "chunks", "webhook_calls", "announcements", "deliveries", "notification_actors"):
        assert expected_rows[table], f"the snapshot has no rows in {table}"
    queries |= _REPLACED_TABLES
    for _ in range(2):
        old_service.run_migration()
        assert {table: execute_sql(url, query) for table, query in queries.items()} == expected_rows


def test_a_snoozed_notification_is_in_the_snoozed_list(migrated_service):
    inbox = migrated_service.get_inbox("user", "reader")
    assert [item["body"] for item in inbox.list_items(snoozed="true")] == ["snoozed"]


@pytest.mark.parametrize("api_request", [key for key in EXPECTED_RESPONSES if "/secret-" not in key])
def test_a_response_equals_that_of_the_old_release(migrated_service, api_request):
    expected = EXPECTED_RESPONSES[api_request]
    assert select_expected_keys(migrated_service.fetch_response(api_request), expected) == expected


def test_secrets_that_the_old_release_stored_are_removed(old_service, migrated_service):
    assert find_tables_containing(old_service.admin_url, FAKE_SECRET) == {"events"}
    # A failed event is valid, and its replay needs every argument.
    query = "SELECT state FROM tidings.events e WHERE strpos(e::text, %s) > 0"
    assert execute_sql(migrated_service.admin_url, query, [FAKE_SECRET]) == [("failed",)]
    assert find_tables_containing(migrated_service.admin_url, FAKE_SECRET) == {"events"}
    query = "SELECT event_id, state, body IS NULL FROM tidings.events ORDER BY id"
    assert migrated_service.execute_sql(query) == old_service.execute_sql(query)


def test_only_the_host_and_runtime_roles_can_execute_functions(migrated_service):
    url = migrated_service.admin_url
    assert execute_sql(url, _FUNCTIONS, ["public", True]) == []
    assert execute_sql(url, _FUNCTIONS, [HOST, True]) == [
        ("tidings.publish(jsonb)",),
        ("tidings.publish(text)",),
    ]
    assert execute_sql(url, _FUNCTIONS, [RUNTIME, False]) == []


def test_only_the_runtime_role_can_access_tables(migrated_service):
    url = migrated_service.admin_url
    assert execute_sql(url, _TABLE_PRIVILEGES, [[*_ROW_PRIVILEGES, "TRUNCATE", "TRIGGER"], HOST, True]) == []
    denied = execute_sql(url, _TABLE_PRIVILEGES, [_ROW_PRIVILEGES, RUNTIME, False])
    assert set(denied) >= {
        (table, privilege) for table in ("catalog", "alembic_version") for privilege in _ROW_PRIVILEGES[1:]
    }
    assert {table for table, _ in denied} <= {"catalog", "alembic_version", "function_checksum"}
    for role_url in (migrated_service.host_url, migrated_service.env["TIDINGS_DATABASE_URL"]):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            execute_sql(role_url, "CREATE TABLE tidings.extra ()")
