"""Runs the catalog's SQL with bound parameters, read-only and with a timeout: group members and availability."""

import re
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from uuid import UUID

import psycopg
import sqlalchemy
from sqlalchemy.dialects.postgresql import psycopg as psycopg_dialect

from tidings.catalog.model import Catalog, HostQuery
from tidings.db.connection import RESTORE_HOST_SETTINGS
from tidings.db.database import Connection, Database
from tidings.domain import ACCOUNT, MAX_ID_LENGTH, TOPIC, UUID_PATTERN, Recipient
from tidings.errors import HostQueryError

_BIGINT = re.compile(r"0|-?[1-9][0-9]{0,18}")
_SQL_TYPES: dict[str, sqlalchemy.types.TypeEngine[Any]] = {
    "text": sqlalchemy.String(),
    "bigint": sqlalchemy.BigInteger(),
    "uuid": sqlalchemy.Uuid(),
    "date": sqlalchemy.Date(),
    "timestamptz": sqlalchemy.DateTime(timezone=True),
}
_SQL_TYPES |= {f"{name}[]": sqlalchemy.ARRAY(sql_type) for name, sql_type in _SQL_TYPES.items()}
_TOPIC_QUERY = HostQuery(
    TOPIC,
    """
    SELECT member_kind, member_id FROM tidings.group_members JOIN tidings.groups ON (kind, id) = (group_kind, group_id)
    WHERE kind = 'topic' AND id = :id AND enabled
    """,
    timeout=timedelta(seconds=60),
)
_ALL_ROWS_WRAPPER = "SELECT * FROM ({}) AS host_row"
FIRST_ROW_WRAPPER = "SELECT * FROM ({}) AS host_row LIMIT 1"
_TOPIC_WRAPPER = "SELECT * FROM ({} LIMIT :row_limit) AS host_row (kind, id) ORDER BY id, kind"
_GROUP_WRAPPER = f"""
    SELECT :member_kind, CAST(id AS text)
    FROM (SELECT DISTINCT id FROM ({{}}) AS host_row (id)
          WHERE length(CAST(id AS text)) BETWEEN 1 AND {MAX_ID_LENGTH} LIMIT :row_limit) AS members
    ORDER BY members.id
"""

# Each parameter's SQL type and value, by name.
type Parameters = Mapping[str, tuple[str, object]]


class HostQueryTimeoutError(HostQueryError):
    """The query exceeded its statement_timeout, or was cancelled."""


def parse_host_id(text: str, id_type: str) -> str | int | UUID | None:
    """Convert `text` to `id_type`, or return None if it is not a valid value of that type."""
    if id_type == "bigint":
        return int(text) if _BIGINT.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
    if id_type == "uuid":
        return UUID(text) if UUID_PATTERN.fullmatch(text) else None
    return text


def get_account_id_type(catalog: Catalog) -> str:
    """The type of `:account_id` in an access check."""
    return catalog.recipients[ACCOUNT].id_type if ACCOUNT in catalog.recipients else "text"


def build_due_parameters(due_at: datetime) -> Parameters:
    """Return the parameters of a scheduled source's query."""
    return {"due_at": ("timestamptz", due_at), "due_date": ("date", due_at.date())}


def run_host_query(
    db: Database | Connection,
    query: HostQuery,
    parameters: Parameters,
    wrapper_sql: str = _ALL_ROWS_WRAPPER,
    timeout: timedelta | None = None,
) -> Generator[tuple[Any, ...]]:
    """Stream the rows of `wrapper_sql`, with the query in place of its {}.

    `db` is the pool, or a connection in a transaction, which is unusable until the last row is read.
    """
    types = tuple((name, type_name) for name, (type_name, _) in parameters.items())
    statement = _compile_query(query.sql, wrapper_sql, types)
    values = {name: value for name, (_, value) in parameters.items()}
    timeout_ms = max(min(timeout or query.timeout, query.timeout) // timedelta(milliseconds=1), 1)
    settings_sql = (
        f"SET TRANSACTION READ ONLY; {RESTORE_HOST_SETTINGS}; SET LOCAL statement_timeout = {timeout_ms}"
    )
    with _open_query_scope(db, settings_sql) as conn:
        try:
            with closing(conn.cursor().stream(statement, values, size=1000)) as rows:  # type: ignore[type-var]
                yield from rows
        except psycopg.errors.QueryCanceled as error:
            message = f"catalog query {query.name} exceeded timeout={timeout_ms} ms"
            raise HostQueryTimeoutError(message) from error
        except psycopg.Error as error:
            # Only a failure of this connection is an outage. Otherwise a query that exhausts temporary space,
            # or reads an unavailable foreign server, would be retried forever and block all later events.
            if conn.broken or (error.sqlstate or "").startswith("57P"):
                raise
            raise HostQueryError(f"catalog query {query.name} failed: {type(error).__name__}") from error


@contextmanager
def _open_query_scope(db: Database | Connection, settings_sql: str) -> Iterator[Connection]:
    """A transaction or savepoint that starts with `settings_sql`. Its settings and locks end with it."""
    if isinstance(db, Database):
        with db.connect() as conn:
            conn.begin(settings_sql)
            try:
                yield conn
            finally:
                if not conn.broken:
                    # Nothing can have been written, and a ROLLBACK makes psycopg drop its prepared statements.
                    conn.commit()
    else:
        db.execute(f"SAVEPOINT host_query; {settings_sql}", prepare=False)
        try:
            yield db
        finally:
            if not db.broken:
                # Sent through libpq, so that psycopg keeps its prepared statements.
                db.pgconn.exec_(b"ROLLBACK TO host_query; RELEASE host_query")


@lru_cache(256)
def _compile_query(sql: str, wrapper_sql: str, types: tuple[tuple[str, str], ...]) -> str:
    # The line break ends any comment on the query's last line.
    text = sqlalchemy.text(wrapper_sql.replace("{}", sql.strip().rstrip(";") + "\n"))
    for name, type_name in types:
        if name in text.compile().params:
            text = text.bindparams(sqlalchemy.bindparam(name, type_=_SQL_TYPES[type_name]))
    return str(text.compile(dialect=psycopg_dialect.dialect()))  # type: ignore[no-untyped-call]


def get_members_query(catalog: Catalog, kind: str) -> HostQuery:
    return _TOPIC_QUERY if kind == TOPIC else catalog.groups[kind].query


def stream_group_members(
    conn: Connection,
    catalog: Catalog,
    kind: str,
    group_id: str,
    tenant: str | None,
    row_limit: int | None,
    timeout: timedelta,
) -> Iterator[tuple[str, str]]:
    """Stream the kind and id of a group's members, available or not, once each and in id order."""
    query = get_members_query(catalog, kind)
    wrapper_sql = _TOPIC_WRAPPER if kind == TOPIC else _GROUP_WRAPPER
    if (host_id := parse_host_id(group_id, query.id_type)) is not None:
        parameters = {
            "id": (query.id_type, host_id),
            "tenant": ("text", tenant),
            "row_limit": ("bigint", row_limit),
            "member_kind": ("text", None if kind == TOPIC else catalog.groups[kind].member_kind),
        }
        yield from run_host_query(conn, query, parameters, wrapper_sql, timeout)


def query_available_recipients(
    db: Database | Connection,
    catalog: Catalog,
    kind: str,
    ids: Iterable[str],
    timeout: timedelta | None = None,
    wrapper_sql: str = _ALL_ROWS_WRAPPER,
) -> dict[str, tuple[Any, ...]]:
    """Map those of `ids` that the kind's `available` query returns to their rows."""
    query = catalog.recipients[kind]
    host_ids = {text: host_id for text in ids if (host_id := parse_host_id(text, query.id_type)) is not None}
    if not host_ids:
        return {}
    parameters = {"ids": (f"{query.id_type}[]", list(host_ids.values()))}
    rows = {str(row[0]): row for row in run_host_query(db, query, parameters, wrapper_sql, timeout)}
    return {text: rows[str(host_id)] for text, host_id in host_ids.items() if str(host_id) in rows}


def find_unavailable_recipients(
    db: Database, catalog: Catalog, recipients: Collection[Recipient]
) -> set[Recipient]:
    """Run one `available` query for each kind that has one. SQL functions check the other kinds in the directory."""
    unavailable: set[Recipient] = set()
    for kind in catalog.recipients:
        ids = {recipient.id for recipient in recipients if recipient.kind == kind}
        ids.difference_update(query_available_recipients(db, catalog, kind, ids))
        unavailable.update(Recipient(kind, recipient_id) for recipient_id in ids)
    return unavailable
