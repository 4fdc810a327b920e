"""Removes a subject from the outbox, event records, chunks and announcements."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from sqlalchemy import ClauseElement, func, select

from tidings.catalog.model import Catalog
from tidings.catalog.templates import RenderError
from tidings.db.database import Connection, Database
from tidings.db.tables import announcements
from tidings.domain import Recipient
from tidings.events import repository
from tidings.events.chunks import remove_chunk_member
from tidings.events.deliveries import remove_announcement_actor, reserve_idempotency_keys
from tidings.events.record import RecordKey
from tidings.inbox.commands import lock_inboxes
from tidings.privacy import subject_rows
from tidings.privacy.erase_actor import replace_actor_name
from tidings.privacy.mentions import Mention, find_mention
from tidings.privacy.subject_rows import (
    EVENT_RECORD_ROWS,
    OUTBOX_ROWS,
    SUBJECT_ID,
    SUBJECT_KIND,
    Key,
    iterate_key_batches,
    to_key_parameters,
)

type MentionFinder = Callable[[str], Mention | None]

_POLL_SECONDS = 0.02

_LOCK_OUTBOX_ROWS = OUTBOX_ROWS.with_for_update()
_LOCK_EVENT_RECORDS = EVENT_RECORD_ROWS.with_for_update()
_ACTOR = announcements.c.message["actor"]
_LIST_ANNOUNCEMENTS = select(*announcements.c["kind", "number", "message"]).where(
    _ACTOR["id"].astext == SUBJECT_ID,
    func.coalesce(_ACTOR["kind"].astext, announcements.c.kind) == SUBJECT_KIND,
)
# A dispatcher claims with FOR UPDATE, which takes this lock. A host that publishes does not.
_LIST_DISPATCH_TRANSACTIONS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE mode = 'RowShareLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND relation IN ('tidings.outbox'::regclass, 'tidings.events'::regclass, 'tidings.chunks'::regclass)
"""


def erase_from_events(db: Database, catalog: Catalog, subject: Recipient) -> int:
    """Return the number of events changed. Afterwards no earlier event can reach or name the subject.

    It visits the tables in the order of dispatch, so an event that moves concurrently is found in the next one.
    """
    changed_count = 0
    for keys in subject_rows.iterate_outbox_batches(db, catalog, subject):
        finder = _create_finder(catalog, subject)
        found_keys = _prepare_erasure(db, finder, subject, OUTBOX_ROWS, keys)
        with db.transaction() as conn:
            mentions = _find_mentions(conn, finder, _LOCK_OUTBOX_ROWS, found_keys)
            bodies_by_id = {row_id: mention.remainder for (_, row_id), mention in mentions.items()}
            repository.replace_outbox_bodies(conn, catalog, bodies_by_id)
            changed_count += len(mentions)
    for keys in iterate_key_batches(db, subject, subject_rows.EVENT_RECORDS):
        finder = _create_finder(catalog, subject)
        found_keys = _prepare_erasure(db, finder, subject, EVENT_RECORD_ROWS, keys)
        with db.transaction() as conn:
            mentions = _find_mentions(conn, finder, _LOCK_EVENT_RECORDS, found_keys)
            replacements = [
                repository.BodyReplacement(event_id, record_id, mention.remainder, mention.is_actor)
                for (event_id, record_id), mention in mentions.items()
            ]
            changed_count += repository.replace_record_bodies(conn, replacements)
    _wait_for_dispatchers(db)
    for keys in iterate_key_batches(db, subject, subject_rows.CHUNKS):
        with db.connect() as conn:
            for (chunk_id,) in keys:
                remove_chunk_member(conn, chunk_id, subject)
    with db.connect() as conn:
        repository.clear_actor_id(conn, subject.id)
        _erase_from_announcements(conn, catalog, subject)
    return changed_count


def _create_finder(catalog: Catalog, subject: Recipient) -> MentionFinder:
    """For one batch. Each body is read before and after it is locked, and parsed again only if it has changed."""
    return cache(lambda body: find_mention(catalog, body, subject))


def _prepare_erasure(
    db: Database, finder: MentionFinder, subject: Recipient, query: ClauseElement, keys: list[Key]
) -> list[RecordKey]:
    """Return the keys of the rows that mention `subject`. The others are never locked.

    An event that excludes `subject` gets its idempotency key reserved, so it still skips them without that entry.
    This commits before any event is locked, because a fan-out locks inboxes first.
    """
    with db.transaction() as conn:
        mentions = _find_mentions(conn, finder, query, keys)
        if event_ids := {event_id for (event_id, _), mention in mentions.items() if mention.is_excluded}:
            lock_inboxes(conn, [subject])
            reserve_idempotency_keys(conn, subject, event_ids)
    return [*mentions]


def _find_mentions(
    conn: Connection, finder: MentionFinder, query: ClauseElement, keys: list[Key]
) -> dict[RecordKey, Mention]:
    rows = conn.execute_constant(query, to_key_parameters(keys)) if keys else ()
    return {
        RecordKey(row.event_id, row.id): mention for row in rows if row.body and (mention := finder(row.body))
    }


def _wait_for_dispatchers(db: Database) -> None:
    """Wait for the dispatch transactions in flight, which may have read old bodies or members. Blocks none."""

    def list_transactions() -> set[Key]:
        with db.connect() as conn:
            return set(conn.execute(_LIST_DISPATCH_TRANSACTIONS))

    transactions = list_transactions()
    while transactions:
        time.sleep(_POLL_SECONDS)
        transactions &= list_transactions()


def _erase_from_announcements(conn: Connection, catalog: Catalog, subject: Recipient) -> None:
    """Each update waits for the transactions that are copying the announcement into an inbox."""
    for kind, number, message in conn.execute_constant(_LIST_ANNOUNCEMENTS, subject._asdict()).fetchall():
        notification_type, name = catalog.types.get(message["type"]), message["actor"]["name"]
        title, body = (replace_actor_name(catalog, message[key], name) for key in ("title", "body"))
        if notification_type:
            with suppress(RenderError):
                title, body = notification_type.render_text(catalog.default_locale, message["args"])
        requires_actor = notification_type and notification_type.requires_actor
        patch = None if requires_actor else {"title": title, "body": body}
        remove_announcement_actor(conn, kind, number, patch)
