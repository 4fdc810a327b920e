"""Scheduled sources: queries whose rows are events."""

from contextlib import closing
from datetime import datetime
from itertools import batched

from tidings.catalog.model import ScheduledSource
from tidings.db.database import Database
from tidings.dispatch.row_buffer import RowBuffer
from tidings.recipients.host_queries import build_due_parameters, run_host_query

_EVENTS_PER_COMMIT = 1000
# Missing columns are null. A row without an event_id gets an invalid one, because a generated id would
# deliver it again on every run.
_ROWS_TO_EVENTS = """
    SELECT CAST(jsonb_strip_nulls(
        (fields - 'to_kind' - 'to_id' - 'ref_type' - 'ref_id') || jsonb_build_object(
            'event_id', coalesce(to_jsonb(nullif(fields ->> 'event_id', '')), 'false'),
            'to', jsonb_build_object('kind', fields -> 'to_kind', 'id', fields -> 'to_id'),
            'ref', CASE WHEN fields ->> 'ref_id' IS NOT NULL
                        THEN jsonb_build_object('type', fields -> 'ref_type', 'id', fields -> 'ref_id') END)
    ) AS text)
    FROM (SELECT to_jsonb(source_row) AS fields FROM ({}) AS source_row OFFSET 0) AS source
"""


def run_scheduled_source(db: Database, source: ScheduledSource, due_at: datetime) -> int:
    """Publish each row and return the row count. Event ids make a repeated run idempotent."""
    with closing(RowBuffer[tuple[str]]()) as buffer:
        parameters = build_due_parameters(due_at)
        rows = buffer.write_rows(run_host_query(db, source.query, parameters, _ROWS_TO_EVENTS))
        for batch in batched(buffer.read_rows(rows), _EVENTS_PER_COMMIT, strict=False):
            events = [event for (event,) in batch]
            with db.connect() as conn:
                conn.execute("SELECT count(tidings.publish(event)) FROM unnest(%s::text[]) event", [events])
    return rows.row_count
