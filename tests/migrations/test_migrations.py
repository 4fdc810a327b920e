from contextlib import closing

import pytest
import sqlalchemy

from tests.support.dispatching import dispatch_events, execute_query
from tidings.db.database import Database
from tidings.db.migrate import downgrade_schema, upgrade_schema
from tidings.db.revision import get_head_revision
from tidings.settings import Settings

OBJECTS = """
    SELECT n.nspname, name
    FROM (SELECT relnamespace, relname FROM pg_class UNION SELECT pronamespace, proname FROM pg_proc
          UNION SELECT typnamespace, typname FROM pg_type) AS objects (namespace, name)
    JOIN pg_namespace n ON n.oid = namespace WHERE n.nspname !~ '^pg_|information_schema'
"""


def test_migration_changes_only_its_own_schema_and_not_the_hosts_alembic_table(empty_database_url):
    with closing(Database(Settings(database_url=empty_database_url))) as db:
        execute_query(db, "CREATE TABLE public.alembic_version AS SELECT 'host' AS version_num")
        initial_objects = set(execute_query(db, OBJECTS))
        upgrade_schema(db)
        upgrade_schema(db)
        assert {schema for schema, _ in set(execute_query(db, OBJECTS)) - initial_objects} == {"tidings"}
        assert execute_query(db, "TABLE public.alembic_version UNION ALL TABLE tidings.alembic_version") == [
            ("host",),
            (get_head_revision(),),
        ]


def test_an_empty_schema_downgrades_to_base_and_upgrades_again(db):
    initial_objects = set(execute_query(db, OBJECTS))
    downgrade_schema(db, "base")
    assert [name for _, name in execute_query(db, OBJECTS) if "alembic_version" not in name] == []
    upgrade_schema(db)
    assert set(execute_query(db, OBJECTS)) == initial_objects


def test_a_host_can_publish_after_a_downgrade_by_one_revision(db):
    downgrade_schema(db, "0002")
    assert execute_query(db, """SELECT tidings.publish('{"event_id": "1"}')""") == [("1",)]


@pytest.mark.parametrize("table", ["outbox", "notifications"])
def test_a_downgrade_fails_if_a_table_contains_rows(db, table):
    execute_query(db, """SELECT tidings.publish('{"type": "CREDIT_LOW", "to": {"kind": "user", "id": 7}}')""")
    if table == "notifications":
        dispatch_events(db)
    with pytest.raises(sqlalchemy.exc.DBAPIError, match=f"tidings.{table} holds rows"):
        downgrade_schema(db, "base")
    assert execute_query(db, f"SELECT count(*) FROM tidings.{table}") == [(1,)]
    assert execute_query(db, "TABLE tidings.alembic_version") == [(get_head_revision(),)]
