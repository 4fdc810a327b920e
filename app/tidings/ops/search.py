"""Finds the events, recipients and references that a pasted identifier may denote."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import exists, func, select

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.db.tables import events, inboxes, recipients
from tidings.domain import KINDS, Recipient, Ref
from tidings.events.json_codec import decode_object
from tidings.events.outbox_search import OutboxKey
from tidings.events.validation import read_ref
from tidings.validation import validate_id

_MAX_REFERENCE_TYPES = 20
# Reads one entry of notifications_by_reference per type.
_REFERENCE_TYPES = f"""
    WITH RECURSIVE found AS (
        SELECT min(ref_type) AS ref_type FROM tidings.notifications WHERE ref_id = %(id)s
        UNION ALL
        SELECT (SELECT min(ref_type) FROM tidings.notifications WHERE ref_id = %(id)s AND ref_type > found.ref_type)
        FROM found WHERE ref_type IS NOT NULL)
    SELECT ref_type FROM found WHERE ref_type IS NOT NULL LIMIT {_MAX_REFERENCE_TYPES}
"""
_UNDELIVERED_BODIES = """
    SELECT body FROM tidings.events
    WHERE state IN ('pending', 'scheduled', 'rejected', 'failed') AND tidings.extract_reference_id(body) = %(id)s
    LIMIT 100
"""


@dataclass(frozen=True, slots=True)
class SearchResult:
    event_ids: list[str]
    recipients: list[Recipient]
    references: list[Ref]


def search_identifiers(conn: Connection, catalog: Catalog, text: str) -> SearchResult:
    """`text` is an id, KIND:ID or TYPE:ID. Ids are opaque, so it is tried both verbatim and trimmed."""
    return SearchResult(
        find_event_ids(conn, text),
        find_recipients(conn, catalog, text),
        list(dict.fromkeys(_find_references(conn, text))),
    )


def find_event_ids(conn: Connection, text: str) -> list[str]:
    return [event_id for event_id in _list_spellings(text) if is_known_event(conn, event_id)]


def is_known_event(conn: Connection, event_id: str) -> bool:
    candidates = func.tidings.search_outbox(OutboxKey.EVENT_ID, event_id).table_valued("event_id")
    is_stored, is_queued = (exists().where(table.c.event_id == event_id) for table in (events, candidates))
    return conn.execute_core(select().where(is_stored | is_queued)).rowcount > 0


def find_recipients(conn: Connection, catalog: Catalog, text: str) -> list[Recipient]:
    """KIND:ID is returned even if it has no data, because the explanation for that is useful too."""
    candidates = [Recipient(kind, spelling) for spelling in _list_spellings(text) for kind in KINDS]
    matches = [
        each for each in map(catalog.normalize_recipient, candidates) if _is_known_recipient(conn, each)
    ]
    kind, recipient_ids = _split_prefix(text)
    if kind.lower() in KINDS and recipient_ids:
        matches.insert(0, resolve_recipient(conn, catalog, Recipient(kind.lower(), recipient_ids[0])))
    return list(dict.fromkeys(matches))


def resolve_recipient(conn: Connection, catalog: Catalog, entered: Recipient) -> Recipient:
    """Unless a recipient has exactly this id, remove surrounding whitespace and a KIND: prefix from it."""
    candidates = [entered._replace(id=spelling) for spelling in _list_spellings(entered.id)]
    kind, recipient_ids = _split_prefix(entered.id)
    if kind.lower() in KINDS:
        candidates += (Recipient(kind.lower(), spelling) for spelling in recipient_ids)
    candidates = [catalog.normalize_recipient(candidate) for candidate in candidates]
    return next((each for each in candidates if _is_known_recipient(conn, each)), candidates[-1])


def _is_known_recipient(conn: Connection, recipient: Recipient) -> bool:
    has_inbox = exists().where(
        inboxes.c.recipient_kind == recipient.kind, inboxes.c.recipient_id == recipient.id
    )
    is_listed = exists().where(recipients.c.kind == recipient.kind, recipients.c.id == recipient.id)
    return conn.execute_core(select().where(has_inbox | is_listed)).rowcount > 0


def _find_references(conn: Connection, text: str) -> Iterator[Ref]:
    for ref_id in _list_spellings(text):
        yield from _list_references(conn, ref_id)
    ref_type, ref_ids = _split_prefix(text)
    for ref_id in ref_ids:
        yield from (ref for ref in _list_references(conn, ref_id) if ref.type.lower() == ref_type.lower())


def _list_references(conn: Connection, ref_id: str) -> Iterator[Ref]:
    params = {"id": ref_id}
    for (ref_type,) in conn.execute(_REFERENCE_TYPES, params, prepare=False).fetchall():
        yield Ref(ref_type, ref_id)
    for (body,) in conn.execute(_UNDELIVERED_BODIES, params, prepare=False).fetchall():
        if ref := read_ref((decode_object(body) or {}).get("ref"), []):
            yield ref


def _split_prefix(text: str) -> tuple[str, list[str]]:
    """Return the text before the first colon, and the spellings of the id after it."""
    prefix, _, remainder = text.partition(":")
    return prefix.strip(), _list_spellings(remainder)


def _list_spellings(text: str) -> list[str]:
    """Return those of `text` and its trimmed form that are valid ids."""
    spellings = []
    for spelling in dict.fromkeys((text, text.strip())):
        with suppress(ValueError):
            spellings.append(validate_id(spelling))
    return spellings
