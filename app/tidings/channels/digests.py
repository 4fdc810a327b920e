"""Combines the deferred deliveries of one recipient, tenant and channel into a digest.

The members stay in Postgres, so a worker's memory is independent of their number. The channel must be locked.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from psycopg.types.json import Jsonb

from tidings.channels.interface import MAX_DIGEST_ITEMS
from tidings.db.database import Connection

_CREATE_DIGESTS = """
    WITH requests AS MATERIALIZED (
        SELECT * FROM jsonb_to_recordset(%(requests)s)
            AS r (message_id uuid, inbox_id bigint, tenant text, type text, is_restricted boolean)
    ), digests AS (
        INSERT INTO tidings.channel_deliveries (channel, trigger, inbox_id, tenant, type, message_id, run_at)
        SELECT %(channel)s, 'digest', inbox_id, tenant, type, message_id, now() + %(lease)s FROM requests
        RETURNING id, message_id
    ), members AS (
        UPDATE tidings.channel_deliveries c SET digest_id = member.digest_id, run_at = NULL, is_deferred = false
        FROM (SELECT digests.id AS digest_id, waiting.id FROM digests JOIN requests r USING (message_id), LATERAL (
                  SELECT * FROM tidings.channel_deliveries
                  WHERE inbox_id = r.inbox_id AND is_deferred AND state = 'pending' OFFSET 0) waiting
              WHERE waiting.channel = %(channel)s AND waiting.tenant IS NOT DISTINCT FROM r.tenant
                AND waiting.trigger IN ('delivered', 'unread')
                AND (NOT r.is_restricted OR waiting.type = ANY (%(immutable_types)s::text[])) OFFSET 0) member
        WHERE c.id = member.id AND c.state = 'pending')
    SELECT message_id::text, id FROM digests
"""
_REMOVE_OBSOLETE_MEMBERS = """
    UPDATE tidings.channel_deliveries c
    SET digest_id = NULL, reason = coalesce(skip_reason, 'snoozed'), due_at = coalesce(snoozed_until, due_at),
        state = CASE WHEN skip_reason IS NULL THEN 'pending' ELSE 'skipped' END,
        run_at = CASE WHEN skip_reason IS NULL THEN snoozed_until END,
        finished_at = CASE WHEN skip_reason IS NOT NULL THEN now() END
    FROM (SELECT m.id, checked.* FROM tidings.channel_deliveries m,
                 tidings.check_channel_delivery(
                     m, %(immutable_types)s::text[], %(excluded_types)s::text[], %(after)s) checked
          WHERE m.digest_id = ANY (%(ids)s::bigint[]) OFFSET 0) member
    WHERE c.id = member.id AND c.state = 'pending' AND (skip_reason IS NOT NULL OR snoozed_until > now())
"""
_LIST_CONTENTS = f"""
    SELECT digest.id, array_agg(notification_id ORDER BY bumped_at DESC, notification_id DESC), max(item_count)
    FROM unnest(%s::bigint[]) AS digest (id), LATERAL (
        SELECT notification_id, max(coalesce(bumped_at, created_at)) AS bumped_at, count(*) OVER () AS item_count
        FROM tidings.channel_deliveries WHERE digest_id = digest.id
        GROUP BY 1 ORDER BY 2 DESC, 1 DESC LIMIT {MAX_DIGEST_ITEMS}) items
    GROUP BY 1
"""


@dataclass(frozen=True, slots=True)
class DigestRequest:
    message_id: str
    inbox_id: int
    tenant: str | None
    type: str | None  # of the delivery that made it due, which decides whether quiet hours delay a retry
    is_restricted: bool  # it takes only the types that are not mutable


@dataclass(frozen=True, slots=True)
class DigestContent:
    notification_ids: Sequence[int]  # the newest
    notification_count: int


def create_digests(
    conn: Connection, check_params: Mapping[str, object], requests: Sequence[DigestRequest], lease: timedelta
) -> dict[str, int]:
    """Insert a leased digest for each request, and assign its members. Return the row ids by message id."""
    params = {**check_params, "requests": Jsonb(requests), "lease": lease}
    return dict(conn.execute(_CREATE_DIGESTS, params).fetchall())


def check_digests(
    conn: Connection, check_params: Mapping[str, object], ids: list[int]
) -> dict[int, DigestContent]:
    """Remove the members that fail the check before sending. Return the content of each digest that is not empty."""
    conn.execute(_REMOVE_OBSOLETE_MEMBERS, {**check_params, "ids": ids})
    return {digest_id: DigestContent(*content) for digest_id, *content in conn.execute(_LIST_CONTENTS, [ids])}
