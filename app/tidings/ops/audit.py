"""The table audit_log, which records management actions."""

from datetime import timedelta
from typing import Any

from sqlalchemy import func, select

from tidings.db.database import Connection
from tidings.db.tables import audit_log
from tidings.ops.logs import current_request_id

OPS_PRINCIPAL = "ops"

# SQL text, so that it is prepared: every write of the producer API except publishing runs it.
_INSERT = "INSERT INTO tidings.audit_log (principal, action, subject, request_id) VALUES (%s, %s, %s, %s)"
_INSERT_MANY = """
    INSERT INTO tidings.audit_log (principal, action, subject, request_id)
    SELECT %s, %s, unnest(%s::text[]), %s RETURNING id
"""


def write_audit_record(conn: Connection, principal: str, action: str, subject: str) -> None:
    """`subject` must identify recipients and events by id only, because erasure does not delete audit records."""
    conn.execute(_INSERT, [principal, action, subject, current_request_id.get()])


def write_audit_records(conn: Connection, principal: str, action: str, subjects: list[str]) -> int | None:
    """Write one record per subject. Return the id of the first, if any."""
    row = conn.execute(_INSERT_MANY, [principal, action, subjects, current_request_id.get()]).fetchone()
    return row[0] if row else None


def list_audit_records(conn: Connection, before_id: int, limit: int) -> list[Any]:
    query = select(audit_log).where(audit_log.c.id < before_id).order_by(audit_log.c.id.desc()).limit(limit)
    return conn.execute_core(query).fetchall()


def prune_audit_records(conn: Connection, retention: timedelta, row_limit: int) -> int:
    return conn.delete_batch(audit_log, row_limit, audit_log.c.created_at < func.now() - retention)
