"""Finds outbox rows by event_id, reference or participant, without reading a whole backlog. See outbox_search.sql."""

from enum import StrEnum

from tidings.db.database import Connection


class OutboxKey(StrEnum):
    EVENT_ID = "event_id"
    REFERENCE_ID = "reference_id"
    PARTICIPANT_ID = "participant_id"


# FROM items. The first has the rows with %(event_id)s. The second has at least those that may refer to %(id)s.
ROWS_BY_EVENT_ID = f"""(
    SELECT * FROM tidings.search_outbox('{OutboxKey.EVENT_ID}', %(event_id)s) WHERE event_id = %(event_id)s) outbox"""
CANDIDATES_BY_REFERENCE = f"tidings.search_outbox('{OutboxKey.REFERENCE_ID}', %(id)s, '')"


def summarize_outbox(conn: Connection, key: OutboxKey, **known_names: list[str]) -> None:
    """Call it before a search by `key`. It changes the search's cost, and never its result.

    PARTICIPANT_ID requires the `known_names` of a valid event: `fields`, `types` and `kinds`.
    """
    params = [key, *map(known_names.get, ("fields", "types", "kinds"))]
    conn.execute("SELECT tidings.summarize_outbox(%s, %s::text[], %s::text[], %s::text[])", params)
