import pytest

from tests.recipients.example import CATALOG, load_tables
from tests.support.service_factory import ServiceFactory

# Queries that write, block or fail, in addition to those of the example.
INVALID_QUERIES = """
[groups.writing]
members = "SELECT write_row()"

[groups.sleeping]
timeout = "50ms"
members = "SELECT 1 FROM pg_sleep(600)"

[groups.blocking]
timeout = "2m"
members = "SELECT 1 FROM pg_advisory_xact_lock_shared(7)"

[groups.foreign_server]
members = "SELECT raise_connection_error()"

# Divides by zero until its event has failed once.
[groups.recovering]
members = "SELECT 20 / count(*) FROM tidings.events WHERE event_id = 'recovers' AND attempts > 0"

[targets.writing]
check = "SELECT write_row()"

[targets.sleeping]
timeout = "50ms"
check = "SELECT 1 FROM pg_sleep(600)"

[targets.count_check]
check = "SELECT count(*) FROM shops WHERE name = :id"

[targets.exists_check]
check = "SELECT EXISTS (SELECT FROM shops WHERE name LIKE :id || '%')"
"""
FUNCTIONS = """
CREATE TABLE written_rows (id bigint);
CREATE FUNCTION write_row() RETURNS bigint LANGUAGE sql AS 'INSERT INTO written_rows VALUES (1) RETURNING id';
CREATE FUNCTION raise_connection_error() RETURNS bigint LANGUAGE plpgsql
    AS 'BEGIN RAISE sqlclient_unable_to_establish_sqlconnection; END';
"""


@pytest.fixture(scope="package")
def host(tmp_path_factory, postgres_server):
    """A service that shares its database with the example's tables."""
    with ServiceFactory(tmp_path_factory, postgres_server) as factory:
        service = factory.start_service([*CATALOG, INVALID_QUERIES], {"TIDINGS_RETRY_DELAYS": "1"})
        load_tables(service.env["TIDINGS_DATABASE_URL"])
        service.execute_sql(FUNCTIONS)
        yield service


@pytest.fixture
def break_table(host):
    """A function that renames a table, so that its queries fail, and returns a function that restores it."""
    renamed_tables = set()

    def restore_table(name):
        host.execute_sql(f"ALTER TABLE hidden_{name} RENAME TO {name}")
        renamed_tables.remove(name)

    def rename_table(name):
        host.execute_sql(f"ALTER TABLE {name} RENAME TO hidden_{name}")
        renamed_tables.add(name)
        return lambda: restore_table(name)

    yield rename_table
    for name in list(renamed_tables):
        restore_table(name)
