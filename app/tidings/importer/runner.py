"""Runs an import. Each batch is one transaction and is idempotent, so an interrupted import can be rerun."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import partial

from psycopg.types.json import Jsonb

from tidings.catalog.model import Catalog
from tidings.db.database import Connection, Database
from tidings.domain import DeliveryOutcome
from tidings.errors import InvalidError
from tidings.importer.lines import NumberedLine, decode_line
from tidings.importer.rows import Row, build_row, read_fields
from tidings.inbox.commands import render_stored_text

# A batch holds its inbox locks until it commits, which delays live events for those inboxes.
MAX_BATCH_LINES = 2000
MAX_BATCH_CHARACTERS = 4 * 1024 * 1024

_TYPE_CONFLICT = "id: already exists for this recipient with another type or tenant"
_ID_COLLISION = "id: already exists for this recipient with another created_at; give each table an id prefix"
_RECONCILED_COLUMNS = (
    *("line", "event_id", "recipient_kind", "recipient_id", "aggregation_key"),
    *("created_at", "activity_at", "read_at"),
)


@dataclass(slots=True)
class BatchResult:
    imported: int = 0
    merged: int = 0  # imported into an aggregate
    expired: int = 0  # imported, but past expires_at
    with_literal_text: int = 0  # imported with the line's title and body instead of a template
    duplicates: int = 0
    marked_read: int = 0  # duplicates that were read in the source system since the previous import
    errors_by_line: dict[int, str] = field(default_factory=dict)


def import_lines(
    db: Database,
    catalog: Catalog,
    lines: Iterable[NumberedLine],
    *,
    check_only: bool = False,
    default_zone: tzinfo | None = None,
) -> Iterator[BatchResult]:
    """Yield a result per batch. The next batch is parsed while a second thread stores the previous one."""
    process_batch = _count_rows if check_only else partial(_store_batch, db, catalog)
    with ThreadPoolExecutor(1) as executor:
        pending: Future[BatchResult] | None = None
        for rows, result in _read_batches(catalog, lines, default_zone):
            if pending:
                yield pending.result()
            pending = executor.submit(process_batch, rows, result)
        if pending:
            yield pending.result()


def _read_batches(
    catalog: Catalog, lines: Iterable[NumberedLine], default_zone: tzinfo | None
) -> Iterator[tuple[dict[int, Row], BatchResult]]:
    rows: dict[int, Row] = {}
    result, size, now = BatchResult(), 0, datetime.now(UTC)
    for line_number, line in lines:
        try:
            rows[line_number] = build_row(read_fields(decode_line(line), default_zone), catalog, now)
            rows[line_number]["line"] = line_number
        except InvalidError as error:
            result.errors_by_line[line_number] = str(error)
        size += len(str(line))
        if len(rows) + len(result.errors_by_line) >= MAX_BATCH_LINES or size >= MAX_BATCH_CHARACTERS:
            yield rows, result
            rows, result, size, now = {}, BatchResult(), 0, datetime.now(UTC)
    if size:
        yield rows, result


def _store_batch(db: Database, catalog: Catalog, rows: dict[int, Row], result: BatchResult) -> BatchResult:
    aggregate_ids, duplicates = set(), []
    with db.transaction() as conn:
        conn.execute("SET LOCAL tidings.silent = on")
        # Returns only the lines that did not become a new notification.
        query = "SELECT line, outcome, notification_id FROM tidings.import_rows(%s)"
        outcomes = conn.execute(query, [Jsonb([*rows.values()])], prepare=False)
        for line_number, outcome, notification_id in outcomes:
            if outcome == DeliveryOutcome.MERGED:
                result.merged += 1
                aggregate_ids.add(notification_id)
            elif outcome == DeliveryOutcome.CONFLICT:
                del rows[line_number]
                result.errors_by_line[line_number] = _TYPE_CONFLICT
            else:
                duplicates.append(rows.pop(line_number))
        if aggregate_ids:
            render_stored_text(conn, catalog, [*aggregate_ids])
        if duplicates:
            _update_duplicates(conn, duplicates, result)
    return _count_rows(rows, result)


def _update_duplicates(conn: Connection, rows: list[Row], result: BatchResult) -> None:
    """Copy read state and detect id collisions. The transaction must hold the inbox locks of `rows`."""
    columns = [{name: row.get(name) for name in _RECONCILED_COLUMNS} for row in rows]
    query = "SELECT collision_lines, read_count FROM tidings.reconcile_imported_rows(%s)"
    [(collision_lines, result.marked_read)] = conn.execute(query, [Jsonb(columns)], prepare=False)
    result.duplicates = len(rows) - len(collision_lines)
    result.errors_by_line |= dict.fromkeys(collision_lines, _ID_COLLISION)


def _count_rows(rows: dict[int, Row], result: BatchResult) -> BatchResult:
    now = datetime.now(UTC)
    result.imported = len(rows)
    result.expired = sum("expires_at" in row and row["expires_at"] <= now for row in rows.values())
    result.with_literal_text = sum("args" not in row for row in rows.values())
    return result
