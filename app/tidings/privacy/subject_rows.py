"""Lists the keys of a subject's rows in each table, in batches.

No connection is held between batches, and memory use is independent of the number of rows.
"""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import msgspec
from psycopg.rows import namedtuple_row
from sqlalchemy import (
    ColumnElement,
    FromClause,
    GenerativeSelect,
    Select,
    Table,
    Text,
    bindparam,
    case,
    cast,
    func,
    or_,
    select,
    true,
    union,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONPATH, array

from tidings.catalog.model import Catalog
from tidings.db.database import Database
from tidings.db.statements import bind_statement, match_any, match_keys
from tidings.db.tables import (
    cancelled_addresses,
    channel_deliveries,
    chunks,
    deliveries,
    events,
    group_members,
    inbox_tenants,
    inboxes,
    notification_actors,
    notifications,
    outbox,
    recipient_updates,
    throttle_entries,
)
from tidings.domain import DeliveryOutcome, EventState, Recipient
from tidings.events.outbox_search import OutboxKey, summarize_outbox
from tidings.events.validation import EVENT_FIELDS
from tidings.privacy.addresses import list_address_kinds

BATCH_SIZE = 500
MAX_MEMORY_BYTES = 2 * 1024 * 1024

Key = Any  # a named tuple with the columns of a key query
type KeyQuery = Select[*tuple[Any, ...]]


class Tenant(NamedTuple):
    """A subject that is a tenant. Its queries have only the parameter SUBJECT_ID."""

    id: str


SUBJECT_KIND = bindparam("kind", type_=Text)
SUBJECT_ID = bindparam("id", type_=Text)


def build_key_query(keys: GenerativeSelect) -> KeyQuery:
    """Sort `keys` by all its columns. OFFSET 0 stops the planner from scanning an index only for its order."""
    unsorted = keys.offset(0).subquery("unsorted")
    return select(unsorted).order_by(*unsorted.c)


def match_subject(table: Table, prefix: str = "") -> ColumnElement[bool]:
    """Compare the columns `{prefix}id` and `{prefix}kind` with the subject."""
    return (table.c[f"{prefix}id"] == SUBJECT_ID) & (table.c[f"{prefix}kind"] == SUBJECT_KIND)


def _may_mention_subject(table: FromClause) -> ColumnElement[bool]:
    """A malformed address may have a UUID in another letter case. An escape sequence can encode any id."""
    body = table.c.body
    return or_(
        func.strpos(func.lower(body.collate("C")), func.lower(SUBJECT_ID.collate("C"))) > 0,
        func.strpos(body, "\\") > 0,
        func.strpos(body, "%") > 0,
    )


_INBOX_ID = select(inboxes.c.id).where(match_subject(inboxes, "recipient_")).scalar_subquery()
_ROLE = func.coalesce(group_members.c.role, "").label("role")

MEMBERSHIPS = build_key_query(
    select(*group_members.c["group_kind", "group_id"], _ROLE).where(match_subject(group_members, "member_"))
)
NOTIFICATIONS = build_key_query(select(notifications.c.id).where(match_subject(notifications, "recipient_")))
DELIVERIES = build_key_query(
    select(deliveries.c.event_id).where(
        deliveries.c.inbox_id == _INBOX_ID, deliveries.c.outcome != DeliveryOutcome.ERASED
    )
)
TENANT_MUTES = build_key_query(
    select(*inbox_tenants.c["tenant", "muted_categories", "muted_types", "channel_preferences"]).where(
        inbox_tenants.c.inbox_id == _INBOX_ID,
        or_(
            inbox_tenants.c.muted_categories.concat(inbox_tenants.c.muted_types) != [],
            inbox_tenants.c.channel_preferences.is_not(None),
        ),
    )
)
CHANNEL_DELIVERIES = build_key_query(
    select(channel_deliveries.c.id).where(channel_deliveries.c.inbox_id == _INBOX_ID)
)
THROTTLE_ENTRIES = build_key_query(
    select(*throttle_entries.c["published_at", "window_ends_at", "key"]).where(
        throttle_entries.c.inbox_id == _INBOX_ID
    )
)
RECIPIENT_UPDATES = build_key_query(
    select(*recipient_updates.c["event_id", "is_withdrawn"])
    .where(match_subject(recipient_updates, "recipient_"))
    .distinct()
)
CANCELLED_EVENTS = build_key_query(
    select(cancelled_addresses.c.record_id).where(match_subject(cancelled_addresses))
)
ACTOR_ROWS = build_key_query(
    select(notification_actors.c.notification_id).where(match_subject(notification_actors, "actor_"))
)
ACTOR_DELIVERIES = build_key_query(
    select(*deliveries.c["recipient_kind", "recipient_id", "event_id"]).where(
        match_subject(deliveries, "actor_")
    )
)
CHUNKS = build_key_query(
    select(chunks.c.id).where(
        func.jsonb_path_exists(
            chunks.c.members,
            cast("strict $[*] ? (@[0] == $kind && @[1] == $id)", JSONPATH),
            func.jsonb_build_object("kind", SUBJECT_KIND, "id", SUBJECT_ID),
        )
    )
)

# The predicate of the index events_by_state.
IS_PENDING_OR_REPLAYABLE = events.c.state.in_((EventState.PENDING, EventState.REJECTED, EventState.FAILED))
_RECORD_KEYS = select(events.c.event_id, events.c.id)
_CANDIDATE_KEYS = _RECORD_KEYS.where(_may_mention_subject(events))
# The empty id marks a body that may mention anyone.
_PARTICIPANT_KEYS = func.lower(SUBJECT_ID.collate("C")).collate("default"), ""
# The expression of the index events_by_participant. A scheduled event is valid, so it has no other notation.
_MAY_BE_PARTICIPANT = func.tidings.extract_participant_ids(events.c.body, type_=ARRAY(Text)).overlap(
    array(_PARTICIPANT_KEYS)
)
_SEARCHED_OUTBOX = func.tidings.search_outbox(OutboxKey.PARTICIPANT_ID, *_PARTICIPANT_KEYS).table_valued(
    outbox.c.id, outbox.c.body
)
_OUTBOX_PARTICIPANTS = func.tidings.list_outbox_participants(
    _SEARCHED_OUTBOX.c.body,
    *(bindparam(name, type_=ARRAY(Text)) for name in ("fields", "types", "kinds")),
    type_=ARRAY(Text),
)
# OFFSET 0 makes it one index lookup for each delivery.
_DELIVERED_KEYS = _CANDIDATE_KEYS.where(events.c.event_id == deliveries.c.event_id).offset(0).lateral()
# These two return candidates. Only find_mention() decides whether a body mentions the subject.
_OUTBOX = build_key_query(
    select(_SEARCHED_OUTBOX.c.id).where(
        case((_may_mention_subject(_SEARCHED_OUTBOX), _OUTBOX_PARTICIPANTS.overlap(array(_PARTICIPANT_KEYS))))
    )
)
EVENT_RECORDS = build_key_query(
    union(
        _CANDIDATE_KEYS.where(IS_PENDING_OR_REPLAYABLE),
        _RECORD_KEYS.where(events.c.state == EventState.SCHEDULED, _MAY_BE_PARTICIPANT),
        _RECORD_KEYS.where(events.c.actor_id == SUBJECT_ID),
        select(_DELIVERED_KEYS)
        .join_from(deliveries, _DELIVERED_KEYS, true())
        .where(deliveries.c.inbox_id == _INBOX_ID),
    )
)

# The rows of a batch of outbox or EVENT_RECORDS keys, with the parameters from to_key_parameters().
OUTBOX_ROWS = (
    select(*outbox.c["event_id", "id", "body"])
    .where(match_any(outbox.c.id, bindparam("ids")))
    .order_by(outbox.c.id)
)
EVENT_RECORD_ROWS = (
    select(*events.c["event_id", "id", "body"])
    .where(match_keys(events.c["event_id", "id"], bindparam("event_ids"), bindparam("ids")))
    .order_by(events.c.event_id, events.c.id)
)


def iterate_outbox_batches(db: Database, catalog: Catalog, subject: Recipient) -> Iterator[list[Key]]:
    known_names = {"fields": [*EVENT_FIELDS], "types": [*catalog.types], "kinds": list_address_kinds(catalog)}
    with db.connect() as conn:
        summarize_outbox(conn, OutboxKey.PARTICIPANT_ID, **known_names)
    yield from iterate_key_batches(db, subject, _OUTBOX, **known_names)


def iterate_key_batches(
    db: Database, subject: Recipient | Tenant, query: KeyQuery, **params: object
) -> Iterator[list[Key]]:
    """No index gives these keys a stable order for keyset pagination, so they are read once and spooled."""
    with SpooledTemporaryFile(MAX_MEMORY_BYTES) as spool:
        with db.transaction() as conn, conn.cursor("keys") as cursor:
            cursor.execute(*bind_statement(query, subject._asdict() | params))
            build_key = namedtuple_row(cursor)
            while keys := cursor.fetchmany(BATCH_SIZE):
                spool.write(msgspec.json.encode(keys) + b"\n")
        spool.seek(0)
        for line in spool:
            yield [*map(build_key, msgspec.json.decode(line))]


def to_key_parameters(keys: list[Key]) -> dict[str, list[Any]]:
    """Convert a batch to one array parameter per column. The column `id` gives the parameter `ids`."""
    return {f"{name}s": values for name, values in zip(keys[0]._fields, to_key_columns(keys), strict=True)}


def to_key_columns(keys: list[Key]) -> list[list[Any]]:
    """Convert a batch to one array parameter per column."""
    return [list(column) for column in zip(*keys, strict=True)]
