"""Counts how often a dispatcher process died while it held an event or a chunk.

A killed process runs no handler, so the evidence is what Postgres keeps of its transaction: the system column
`xmax` stays nonzero in a row that an aborted transaction locked or deleted.

1. A row with `xmax = 0` was never claimed, and is processed without any extra statement.
2. For any other, a row in tidings.crash_counts is committed first, and the claim is taken again.
3. The attempt deletes that row in its own transaction, and commits the deletion even if it raises an error.
4. So a row of tidings.crash_counts with a nonzero `xmax` means that the attempt lost its process or connection.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tidings.db.database import Database, is_outage
from tidings.events.claims import Claim, ClaimQuery, open_claim

# A batch is split after each crash, so only a row that is processed alone can exceed ISOLATION_CRASH_COUNT.
SUSPECT_BATCH_SIZE = 32
ISOLATION_CRASH_COUNT = 2
MAX_CRASH_COUNT = 7
# The first crash of a row precedes its entry in tidings.crash_counts.
CRASH_REASON = f"the dispatch worker was killed {MAX_CRASH_COUNT + 1} times while processing this event"
MAX_INTERRUPTED_IDS = 10_000

_CLAIMED_ROWS = "tidings.crash_counts WHERE is_chunk = %s AND id = ANY (%s::bigint[])"
_SELECT = f"SELECT id, crash_count, xmax::text <> '0' FROM {_CLAIMED_ROWS}"
_DELETE = f"DELETE FROM {_CLAIMED_ROWS}"
_INSERT = "INSERT INTO tidings.crash_counts SELECT %s, * FROM unnest(%s::bigint[], %s::integer[])"
# Left by events that were cancelled between two attempts.
_DELETE_STALE = """
    DELETE FROM tidings.crash_counts WHERE (is_chunk, id) IN (
        SELECT is_chunk, id FROM tidings.crash_counts WHERE created_at < now() - interval '1 day'
        FOR UPDATE SKIP LOCKED)
"""


class IsolationRequiredError(Exception):
    """The next row must be processed while the process runs no other batch."""


class CrashTracker:
    def __init__(self, db: Database) -> None:
        self._db = db
        # Rows whose attempt this process survived, although it could not commit.
        self._interrupted: deque[tuple[bool, int]] = deque(maxlen=MAX_INTERRUPTED_IDS)

    @contextmanager
    def open_claim(self, query: ClaimQuery, *, is_isolated: bool) -> Iterator[Claim | None]:
        """Like claims.open_claim, but after crashes the claim is shorter, or has `exceeds_crash_limit` set."""
        attempted_ids: list[int] = []
        try:
            while True:
                with open_claim(self._db, query) as claim:
                    if claim is None or not any(row.was_claimed for row in claim.rows):
                        yield claim
                        return
                    if (crash_counts := self._update_crash_counts(claim)) is None:
                        continue
                    if crash_counts[0] >= ISOLATION_CRASH_COUNT and not is_isolated:
                        raise IsolationRequiredError
                    size = _get_batch_size(crash_counts)
                    attempt = replace(
                        claim,
                        rows=claim.rows[:size],
                        exceeds_crash_limit=crash_counts[0] >= MAX_CRASH_COUNT,
                        was_split=size < len(claim.rows),
                    )
                    attempted_ids = [row.id for row in attempt.rows]
                    claim.conn.execute(_DELETE, [query.is_chunk, attempted_ids], prepare=False)
                    try:
                        with claim.conn.transaction():
                            yield attempt
                    except Exception as error:
                        if not is_outage(error):
                            claim.conn.commit()
                        raise
                    return
        except Exception as error:
            if is_outage(error):
                self._interrupted.extend((query.is_chunk, row_id) for row_id in attempted_ids)
            raise

    def _update_crash_counts(self, claim: Claim) -> list[int] | None:
        """Return each row's count, or None if counts were written and must be committed before the attempt."""
        conn, is_chunk, ids = claim.conn, claim.query.is_chunk, [row.id for row in claim.rows]
        stored = conn.execute(_SELECT, [is_chunk, ids], prepare=False).fetchall()
        counts = {row_id: count for row_id, count, _ in stored}
        aborted_ids = [row_id for row_id, _, was_aborted in stored if was_aborted]
        if not aborted_ids and all(row.id in counts for row in claim.rows if row.was_claimed):
            return [counts.get(row_id, 0) for row_id in ids]
        interrupted = set(self._interrupted.copy())
        for row_id in aborted_ids:
            counts[row_id] = 0 if (is_chunk, row_id) in interrupted else counts[row_id] + 1
        # Not an upsert: that would leave a nonzero xmax in the new row version.
        conn.execute(_DELETE, [is_chunk, ids], prepare=False)
        conn.execute(_INSERT, [is_chunk, ids, [counts.get(row_id, 0) for row_id in ids]], prepare=False)
        conn.execute(_DELETE_STALE, prepare=False)
        return None


def _get_batch_size(crash_counts: list[int]) -> int:
    """Return the length of the longest prefix that the count of each of its rows allows."""
    size = len(crash_counts)
    for index, count in enumerate(crash_counts):
        if count and index < size:
            size = min(size, max(index, 1 if count >= ISOLATION_CRASH_COUNT else SUSPECT_BATCH_SIZE))
    return size
