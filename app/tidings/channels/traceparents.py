"""Finds the traces that channel messages belong to. They are read from the events, so the queue stores none."""

from collections import defaultdict
from collections.abc import Sequence

from tidings.channels.interface import MAX_DIGEST_ITEMS
from tidings.db.database import Connection
from tidings.events.json_codec import decode_object
from tidings.tracing import parse_traceparent

_READ_EVENT_BODIES = f"""
    SELECT delivery_id, body FROM unnest(%s::bigint[]) delivery_id, LATERAL (
        SELECT event_id FROM tidings.channel_deliveries WHERE id = delivery_id
        UNION ALL
        (SELECT event_id FROM tidings.channel_deliveries WHERE digest_id = delivery_id LIMIT {MAX_DIGEST_ITEMS})) c,
    LATERAL (SELECT body FROM tidings.events WHERE event_id = c.event_id ORDER BY id DESC LIMIT 1) latest
    WHERE strpos(body, '"traceparent"') > 0
"""


def find_traceparents(conn: Connection, delivery_ids: Sequence[int]) -> dict[int, set[str]]:
    """By delivery id. A digest has those of up to MAX_DIGEST_ITEMS of its events."""
    traceparents = defaultdict(set)
    for delivery_id, body in conn.execute(_READ_EVENT_BODIES, [list(delivery_ids)], prepare=False):
        if traceparent := parse_traceparent((decode_object(body) or {}).get("traceparent")):
            traceparents[delivery_id].add(traceparent)
    return traceparents
