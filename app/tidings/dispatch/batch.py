"""Dispatches a batch of claimed events, in the transaction of their claim."""

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from tidings.catalog.model import Catalog
from tidings.dispatch.delivery import Delivery, DeliveryRequest, build_message, store_announcement
from tidings.dispatch.fanout import write_chunks
from tidings.dispatch.outcomes import (
    describe_error,
    is_event_error,
    log_outcome,
    requeue_record,
    trace_outcome,
)
from tidings.dispatch.query_limits import INLINE, DeferredError, QueryLimits
from tidings.dispatch.recipient_resolver import RecipientResolver
from tidings.domain import EventState, Resolution
from tidings.errors import HostQueryError, InvalidError
from tidings.events import rescheduling
from tidings.events.claims import AwaitedRows, Claim, OutboxOrder
from tidings.events.crashes import CRASH_REASON
from tidings.events.record import EventRecord
from tidings.events.repository import (
    mark_duplicate_records,
    move_from_outbox,
    notify_due_work,
    pop_withdrawal_requests,
    save_records,
)
from tidings.events.validation import Address

# These bound one transaction's locks and duration. The remaining rows stay first in their queue.
MAX_RECIPIENTS = 5000
MAX_RESOLUTION_SECONDS = 0.5

type Requests = list[DeliveryRequest]

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Batch:
    """Each public method processes a prefix of the rows, at least one, and returns its length."""

    catalog: Catalog
    claim: Claim
    retry_delays: Sequence[int]
    limits: QueryLimits
    order: OutboxOrder
    trace_started_at_ns: int | None = None  # None unless tracing is on

    def dispatch_rows(self, rows: Sequence[Any]) -> int:
        conn = self.claim.conn
        with closing(RecipientResolver(conn, self.catalog, self.limits)) as resolver:
            records, requests = self._resolve_prefix(list(map(EventRecord.from_row, rows)), resolver)
            requests = self._check_availability(requests, resolver)
        if self.limits.tier is not INLINE:
            requests = self._requeue_withdrawn(requests)
        # Saved optimistically before delivery, so that the write overlaps the wait for the inbox locks.
        for request in requests:
            if not request.is_chunked:
                request.record.mark_done(has_recipient=True)
                if request.event.excluded:
                    request.record.remove_exclusions()
            elif request.announced_kinds:
                request.record.resolution = Resolution.DELIVERED
        with conn.pipeline():
            scheduled_event_ids = self._save_records(records)
            delivery = Delivery(conn, requests)
        delivery.apply_outcomes(self.catalog)
        rescheduling.replace_scheduled_events(conn, self.catalog, records, scheduled_event_ids)
        self._store_announcements(requests)
        self._update_resolutions(requests)
        self._report_outcomes(records)
        return len(records)

    def dispatch_with_bisection(self, rows: Sequence[Any]) -> int:
        """After `dispatch_rows` has raised an error: halve `rows` until the event that causes it is alone."""
        try:
            with self.claim.conn.transaction():
                return self.dispatch_rows(rows)
        except Exception as error:
            if not is_event_error(error):
                raise
            if middle := len(rows) // 2:
                processed_count = self.dispatch_with_bisection(rows[:middle])
                if processed_count < middle:
                    return processed_count
                return middle + self.dispatch_with_bisection(rows[middle:])
            record = EventRecord.from_row(rows[0])
            log.exception("dispatch attempt failed", extra={"event_id": record.event_id})
            with suppress(Exception):  # validation may be what raised `error`
                record.validate_body(self.catalog)
            record.schedule_retry(describe_error(error), self.claim.now, self.retry_delays)
            self._save_records([record])
            self._report_outcomes([record])
            return 1

    def fail_first_row(self) -> int:
        """For a claim that exceeds the crash limit. It skips validation, which may be what kills the process."""
        record = EventRecord.from_row(self.claim.rows[0])
        record.mark_failed(CRASH_REASON)
        self._save_records([record])
        self._report_outcomes([record])
        return 1

    def _save_records(self, records: list[EventRecord]) -> Iterable[str]:
        """Return the event_ids with which these records may replace a scheduled event."""
        if self.claim.query.is_outbox:
            first_id, is_overtaking = records[0].id, self.claim.query.is_overtaking
            awaited_rows = AwaitedRows(first_id) if is_overtaking else self.order.get_awaited_rows(first_id)
            return move_from_outbox(self.claim.conn, records, awaited_rows)
        save_records(self.claim.conn, records)
        return ()

    def _resolve_prefix(
        self, claimed: list[EventRecord], resolver: RecipientResolver
    ) -> tuple[list[EventRecord], Requests]:
        """Return the records that fit in the batch, and a request for each that is to be delivered now."""
        conn, is_outbox = self.claim.conn, self.claim.query.is_outbox
        records: list[EventRecord] = []
        requests: Requests = []
        recipient_count, deadline = 0, time.monotonic() + MAX_RESOLUTION_SECONDS
        later_groups = {} if is_outbox else rescheduling.find_later_groups(conn, self.catalog, claimed)
        announced_event_ids: set[str] = set()
        for record in claimed:
            if request := self._build_request(record):
                event = request.event
                # Announcements are stored after the batch's deliveries, but must precede one with their event_id.
                if record.event_id in announced_event_ids and len(request.announced_kinds) < len(event.to):
                    break
                # The inline tier continues after its budget is exhausted: it defers only the slow queries.
                is_overdue = time.monotonic() > deadline or (
                    self.limits.tier is not INLINE and resolver.group_budget.is_exhausted
                )
                if records and is_overdue and not resolver.is_cached(event):
                    break
                try:
                    for group in later_groups.get(record.id, ()) if event.deliver_at else ():
                        if group.tenant == event.tenant:
                            members = resolver.stream_members(Address(group.kind, group.id), event.tenant)
                            rescheduling.replace_for_members(conn, group, members)
                    if (recipients := resolver.list_recipients(event)) is None:
                        request.is_chunked = write_chunks(conn, record, resolver.stream_recipients(event))
                    elif (recipient_count := recipient_count + len(recipients)) > MAX_RECIPIENTS:
                        break
                    else:
                        request.recipients = recipients
                    requests.append(request)
                    if request.announced_kinds:
                        announced_event_ids.add(record.event_id)
                except (DeferredError, HostQueryError) as error:
                    requeue_record(record, error, self.claim, self.retry_delays)
            records.append(record)
        return records, requests

    def _build_request(self, record: EventRecord) -> DeliveryRequest | None:
        """Return None if `record` becomes rejected or scheduled."""
        if (event := record.validate_body(self.catalog)) is None:
            return None
        # An event that became due in the outbox is scheduled too, since a later row may replace it.
        now = self.claim.now
        if event.deliver_at and event.deliver_at > (record.created_at if self.claim.query.is_outbox else now):
            record.mark_scheduled(event.deliver_at)
            return None
        try:
            return DeliveryRequest(record, event, build_message(record, event, self.catalog, now))
        except InvalidError as error:
            record.mark_rejected(error)
            return None

    def _check_availability(self, requests: Requests, resolver: RecipientResolver) -> Requests:
        """Return the requests whose availability queries succeeded, and requeue the others."""
        for kind in self.catalog.recipients:
            recipients = (recipient for request in requests for recipient in request.recipients)
            try:
                if unavailable := resolver.find_unavailable(kind, recipients):
                    for request in requests:
                        request.mark_unavailable(unavailable)
            except (DeferredError, HostQueryError) as error:
                for request in requests:
                    if any(recipient[0] == kind for recipient in request.recipients):
                        requeue_record(request.record, error, self.claim, self.retry_delays)
                requests = _exclude_requeued(requests)
        return requests

    def _requeue_withdrawn(self, requests: Requests) -> Requests:
        """Return the requests that no withdrawal is waiting for. It cancels the others after this commit."""
        event_ids = [request.record.event_id for request in requests]
        withdrawn_ids = pop_withdrawal_requests(self.claim.conn, event_ids)
        for request in requests:
            if request.record.event_id in withdrawn_ids and not request.is_chunked:
                request.record.queue, request.record.run_at = self.claim.query.queue, self.claim.now
        return _exclude_requeued(requests)

    def _store_announcements(self, requests: Requests) -> None:
        announcements = [(kind, request) for request in requests for kind in request.announced_kinds]
        for kind, request in sorted(announcements, key=itemgetter(0)):  # the lock order of tidings.kinds
            store_announcement(self.claim.conn, kind, request)

    def _update_resolutions(self, requests: Requests) -> None:
        if records := [item.record for item in requests if not (item.is_chunked or item.has_recipient)]:
            for record in records:
                record.mark_done(has_recipient=False)
            save_records(self.claim.conn, records)
        if keys := [
            item.record.key for item in requests if item.has_recipient and not item.has_new_recipient
        ]:
            mark_duplicate_records(self.claim.conn, keys)

    def _report_outcomes(self, records: list[EventRecord]) -> None:
        for record in records:
            if record.resolution is not Resolution.DELIVERED:
                log_outcome(record)
        if self.trace_started_at_ns:
            bodies = {row.id: row.body for row in self.claim.rows}
            for record in records:
                trace_outcome(record, bodies[record.id] or "", self.trace_started_at_ns)
        if any(record.state is EventState.PENDING for record in records):
            notify_due_work(self.claim.conn)


def _exclude_requeued(requests: Requests) -> Requests:
    """After `requeue_record`, a record has a `run_at` or is failed."""
    return [item for item in requests if item.record.state is EventState.PENDING and not item.record.run_at]
