"""Removes a subject from the notifications in which they are an actor."""

import re
from functools import lru_cache, partial

from sqlalchemy import select

from tidings.catalog.bidi import build_search_pattern, remove_unmatched_controls
from tidings.catalog.model import Catalog
from tidings.db.database import Database
from tidings.db.statements import match_any
from tidings.db.tables import notifications
from tidings.domain import Recipient
from tidings.events.deliveries import clear_delivery_actors
from tidings.inbox.commands import delete_actor, lock_inboxes
from tidings.privacy.subject_rows import ACTOR_DELIVERIES, ACTOR_ROWS, iterate_key_batches, to_key_columns

# A shorter name is replaced only as a whole word, because it is often part of another word.
_MIN_SUBSTRING_NAME_LENGTH = 4


def erase_actor(db: Database, catalog: Catalog, subject: Recipient) -> int:
    """Return the number of notifications changed. Each remains, with its other actors or with none."""
    changed_count = 0
    for keys in iterate_key_batches(db, subject, ACTOR_ROWS):
        [ids] = to_key_columns(keys)
        owners = select(*notifications.c["recipient_kind", "recipient_id"]).where(
            match_any(notifications.c.id, ids)
        )
        with db.transaction() as conn:
            lock_inboxes(conn, conn.execute_core(owners))
            changed_count += delete_actor(conn, catalog, subject, ids, partial(replace_actor_name, catalog))
    for keys in iterate_key_batches(db, subject, ACTOR_DELIVERIES):
        with db.transaction() as conn:
            lock_inboxes(conn, (key[:2] for key in keys))
            clear_delivery_actors(conn, *to_key_columns(keys))
    return changed_count


def replace_actor_name(catalog: Catalog, text: str, name: str) -> str:
    """Anonymize `name` in text that cannot be rendered again: it was imported, or its template was removed."""
    if not (pattern := _compile_name_pattern(name)):
        return text
    anonymous_name = catalog.anonymous_actor[catalog.default_locale]
    return remove_unmatched_controls(pattern.sub(lambda _: anonymous_name, text))


@lru_cache(maxsize=8)
def _compile_name_pattern(name: str) -> re.Pattern[str] | None:
    if not (pattern := build_search_pattern(name)):
        return None
    is_whole_word = len(name.strip()) < _MIN_SUBSTRING_NAME_LENGTH and name.isascii()
    return re.compile(rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])" if is_whole_word else pattern)
