"""Detection of a later rollback of a connection's current transaction or savepoint."""

from collections.abc import Callable
from contextlib import closing
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from tidings_client.publishing import ConnectionKind, get_connection_kind

RollbackCheck = Callable[[], bool]

# A subtransaction's id is available only as the xmin of a row that it wrote. xmin has no epoch, so the
# epoch is taken from the top-level transaction.
_TRANSACTION_ID_STATEMENTS = (
    "CREATE TEMPORARY TABLE IF NOT EXISTS tidings_client_marks ()",
    """
    WITH mark AS (INSERT INTO tidings_client_marks DEFAULT VALUES RETURNING xmin::text::bigint AS xid)
    SELECT (pg_current_xact_id()::text::bigint >> 32 << 32) + xid FROM mark
    """,
)


def track_transaction(conn: Any) -> RollbackCheck:
    """`conn` is None for an HTTP request, which cannot be rolled back."""
    if conn is None:
        return lambda: False
    if (kind := get_connection_kind(conn)) is ConnectionKind.DJANGO:
        return _track_django(conn)
    if kind is ConnectionKind.SQLALCHEMY:
        return _SqlAlchemyTracker(conn.connection() if hasattr(conn, "flush") else conn)
    if hasattr(conn, "pgconn"):
        from psycopg import Cursor
        from psycopg.rows import tuple_row

        xid = _fetch_transaction_id(Cursor(conn, row_factory=tuple_row))
        return _create_status_check(conn, xid, "psycopg", conn.info.get_parameters())
    xid = _fetch_transaction_id(conn.cursor(cursor_factory=import_module("psycopg2.extensions").cursor))
    return _create_status_check(conn, xid, "psycopg2", conn.info.dsn_parameters)


async def track_async_psycopg(conn: Any) -> RollbackCheck:
    from psycopg import AsyncCursor
    from psycopg.rows import tuple_row

    async with AsyncCursor(conn, row_factory=tuple_row) as cursor:
        for statement in _TRANSACTION_ID_STATEMENTS:
            await cursor.execute(statement)
        [(xid,)] = await cursor.fetchall()
    return _create_status_check(conn, xid, "psycopg", conn.info.get_parameters())


def _fetch_transaction_id(cursor: Any) -> int:
    with cursor:
        for statement in _TRANSACTION_ID_STATEMENTS:
            cursor.execute(statement)
        return int(cursor.fetchone()[0])


def _create_status_check(conn: Any, xid: int, driver: str, parameters: dict[str, str]) -> RollbackCheck:
    """The check opens a new connection, because `conn` may be closed, busy or used by another thread."""
    parameters = {**parameters, "password": conn.info.password}
    status = "in progress"

    def is_rolled_back() -> bool:
        nonlocal status
        if status == "in progress":
            with closing(import_module(driver).connect(**parameters)) as probe, probe.cursor() as cursor:
                cursor.execute("SELECT pg_xact_status(%s::xid8)", [str(xid)])
                [(status,)] = cursor.fetchall()
        # Postgres may not have detected yet that the connection was closed without a commit.
        return status == "aborted" or (status == "in progress" and bool(conn.closed))

    return is_rolled_back


def _track_django(conn: Any) -> RollbackCheck:
    """Django discards the on_commit callbacks of a transaction or savepoint that it rolls back."""
    from django.db import connections

    conn = connections[conn.alias]  # resolves the thread-local proxy; the check may run in any thread
    conn.validate_no_broken_transaction()
    if not conn.in_atomic_block:
        return lambda: False
    commits = []

    def record_commit() -> None:
        commits.append(True)

    conn.on_commit(record_commit)
    return lambda: not commits and all(hook[1] is not record_commit for hook in conn.run_on_commit)


class _SqlAlchemyTracker:
    """Listens to SQLAlchemy's connection events, so it works with every driver."""

    def __init__(self, conn: Any) -> None:
        from sqlalchemy import event

        self._is_finished = getattr(conn.connection.dbapi_connection, "autocommit", False) is True
        self.is_rolled_back = False
        self._savepoint_depth = 0
        if not conn.in_transaction():
            conn.begin()  # executing tidings.publish() would also begin one
        for name in ("savepoint", "release_savepoint", "rollback_savepoint", "commit", "rollback"):
            event.listen(conn, name, getattr(self, f"_on_{name}"))
        event.listen(conn, "begin", _discard_pending_commit)
        if not event.contains(conn.engine, "handle_error", _handle_failed_commit):
            event.listen(conn.engine, "handle_error", _handle_failed_commit)

    def __call__(self) -> bool:
        return self.is_rolled_back

    def _on_savepoint(self, *_: object) -> None:
        self._savepoint_depth += 1

    def _on_release_savepoint(self, *_: object) -> None:
        self._savepoint_depth = max(self._savepoint_depth - 1, 0)

    def _on_rollback_savepoint(self, *_: object) -> None:
        if self._savepoint_depth:
            self._savepoint_depth -= 1
        else:
            self._on_rollback()

    def _on_commit(self, conn: Any) -> None:
        if not self._is_finished:
            _pending_commits.setdefault(conn, []).append(self)
        self._is_finished = True

    def _on_rollback(self, *_: object) -> None:
        if not self._is_finished:
            self._is_finished = self.is_rolled_back = True


# SQLAlchemy emits "commit" before it sends COMMIT, and reports a failure only to the engine's "handle_error".
# A connection's entry lasts until its next transaction begins.
_pending_commits: WeakKeyDictionary[Any, list[_SqlAlchemyTracker]] = WeakKeyDictionary()


def _discard_pending_commit(conn: Any) -> None:
    _pending_commits.pop(conn, None)


def _handle_failed_commit(context: Any) -> None:
    if context.connection is not None and context.statement is None:
        for tracker in _pending_commits.pop(context.connection, []):
            tracker.is_rolled_back = True
