"""Connections on which the host's Postgres settings do not affect Tidings, nor the reverse.

A direct connection gets the required settings once, for its session. Behind a pooler the server session
is shared with other clients, so each transaction gets them with SET LOCAL and nothing is prepared.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import datetime
from functools import cached_property
from typing import Any, Self, cast

import msgspec
import psycopg
import sqlalchemy
from psycopg.pq import PipelineStatus, TransactionStatus
from psycopg.rows import class_row, namedtuple_row
from psycopg.types.json import set_json_dumps, set_json_loads

from tidings.db.statements import CompiledStatement, bind_statement, compile_statement, limit_to_batch
from tidings.db.url import DatabaseUrl, parse_database_url

# Without these, libpq waits about 15 minutes for a server that disappeared without closing the socket.
_DEFAULT_PARAMETERS = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# What psycopg's adapters and the SQL functions assume. DateStyle keeps the host's day and month order.
_REQUIRED_SETTINGS = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "1",
    "standard_conforming_strings": "on",
    "array_nulls": "on",
    "transform_null_equals": "off",
}
# Disabled unless the URL's `options` sets them. Each maps to the first major version that has it.
_TIMEOUTS = {
    "statement_timeout": 0,
    "lock_timeout": 0,
    "idle_in_transaction_session_timeout": 0,
    "idle_session_timeout": 14,
    "transaction_timeout": 17,
}
# Locking an inbox and then reading its rows requires a new snapshot for each statement.
_SET_SESSION_ISOLATION = "SET default_transaction_isolation = 'read committed'"
# Without these, the server keeps the locks of a node that lost power for up to two hours.
# A value from the URL's `options` has the source 'client'.
_SET_SERVER_KEEPALIVES = """
    SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
        ('tcp_keepalives_idle', '5'), ('tcp_keepalives_interval', '2'), ('tcp_keepalives_count', '3'),
        ('tcp_user_timeout', '20s')) AS required (name, value) USING (name)
    WHERE source <> 'client'
"""
# For a transaction that runs the host's SQL, in which these affect `current_date` and string literals.
RESTORE_HOST_SETTINGS = "SET LOCAL TimeZone TO DEFAULT; SET LOCAL standard_conforming_strings TO DEFAULT"

_POOL_MODE_SAMPLES = 8


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """In autocommit mode. Start a transaction with `transaction()` or `begin()`, never with a literal BEGIN."""

    opened_at: float  # by time.monotonic()
    server_opened_at: datetime  # by the server's clock
    waiting_since: float | None = None  # by time.monotonic(), while a call waits for the server

    @property
    def is_shared(self) -> bool:
        """Whether a pooler may give the server session to other clients."""
        return self.cursor_factory is _SharedCursor

    @property
    def is_standby(self) -> bool:
        return self.pgconn.parameter_status(b"in_hot_standby") == b"on"

    @property
    def is_read_only(self) -> bool:
        """As the server last reported it, without a round trip. A pooler may report a stale value."""
        return self.is_standby or self.pgconn.parameter_status(b"default_transaction_read_only") == b"on"

    def begin(self, statements: str = "") -> None:
        """Start a READ COMMITTED transaction and run `statements`. The caller commits or rolls back."""
        if self.is_shared:
            self._execute_all("BEGIN ISOLATION LEVEL READ COMMITTED", self.local_settings, statements)
        else:
            self._execute_all("BEGIN", statements)

    @contextmanager
    def transaction(self, *args: Any, **kwargs: Any) -> Iterator[psycopg.Transaction]:
        requires_settings = self._needs_local_settings()
        with super().transaction(*args, **kwargs) as transaction:
            if requires_settings:
                self._execute_all("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", self.local_settings)
            yield transaction

    def execute_core(
        self, statement: sqlalchemy.ClauseElement, row_type: type | None = None
    ) -> psycopg.Cursor[Any]:
        """Run a SQLAlchemy Core statement. Rows are named tuples, or `row_type` built from the column names."""
        return self._execute_compiled(compile_statement(statement), row_type)

    def execute_constant(
        self, statement: sqlalchemy.ClauseElement, values: Mapping[str, Any], row_type: type | None = None
    ) -> psycopg.Cursor[Any]:
        """Like `execute_core`, for a module constant: it is compiled once, and `values` fill its bindparam()s."""
        return self._execute_compiled(bind_statement(statement, values), row_type)

    def delete_batch(
        self, table: sqlalchemy.Table, row_limit: int, *conditions: sqlalchemy.ColumnElement[bool]
    ) -> int:
        """Delete at most `row_limit` unlocked rows that match `conditions`, and return their count."""
        return self.execute_core(limit_to_batch(table.delete(), row_limit, *conditions)).rowcount

    def execute_outside_transaction(self, statement: str) -> None:
        """For a statement that Postgres rejects in a transaction block, such as VACUUM."""
        psycopg.Cursor(self).execute(statement, prepare=False)

    @cached_property
    def local_settings(self) -> str:
        """A statement that applies the required settings until the end of the transaction."""
        calls = (f"set_config('{name}', '{value}', true)" for name, value in self._get_settings().items())
        return f"SELECT {', '.join(calls)}"

    def wait(self, *args: Any, **kwargs: Any) -> Any:
        self.waiting_since = time.monotonic()
        try:
            return super().wait(*args, **kwargs)
        finally:
            self.waiting_since = None

    def _execute_compiled(self, statement: CompiledStatement, row_type: type | None) -> psycopg.Cursor[Any]:
        cursor = self.cursor(row_factory=class_row(row_type) if row_type else namedtuple_row)
        # A generic plan could not use the partial indexes, whose predicates depend on parameter values.
        return cursor.execute(*statement, prepare=False)

    def _needs_local_settings(self) -> bool:
        return (
            self.is_shared
            and self.autocommit
            and self.pgconn.transaction_status == TransactionStatus.IDLE
            and self.pgconn.pipeline_status == PipelineStatus.OFF
        )

    def _get_settings(self) -> dict[str, str]:
        major_version = self.info.server_version // 10_000
        url_options = self.info.options.lower().replace("-", "_")
        timeouts = {
            name: "0"
            for name, min_version in _TIMEOUTS.items()
            if major_version >= min_version and f"{name}=" not in url_options
        }
        # Not a startup parameter: PgBouncer would leave it set for the next client that sends none.
        label = {} if "application_name" in self.info.get_parameters() else {"application_name": "tidings"}
        return timeouts | _REQUIRED_SETTINGS | label

    def _execute_all(self, *statements: str) -> None:
        """In one round trip. A pipeline accepts only one statement per message."""
        if self.pgconn.pipeline_status == PipelineStatus.OFF:
            psycopg.Cursor(self).execute(";".join(filter(None, statements)), prepare=False)
        else:
            for statement in filter(None, statements):
                psycopg.Cursor(self).execute(statement)

    def _configure_session(self) -> None:
        assignments = (f"SET {name} = '{value}'" for name, value in self._get_settings().items())
        self._execute_all(*assignments, _SET_SESSION_ISOLATION, _SET_SERVER_KEEPALIVES)

    def _has_required_formats(self) -> bool:
        """psycopg parses results by the reported settings, and a pipeline reports none until it ends."""
        get_status = self.pgconn.parameter_status
        return (
            (get_status(b"DateStyle") or b"").startswith(b"ISO")
            and get_status(b"IntervalStyle") == b"postgres"
            and get_status(b"TimeZone") in (b"UTC", b"Etc/UTC", b"GMT")
        )


class _SharedCursor(psycopg.Cursor[Any]):
    """Runs each autocommit statement in an explicit transaction, which has the required settings."""

    def execute(self, query: Any, params: Any = None, **kwargs: Any) -> Self:
        # A query without parameters may contain several statements, which a pipeline rejects.
        with self._ensure_transaction(query, allows_pipeline=params is not None):
            return super().execute(query, params, **kwargs)

    def executemany(self, query: Any, *args: Any, **kwargs: Any) -> None:
        with self._ensure_transaction(query):
            super().executemany(query, *args, **kwargs)

    def stream(self, query: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with self._ensure_transaction(query):
            yield from super().stream(query, *args, **kwargs)

    @contextmanager
    def _ensure_transaction(self, query: object, allows_pipeline: bool = False) -> Iterator[None]:
        conn = cast(Connection, self.connection)
        if not conn._needs_local_settings():
            yield
            return
        if isinstance(query, str) and query.startswith("BEGIN"):
            raise psycopg.ProgrammingError("execute() would commit a literal BEGIN at once; call begin()")
        try:
            with conn.pipeline() if allows_pipeline and conn._has_required_formats() else nullcontext():
                conn.begin()
                yield
                conn._execute_all("COMMIT")
        finally:
            if conn.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                conn.rollback()


class TransactionPoolingError(psycopg.OperationalError):
    """The URL leads to a pooler that does not reserve a server session for a client."""


def open_connection(url: str | DatabaseUrl, *, prepare: bool = False) -> Connection:
    """`prepare` enables prepared statements, unless the connection is shared."""
    url = parse_database_url(url) if isinstance(url, str) else url
    with ExitStack() as cleanup:
        conn = _connect_socket(url)
        cleanup.callback(conn.close)
        # The binary format is independent of DateStyle.
        [(backend_pid, conn.server_opened_at)] = conn.execute("SELECT pg_backend_pid(), now()", binary=True)
        # A pooler gives its clients a generated process id, with which it routes cancel requests.
        if url.declares_pooler or backend_pid != conn.info.backend_pid:
            conn.cursor_factory = _SharedCursor
        else:
            conn._configure_session()
            conn.prepare_threshold = 2 if prepare else None
        cleanup.pop_all()
    return conn


def open_session(url: DatabaseUrl) -> Connection:
    """A connection with a server session of its own, as LISTEN requires: direct, or pooled in session mode."""
    with ExitStack() as cleanup:
        conn = open_connection(url)
        cleanup.callback(conn.close)
        if conn.is_shared:
            conn.cursor_factory = psycopg.Cursor
            with _connect_socket(url) as other:
                if not _has_separate_session(conn, other):
                    raise TransactionPoolingError("the pooler is in transaction mode")
            conn._configure_session()
        cleanup.pop_all()
    return conn


def _connect_socket(url: DatabaseUrl) -> Connection:
    parameters: dict[str, Any] = _DEFAULT_PARAMETERS | url.parameters | {"client_encoding": "utf8"}
    conn = Connection.connect(**parameters, autocommit=True, prepare_threshold=None)
    conn.opened_at = time.monotonic()
    set_json_dumps(msgspec.json.encode, conn)
    set_json_loads(msgspec.json.decode, conn)
    return conn


def _has_separate_session(first: Connection, second: Connection) -> bool:
    """In transaction mode a LIFO pool gives both clients one backend, and a round-robin pool rotates them."""
    backend_pids: dict[Connection, set[int]] = {first: set(), second: set()}
    for conn in (first, first, second) * _POOL_MODE_SAMPLES:
        [(backend_pid,)] = conn.execute("SELECT pg_backend_pid()")
        backend_pids[conn].add(backend_pid)
        if len(backend_pids[conn]) > 1 or backend_pids[first] == backend_pids[second]:
            return False
    return True
