"""Builds the explanation for an event, a recipient, or both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import select

from tidings.catalog.model import Catalog
from tidings.db.database import Connection, Database
from tidings.db.tables import inbox_tenants, inboxes
from tidings.domain import ALL_TENANTS, EVERYONE, KINDS, EventState, Recipient, Resolution
from tidings.errors import HostQueryError, InvalidError, NotFoundError
from tidings.events.trace import trace_event
from tidings.events.validation import Address
from tidings.inbox.muted_references import list_muted_references
from tidings.ops.explain import queries
from tidings.ops.explain.channels import (
    describe_channel_preferences,
    describe_channel_settings,
    describe_channels,
)
from tidings.ops.explain.queries import (
    MAX_REPORTS,
    MAX_SEARCHED_EVENTS,
    DeliveryReport,
    Publication,
    format_timestamp,
)
from tidings.ops.search import resolve_recipient
from tidings.recipients.host_queries import find_unavailable_recipients
from tidings.validation import validate_id

_MAX_LISTED_ADDRESSES = 10
_MAX_LISTED_PUBLICATIONS = 10
UNKNOWN_EVENT_CAUSES = (
    "It was never published, its transaction rolled back or is still open, "
    "the API rejected it with 422, or it finished over 400 days ago."
)
_AVAILABILITY_DESCRIPTIONS = {
    "enabled": "The recipient is available: it is enabled in the directory.",
    "unlisted": "The recipient is available: its kind requires no directory entry.",
    "missing": "The recipient is skipped: it is not in the directory. Add it with PUT /api/v1/recipients.",
    "disabled": "The recipient is skipped: it is disabled in the directory.",
    "deleted": "The recipient is skipped: it is deleted in the directory.",
    # The stored catalog has changed since `catalog` was loaded.
    "host_query": "A catalog query determines whether the recipient is available.",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    subject: str
    summary: list[str]
    reports: list[DeliveryReport]
    has_more: bool  # whether the next page has reports
    state: EventState | None = None  # of an event
    preferences: Sequence[str] = ()  # of a recipient


def format_address(address: tuple[str, str]) -> str:
    return ":".join(address)


def parse_recipient(kind: str, recipient_id: str) -> Recipient:
    """Raise ValueError if `kind` or `recipient_id` is invalid."""
    if kind.lower() not in KINDS:
        raise ValueError(f"the kind must be one of {', '.join(KINDS)}")
    try:
        return Recipient(kind.lower(), validate_id(recipient_id))
    except ValueError as error:
        raise ValueError(f"the recipient's id {error}") from None


def build_explanation(
    db: Database, catalog: Catalog, event_id: str | None, recipient: Recipient | None, page: int = 1
) -> Explanation:
    """Raise NotFoundError, with the likely causes, if `event_id` is unknown."""
    if recipient:
        with db.connect() as conn:
            recipient = resolve_recipient(conn, catalog, recipient)
    offset = (page - 1) * MAX_REPORTS
    if event_id:
        try:
            validate_id(event_id)
        except ValueError as error:
            raise InvalidError.from_field("", f"the event id {error}") from None
        with db.connect() as conn:
            return _explain_event(conn, catalog, event_id, recipient, offset)
    if recipient:
        return _explain_recipient(db, catalog, recipient, offset)
    raise InvalidError.from_field("", "provide an event id, a recipient, or both")


def _explain_event(
    conn: Connection, catalog: Catalog, event_id: str, recipient: Recipient | None, offset: int
) -> Explanation:
    if not (publications := queries.list_publications(conn, catalog, event_id, recipient)):
        raise NotFoundError(f"There is no event with this id. {UNKNOWN_EVENT_CAUSES}")
    # Records with one event_id can have different recipients and states.
    addressed = [each for each in publications if recipient and Address(*recipient) in each.addresses]
    relevant = addressed or publications
    trace, latest = trace_event(conn, catalog, event_id, page_size=MAX_REPORTS), relevant[0]
    if latest is publications[0]:
        latest = replace(
            latest, type=trace.type, tenant=trace.tenant
        )  # a record in the outbox has neither yet
    addresses = list(dict.fromkeys(address for each in relevant for address in each.addresses))
    reports = queries.list_event_deliveries(conn, event_id, recipient, offset, MAX_REPORTS + 1)
    summary = list(_describe_event(latest, addresses, has_deliveries=bool(trace.recipients)))
    if recipient and not reports:
        summary += _describe_missing_delivery(latest, addresses, recipient)
    summary += _describe_earlier_publications(relevant[1:])
    summary += describe_channels(conn, catalog, replace(trace, type=latest.type), recipient)
    subject = f"Event {event_id}" + (f" for {format_address(recipient)}" if recipient else "")
    return Explanation(subject, summary, reports[:MAX_REPORTS], len(reports) > MAX_REPORTS, latest.state)


def _describe_earlier_publications(publications: list[Publication]) -> Iterator[str]:
    undelivered = [each for each in publications if each.state not in (EventState.DONE, EventState.CANCELLED)]
    for each in undelivered[:_MAX_LISTED_PUBLICATIONS]:
        audience = f" to {_format_addresses(each.addresses)}" if each.addresses else ""
        yield f"This id was also published{audience} at {format_timestamp(each.published_at)}. {each.description}"


def _describe_event(latest: Publication, addresses: list[Address], *, has_deliveries: bool) -> Iterator[str]:
    state = latest.state + (f" ({latest.resolution})" if latest.resolution else "")
    is_announcement = any(address.kind == EVERYONE for address in addresses)
    yield f"Type {latest.type or 'unknown'}, published at {format_timestamp(latest.published_at)}. State: {state}."
    if addresses:
        yield f"It is addressed to {_format_addresses(addresses)}."
    if latest.tenant:
        yield f"It belongs to the tenant {latest.tenant}."
    if latest.resolution != Resolution.NO_RECIPIENT:
        yield latest.description
    elif is_announcement:
        yield "It was dispatched to no recipient: it had expired, or its id was in use for another type."
    elif has_deliveries:
        yield "It was dispatched to no recipient: each one was skipped."
    else:
        yield "It was dispatched to no recipient: its group was unknown, disabled or empty at the time."
    if is_announcement:
        yield "As an announcement, it is copied into an inbox only when that inbox is next accessed."


def _describe_missing_delivery(
    latest: Publication, addresses: list[Address], recipient: Recipient
) -> Iterator[str]:
    name = format_address(recipient)
    groups = [address for address in addresses if address.kind not in (*KINDS, EVERYONE)]
    if Address(EVERYONE, recipient.kind) in addresses:
        cause = "the inbox has not been accessed" + (" with a token for its tenant" if latest.tenant else "")
        yield f"{name} has no copy: {cause} since, or the event was expired or too old."
    elif Address(*recipient) in addresses or (groups and latest.state != EventState.DONE):
        yield f"It has not been delivered to {name}."
    elif groups:
        yield f"{name} was not found in {_format_addresses(groups)} when it was dispatched."
    elif addresses:
        yield f"It was not addressed to {name}."
    else:
        yield f"It was not delivered to {name}, and its addresses are no longer stored or cannot be parsed."
    for address in addresses:
        if address.id == recipient.id and address.kind in KINDS and address.kind != recipient.kind:
            yield f"{format_address(address)} has the same id, but is another recipient: check the kind."


def _format_addresses(addresses: list[Address]) -> str:
    text = ", ".join(map(format_address, addresses[:_MAX_LISTED_ADDRESSES]))
    omitted_count = len(addresses) - _MAX_LISTED_ADDRESSES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _explain_recipient(db: Database, catalog: Catalog, recipient: Recipient, offset: int) -> Explanation:
    summary = [_describe_availability(db, catalog, recipient)]
    preferences: list[str] = []
    with db.connect() as conn:
        rows = conn.execute_core(select(inboxes).where(inboxes.c.recipient_id == recipient.id))
        inboxes_by_kind = {row.recipient_kind: row for row in rows}
        limit = offset + MAX_REPORTS + 1  # of each source, because they are merged by time
        reports = [
            *queries.find_unfinished_events(conn, catalog, recipient),
            *queries.find_cancelled_events(conn, recipient, limit),
            *queries.find_uncopied_announcements(conn, recipient, limit),
        ]
        if inbox := inboxes_by_kind.pop(recipient.kind, None):
            reports += queries.list_inbox_deliveries(conn, inbox.id, limit)
            preferences += _describe_preferences(conn, recipient, inbox)
            if inbox.tokens_revoked_at:
                summary.append(
                    f"Tokens issued before {format_timestamp(inbox.tokens_revoked_at)} are revoked."
                )
    if not reports:
        summary.append(
            f"No event was dispatched to the recipient, and none of the nearest {MAX_SEARCHED_EVENTS:,} pending, "
            "scheduled, rejected or failed events is addressed to it. For an event sent to a group, search by event id."
        )
    summary += (
        f"{kind}:{recipient.id} has the same id and an inbox, but is another recipient."
        for kind in inboxes_by_kind
    )
    reports.sort(key=lambda report: report.created_at, reverse=True)
    return Explanation(
        f"Recipient {format_address(recipient)}",
        summary,
        reports[offset : limit - 1],
        len(reports) >= limit,
        preferences=preferences,
    )


def _describe_preferences(conn: Connection, recipient: Recipient, inbox: Any) -> Iterator[str]:
    if muted := (inbox.muted_categories or []) + (inbox.muted_types or []):
        yield f"The recipient has muted {', '.join(muted)}."
    for row in conn.execute_core(select(inbox_tenants).where(inbox_tenants.c.inbox_id == inbox.id)):
        if muted := (row.muted_categories or []) + (row.muted_types or []):
            yield f"For the tenant {row.tenant}, the recipient has muted {', '.join(muted)}."
        yield from describe_channel_preferences(row.channel_preferences, f" in the tenant {row.tenant}")
    if references := list_muted_references(conn, recipient, ALL_TENANTS):
        addresses = [Address(each.type, each.id) for each in references]
        yield f"The recipient has muted the references {_format_addresses(addresses)}."
    yield from describe_channel_settings(conn, inbox)
    if inbox.timezone:
        yield f"The recipient has chosen the time zone {inbox.timezone}."


def _describe_availability(db: Database, catalog: Catalog, recipient: Recipient) -> str:
    if query := catalog.recipients.get(recipient.kind):
        try:
            if find_unavailable_recipients(db, catalog, [recipient]):
                return f"The recipient is skipped: the catalog query {query.name} does not return it."
        except HostQueryError as error:
            return f"The recipient's availability cannot be checked ({error}), so its events are retried."
        return f"The recipient is available: the catalog query {query.name} returns it."
    with db.connect() as conn:
        [(status,)] = conn.execute("SELECT status FROM tidings.get_availability(%s, %s)", recipient)
    return _AVAILABILITY_DESCRIPTIONS[status]
