"""Deletes the notifications whose last activity is older than their category's retention."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, FromClause, and_, func, or_, select

from tidings.catalog.model import Catalog
from tidings.db.database import Connection, Database
from tidings.db.statements import match_any
from tidings.db.tables import notifications
from tidings.inbox.commands import delete_notifications, lock_inboxes

ROWS_PER_STATEMENT = 500
STATEMENTS_PER_CATEGORY = 20


@dataclass(frozen=True, slots=True)
class CleanupResult:
    deleted_counts: dict[str, int]  # by category
    has_more: bool


def delete_old_notifications(db: Database, catalog: Catalog) -> CleanupResult:
    """Delete a bounded number of batches. Each batch commits separately, so an interrupted job can run again."""
    counts, has_more = {}, False
    with db.connect() as conn:
        for name, category in catalog.categories.items():
            if category.retention:
                counts[name], has_remaining_rows = _clean_category(conn, name, category.retention)
                has_more |= has_remaining_rows
    return CleanupResult(counts, has_more)


def _clean_category(conn: Connection, category: str, retention: timedelta) -> tuple[int, bool]:
    columns = notifications.c
    is_old = _is_old(notifications, category, retention)
    oldest = (
        select(*columns["recipient_kind", "recipient_id", "id"]).where(is_old).order_by(columns.activity_at)
    )
    deleted_count = 0
    for _ in range(STATEMENTS_PER_CATEGORY):
        if not (rows := conn.execute_core(oldest.limit(ROWS_PER_STATEMENT)).fetchall()):
            return deleted_count, False
        with conn.transaction():
            lock_inboxes(conn, ((row.recipient_kind, row.recipient_id) for row in rows))
            # An aggregate may have been bumped since it was listed. OFFSET 0 keeps the lookup on the primary key.
            listed = (
                select(notifications)
                .where(match_any(columns.id, [row.id for row in rows]))
                .offset(0)
                .subquery()
            )
            old_rows = conn.execute_core(select(listed.c.id).where(_is_old(listed, category, retention)))
            deleted_count += delete_notifications(conn, [row.id for row in old_rows])
    return deleted_count, conn.execute_core(oldest.limit(1)).rowcount > 0


def _is_old(rows: FromClause, category: str, retention: timedelta) -> ColumnElement[bool]:
    expired_at = rows.c.expired_at
    return and_(
        rows.c.category == category,
        rows.c.activity_at < func.now() - retention,
        rows.c.snoozed_until.is_(None),
        or_(expired_at.is_(None), expired_at <= func.now(), expired_at == func.tidings.get_max_expiry()),
    )
