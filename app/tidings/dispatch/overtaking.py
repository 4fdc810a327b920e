"""Finds the CRITICAL events in a backlog, so that a dispatcher claims them first. overtaking.sql has the rules."""

from tidings.catalog.model import Catalog
from tidings.db.database import Database
from tidings.events.claims import MAX_CLAIM_ROWS, ClaimQuery, build_overtaking_query

OVERTAKING_PRIORITY = "CRITICAL"

_FIND_EVENTS = """
    SELECT ids, scanned_ids::text
    FROM tidings.find_overtaking_events(%s::text[], %s, %s, %s::bigint[], %s::int8multirange)
"""


class BacklogScanner:
    """Reads each row of a backlog once. Publishing stores no priority, so that it costs the host nothing."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._catalog: Catalog | None = None
        self._ids: list[int] = []
        self._scanned_ids = "{}"
        self._min_id = 0

    def record_batch(self, catalog: Catalog, last_id: int) -> None:
        """Call it after each batch that was dispatched in order."""
        self._catalog, self._min_id = catalog, last_id + 1

    def find_overtaking_events(self) -> ClaimQuery | None:
        types = self._catalog.types.values() if self._catalog else ()
        if not (names := [each.name for each in types if each.priority == OVERTAKING_PRIORITY]):
            return None
        with self._db.connect() as conn:
            params = [names, self._min_id, MAX_CLAIM_ROWS, self._ids, self._scanned_ids]
            [(self._ids, self._scanned_ids)] = conn.execute(_FIND_EVENTS, params)
        return build_overtaking_query(self._ids) if self._ids else None
