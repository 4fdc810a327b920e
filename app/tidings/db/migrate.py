"""Runs the alembic revisions."""

from collections.abc import Callable
from typing import cast

from alembic import command
from alembic.config import Config
from psycopg.errors import DeadlockDetected
from sqlalchemy.exc import DBAPIError

from tidings.db.database import Connection, Database
from tidings.domain import MIN_POSTGRES_VERSION
from tidings.errors import TidingsError
from tidings_migrations.scripts import CREATE_SCHEMA

MAX_ATTEMPTS = 5

_SETUP_STATEMENTS = (
    "SELECT pg_advisory_xact_lock(hashtext('tidings.migrate'))",
    # The host's transactions would queue behind a migration that waits for a lock.
    "SET LOCAL lock_timeout = '5s'",
    CREATE_SCHEMA,
)


def upgrade_schema(db: Database, revision: str = "head") -> None:
    """Runs in one transaction. An advisory lock serializes concurrent calls."""
    _run_with_deadlock_retry(db, command.upgrade, revision)


def downgrade_schema(db: Database, revision: str) -> None:
    _run_with_deadlock_retry(db, command.downgrade, revision)


def check_server(conn: Connection) -> None:
    if conn.info.server_version // 10_000 < MIN_POSTGRES_VERSION:
        raise TidingsError(f"Tidings requires Postgres {MIN_POSTGRES_VERSION} or newer")
    if conn.info.parameter_status("server_encoding") != "UTF8":
        raise TidingsError("Tidings requires a database whose encoding is UTF8")


def _run_with_deadlock_retry(db: Database, migrate: Callable[[Config, str], None], revision: str) -> None:
    with db.connect() as conn:
        check_server(conn)
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            _run_transaction(db, migrate, revision)
            break
        except DBAPIError as error:
            # A running process may take its table locks in another order.
            if attempt == MAX_ATTEMPTS or not isinstance(error.orig, DeadlockDetected):
                raise


def _run_transaction(db: Database, migrate: Callable[[Config, str], None], revision: str) -> None:
    with (
        db.engine.connect().execution_options(isolation_level="READ COMMITTED") as connection,
        connection.begin(),
    ):
        driver_connection = cast(Connection, connection.connection.driver_connection)
        for statement in (driver_connection.local_settings, *_SETUP_STATEMENTS):
            connection.exec_driver_sql(statement)
        config = Config()
        config.set_main_option("script_location", "tidings_migrations:.")
        config.attributes["connection"] = connection
        migrate(config, revision)
