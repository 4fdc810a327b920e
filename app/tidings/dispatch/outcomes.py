"""Classifies the errors of a dispatch attempt, requeues its record, and logs and traces its outcome."""

import logging
from collections.abc import Sequence

from tidings.db.database import is_outage
from tidings.dispatch.query_limits import DeferredError, ShutdownError
from tidings.domain import EventState, Resolution
from tidings.errors import HostQueryError
from tidings.events.claims import Claim, is_order_conflict
from tidings.events.crashes import IsolationRequiredError
from tidings.events.json_codec import decode_object
from tidings.events.record import EventRecord
from tidings.events.validation import parse_addresses
from tidings.tracing import parse_traceparent, record_spans

_MAX_LOGGED_ADDRESSES = 5

log = logging.getLogger(__name__)


def is_event_error(error: Exception) -> bool:
    """Whether the content of an event may have caused `error`, so that it uses a retry."""
    is_interruption = isinstance(error, ShutdownError | IsolationRequiredError)
    return not (is_interruption or is_outage(error) or is_order_conflict(error))


def describe_error(error: Exception) -> str:
    # The message of any other error might quote an argument.
    return str(error) if isinstance(error, HostQueryError) else f"internal error: {type(error).__name__}"


def requeue_record(record: EventRecord, error: Exception, claim: Claim, retry_delays: Sequence[int]) -> None:
    """Move `record` to the queue of a DeferredError, or else retry it in the queue of `claim`."""
    if isinstance(error, DeferredError):
        record.queue, record.run_at = error.queue, claim.now
    else:
        record.schedule_retry(describe_error(error), claim.now, retry_delays)
        if record.state == EventState.PENDING:
            record.queue = claim.query.queue


def log_outcome(record: EventRecord) -> None:
    if record.state == EventState.REJECTED:
        # The reason is not logged, because it can quote the producer's input.
        level, message, failure = logging.WARNING, "event rejected", "invalid"
    elif record.state == EventState.FAILED:
        level, message, failure = logging.ERROR, "event failed", record.reason or ""
    elif record.reason:
        level, message, failure = logging.WARNING, "event will be retried", record.reason
    elif record.resolution == Resolution.NO_RECIPIENT:
        level, message, failure = logging.INFO, "event has no recipient", Resolution.NO_RECIPIENT
    else:
        return
    target = ",".join(map(":".join, parse_addresses(record.body)[:_MAX_LOGGED_ADDRESSES]))
    fields = {"event_id": record.event_id, "type": record.type, "failure": failure, "target": target}
    log.log(level, message, extra=fields)


def trace_outcome(record: EventRecord, body: str, started_at_ns: int) -> None:
    """`body` is as it was claimed, because a rejection can discard that of `record`."""
    if '"traceparent"' in body and (
        traceparent := parse_traceparent((decode_object(body) or {}).get("traceparent"))
    ):
        attributes = {
            name: getattr(record, name) for name in ("event_id", "type", "tenant", "state", "resolution")
        }
        # The reason for a rejection can quote the producer's input.
        failure = str(record.state) if record.state == EventState.REJECTED else record.reason
        record_spans("dispatch", [traceparent], started_at_ns, attributes, failure)
