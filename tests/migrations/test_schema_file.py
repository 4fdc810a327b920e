"""The revisions, schema.sql and functions/ describe the same database."""

import re
import subprocess
from contextlib import closing
from importlib.resources import files

import pytest

from tests.support.servers import execute_sql
from tidings.db.database import Database
from tidings.db.migrate import downgrade_schema, upgrade_schema
from tidings.devstack.binaries import find_postgres
from tidings.settings import Settings
from tidings_migrations.scripts import build_function_script

PLANNER_SETTINGS = "SELECT proconfig FROM pg_proc WHERE oid = 'tidings.deliver_messages'::regproc"


def dump_schema(url):
    options = ["--schema-only", "--schema=tidings", "--exclude-table=tidings.alembic_version"]
    output = subprocess.check_output([find_postgres() / "pg_dump", *options, url], text=True)
    # \restrict carries a random key.
    return [line for line in output.splitlines() if not re.match(r"\\(un)?restrict|--|$", line)]


@pytest.fixture
def empty_db(empty_database_url):
    with closing(Database(Settings(database_url=empty_database_url))) as database:
        yield database


def test_a_migrated_database_equals_schema_sql_plus_the_functions(database_url, empty_database_url):
    tables = (files("tidings_migrations") / "schema.sql").read_text()
    schema = "CREATE SCHEMA tidings; GRANT USAGE ON SCHEMA tidings TO PUBLIC;"
    execute_sql(empty_database_url, schema + tables + build_function_script())
    assert dump_schema(database_url) == dump_schema(empty_database_url)


def test_a_downgrade_restores_the_released_revision(db, database_url, empty_db, empty_database_url):
    downgrade_schema(db, "0001")
    upgrade_schema(empty_db, "0001")
    assert dump_schema(database_url) == dump_schema(empty_database_url)


def test_changed_functions_are_reinstalled_with_their_settings_and_grants(db, database_url):
    expected_settings = execute_sql(database_url, PLANNER_SETTINGS)
    assert "enable_seqscan=off" in expected_settings[0][0]
    execute_sql(database_url, "GRANT EXECUTE ON FUNCTION tidings.publish(text) TO pg_monitor")
    execute_sql(database_url, "ALTER FUNCTION tidings.deliver_messages RESET ALL")
    execute_sql(database_url, "UPDATE tidings.function_checksum SET checksum = 'outdated'")
    upgrade_schema(db)
    assert execute_sql(database_url, PLANNER_SETTINGS) == expected_settings
    executable = """
        SELECT oid::regprocedure::text FROM pg_proc
        WHERE pronamespace = 'tidings'::regnamespace AND has_function_privilege('pg_monitor', oid, 'EXECUTE')
    """
    assert execute_sql(database_url, executable) == [("tidings.publish(text)",)]


def test_migrating_a_current_database_does_not_wait_for_inbox_locks(db):
    with db.transaction() as conn:
        conn.execute("SELECT tidings.lock_inboxes('{user}', '{7}')")
        upgrade_schema(db)
        assert conn.execute("SELECT count(*) FROM tidings.inboxes").fetchone() == (1,)
