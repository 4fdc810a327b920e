"""Access to the database: pooled connections, transactions, and the classification of errors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial

import psycopg
import sqlalchemy
from psycopg.errors import ReadOnlySqlTransaction

from tidings.db.connection import Connection, open_connection
from tidings.db.pool import ConnectionPool
from tidings.db.url import parse_database_url
from tidings.settings import Settings

__all__ = ["RESPONSE_TIMEOUT_SECONDS", "Connection", "Database", "is_outage"]

RESPONSE_TIMEOUT_SECONDS = 12  # after this, a web process treats Postgres as unresponsive

_TERMINATE_READ_ONLY_BACKEND = """
    SELECT pg_terminate_backend(pg_backend_pid()) WHERE current_setting('transaction_read_only')::boolean
"""


def is_outage(error: BaseException) -> bool:
    """Whether Postgres is unavailable, read-only or out of resources, as opposed to rejecting one statement."""
    if isinstance(error, sqlalchemy.exc.DBAPIError) and error.orig:
        error = error.orig
    if isinstance(error, ReadOnlySqlTransaction):
        return True
    if isinstance(error, psycopg.OperationalError):
        return error.sqlstate is None or error.sqlstate.startswith(("08", "53", "57P", "58"))
    return False


class Database:
    def __init__(self, settings: Settings) -> None:
        settings.require_values("database_url")
        self._url = self.listen_url = parse_database_url(settings.database_url)
        if settings.listen_url:
            self.listen_url = parse_database_url(settings.listen_url, "TIDINGS_LISTEN_URL")
        connect = partial(open_connection, self._url, prepare=settings.prepared_statements)
        self.pool = ConnectionPool(connect, settings.pool_size)

    @cached_property
    def engine(self) -> sqlalchemy.Engine:
        """For alembic. Its connections are opened on demand, outside `pool`."""
        return sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=partial(open_connection, self._url),
            isolation_level="AUTOCOMMIT",
            poolclass=sqlalchemy.NullPool,
            hide_parameters=True,
            use_native_hstore=False,
        )

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A pooled connection on which each statement commits by itself."""
        conn = self.pool.acquire()
        try:
            yield conn
        except ReadOnlySqlTransaction:
            if conn.is_shared:
                # The pooler would reuse the read-only session long after the read-only period.
                with suppress(psycopg.Error):
                    conn.execute(_TERMINATE_READ_ONLY_BACKEND)
            raise
        except psycopg.DatabaseError as error:
            # A standby rejects some writes with other codes, such as 0A000 for an unlogged sequence.
            if not (conn.is_shared or conn.closed) and conn.is_standby and not is_outage(error):
                raise ReadOnlySqlTransaction("the server is a standby") from error
            raise
        finally:
            self.pool.release(conn)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.connect() as conn, conn.transaction():
            yield conn

    def close(self) -> None:
        """Close the idle connections. Later calls open new ones."""
        self.pool.close_idle()
