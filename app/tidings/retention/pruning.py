"""Deletes old rows: finished events, the change log and channel deliveries."""

from datetime import timedelta
from functools import partial

from tidings.catalog.model import Catalog
from tidings.channels.repository import prune_finished_deliveries, prune_orphaned_deliveries
from tidings.db.database import Database
from tidings.events import pruning
from tidings.events.cancelled_addresses import prune_cancelled_addresses
from tidings.inbox.commands import prune_changes
from tidings.inbox.delivery_state import prune_collapse_keys, prune_throttle_entries

BODY_RETENTION = timedelta(days=30)
KEY_RETENTION = timedelta(days=400)
CHANGE_RETENTION = timedelta(days=1)
ROWS_PER_STATEMENT = 5000
STATEMENTS_PER_STEP = 20


def prune_records(db: Database, catalog: Catalog) -> bool:
    """Delete a bounded number of batches, and return whether rows remain."""
    with db.connect() as conn:
        for category in catalog.categories.values():
            retention = min(category.retention or KEY_RETENTION, KEY_RETENTION)
            pruning.expire_announcements(conn, category.name, retention)
        steps = (
            partial(pruning.prune_bodies, conn, BODY_RETENTION),
            partial(prune_changes, conn, CHANGE_RETENTION),
            partial(prune_finished_deliveries, conn, BODY_RETENTION),
            partial(prune_orphaned_deliveries, conn, BODY_RETENTION),
            partial(pruning.prune_imported_deliveries, conn, KEY_RETENTION),
            partial(prune_collapse_keys, conn, KEY_RETENTION),
            partial(prune_throttle_entries, conn, BODY_RETENTION),
            partial(pruning.prune_outbox_receipts, conn, BODY_RETENTION),
            partial(prune_cancelled_addresses, conn, BODY_RETENTION),
            partial(pruning.prune_pending_reads, conn),
            partial(pruning.prune_recipient_updates, conn),
            partial(pruning.prune_scheduled_addresses, conn),
        )
        has_remaining_rows = [
            all(step(ROWS_PER_STATEMENT) == ROWS_PER_STATEMENT for _ in range(STATEMENTS_PER_STEP))
            for step in steps
        ]
        for _ in range(STATEMENTS_PER_STEP):
            with conn.transaction():
                if not pruning.prune_event_records(conn, KEY_RETENTION):
                    return any(has_remaining_rows)
    return True
