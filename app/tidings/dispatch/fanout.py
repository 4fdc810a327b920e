"""Fan-out of an event above CHUNK_SIZE recipients: resolved once, then delivered in chunks by any worker."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import batched

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.dispatch.delivery import Delivery, DeliveryRequest, build_message
from tidings.dispatch.outcomes import is_event_error, log_outcome, requeue_record
from tidings.dispatch.query_limits import INLINE, DeferredError, QueryLimits
from tidings.dispatch.recipient_resolver import CHUNK_SIZE, RecipientResolver, ResolvedRecipient
from tidings.domain import EventState, Resolution
from tidings.errors import HostQueryError
from tidings.events.chunks import delete_unclaimed_chunks, insert_chunk, release_chunk
from tidings.events.claims import Claim
from tidings.events.crashes import CRASH_REASON
from tidings.events.record import EventRecord
from tidings.events.repository import is_cancelled, save_fanout_progress

log = logging.getLogger(__name__)


def write_chunks(conn: Connection, record: EventRecord, recipients: Iterator[ResolvedRecipient]) -> bool:
    """Store `recipients` atomically, and return whether there are any."""
    has_chunks = False
    with conn.transaction():
        for position, chunk in enumerate(batched(recipients, CHUNK_SIZE, strict=False)):
            first_entries = {entry[:2]: entry for entry in reversed(chunk)}
            insert_chunk(conn, record.key, position, list(first_entries.values())[::-1])
            has_chunks = True
    return has_chunks


def deliver_chunk(claim: Claim, catalog: Catalog, retry_delays: Sequence[int], limits: QueryLimits) -> None:
    conn, [chunk] = claim.conn, claim.rows
    record = EventRecord(chunk.record_id, chunk.event_id, chunk.body, chunk.attempts, chunk.created_at)
    is_duplicate = None
    if claim.exceeds_crash_limit:
        record.mark_failed(CRASH_REASON)
        # Each other chunk would probably kill as many processes. A replay writes them again.
        delete_unclaimed_chunks(conn, record.key)
    elif chunk.state != EventState.CANCELLED:
        try:
            with conn.transaction():
                is_duplicate = _deliver_to_members(claim, catalog, limits, record, chunk.members)
        except Exception as error:
            if not is_event_error(error):
                raise
            if not isinstance(error, DeferredError | HostQueryError):
                log.exception("chunk delivery failed", extra={"event_id": record.event_id})
            requeue_record(record, error, claim, retry_delays)
    release_chunk(conn, chunk.id, record)
    save_fanout_progress(conn, catalog, record, is_duplicate)
    log_outcome(record)


def _deliver_to_members(
    claim: Claim, catalog: Catalog, limits: QueryLimits, record: EventRecord, members: list[ResolvedRecipient]
) -> bool | None:
    """Return whether every member who has the event got it from an earlier record, or None if no member has it."""
    if (event := record.validate_body(catalog)) is None:
        return None
    request = DeliveryRequest(record, event, build_message(record, event, catalog, claim.now), members)
    with closing(RecipientResolver(claim.conn, catalog, limits)) as resolver:
        for kind in catalog.recipients:
            if unavailable := resolver.find_unavailable(kind, members):
                request.mark_unavailable(unavailable)
    # The event may have been withdrawn during a slow query.
    if limits.tier is INLINE or not is_cancelled(claim.conn, record.key):
        Delivery(claim.conn, [request]).apply_outcomes(catalog)
        record.resolution = Resolution.DELIVERED if request.has_recipient else None
    return not request.has_new_recipient if request.has_recipient else None
