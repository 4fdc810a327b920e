"""What stops a channel in all workers: a suspension, its rate limit, or a suppressed address."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from math import inf

from sqlalchemy import delete, func, text
from sqlalchemy.dialects.postgresql import insert

from tidings.catalog.model import Channel, RateLimit, Webhook
from tidings.db.database import Connection
from tidings.db.tables import channel_suspensions, suppressed_addresses

# A message counts for up to 1% longer than the window, so that a channel has at most 101 rows.
_USAGE_BINS = 100
_READ_USAGE = """
    WITH expired AS (DELETE FROM tidings.channel_usage WHERE channel = %(channel)s AND expires_at <= now())
    SELECT coalesce(sum(message_count), 0), date_part('epoch', min(expires_at) - now()) FROM tidings.channel_usage
    WHERE channel = %(channel)s AND expires_at > now() AND expires_at <= now() + %(window)s * 2
"""
_RECORD_USAGE = """
    INSERT INTO tidings.channel_usage AS stored (channel, expires_at, message_count)
    VALUES (%(channel)s, date_bin(%(bin)s, clock_timestamp() + %(window)s + %(bin)s, 'epoch'), %(count)s)
    ON CONFLICT (channel, expires_at) DO UPDATE SET message_count = stored.message_count + excluded.message_count
"""
_LIST_SUPPRESSIONS = """
    SELECT inbox_id, address_hash FROM tidings.suppressed_addresses WHERE inbox_id = ANY (%s::bigint[]) AND channel = %s
"""
# It reads the delivery, so that nothing is stored for a recipient who was erased during the attempt.
_SUPPRESS_ADDRESS = """
    INSERT INTO tidings.suppressed_addresses (inbox_id, channel, address_hash, reason)
    SELECT inbox_id, channel, %s, %s FROM tidings.channel_deliveries WHERE id = %s
    ON CONFLICT (inbox_id, channel) DO UPDATE
        SET address_hash = excluded.address_hash, reason = excluded.reason, created_at = excluded.created_at
"""
_INFINITY = text("'infinity'")
_IS_SUSPENDED = channel_suspensions.c.ends_at > func.now()


@dataclass(frozen=True, slots=True)
class Suspension:
    """The channel's deliveries stay queued. A webhook's suspension ends if its URL changes."""

    channel: str  # Channel.key
    failure: str
    ends_at: datetime | None  # None: disabled until an operator resumes the channel


def suspend_channel(conn: Connection, channel: Channel, failure: str, seconds: float) -> None:
    """Never shortens an existing suspension. `seconds` may be infinite."""
    ends_at = _INFINITY if seconds == inf else func.now() + timedelta(seconds=seconds)
    statement = insert(channel_suspensions).values(
        channel=channel.key, url_hash=_hash_url(channel), failure=failure, ends_at=ends_at
    )
    changes = {"failure": statement.excluded.failure, "ends_at": statement.excluded.ends_at}
    is_longer = channel_suspensions.c.ends_at < statement.excluded.ends_at
    conn.execute_core(
        statement.on_conflict_do_update(index_elements=["channel", "url_hash"], set_=changes, where=is_longer)
    )


def resume_channel(conn: Connection, key: str) -> bool:
    """Return whether the channel was suspended."""
    statement = delete(channel_suspensions).where(channel_suspensions.c.channel == key, _IS_SUSPENDED)
    return conn.execute_core(statement).rowcount > 0


def list_suspensions(conn: Connection, channels: Iterable[Channel]) -> list[Suspension]:
    endpoints = {(channel.key, _hash_url(channel)) for channel in channels}
    # SQL text, because a worker runs it before every claim.
    query = """
        SELECT channel, url_hash, failure, nullif(ends_at, 'infinity') FROM tidings.channel_suspensions
        WHERE ends_at > now() ORDER BY channel
    """
    return [
        Suspension(key, failure, ends_at)
        for key, url_hash, failure, ends_at in conn.execute(query)
        if (key, url_hash) in endpoints
    ]


def read_quota(conn: Connection, key: str, rate_limit: RateLimit) -> tuple[int, float]:
    """Return how many messages may be sent now, and the seconds until that increases. The channel must be locked."""
    [(used_count, seconds)] = conn.execute(_READ_USAGE, {"channel": key, "window": rate_limit.window})
    return max(0, rate_limit.limit - used_count), seconds or 0


def record_usage(conn: Connection, key: str, rate_limit: RateLimit, message_count: int) -> None:
    window = rate_limit.window
    conn.execute(
        _RECORD_USAGE, {"channel": key, "window": window, "bin": window / _USAGE_BINS, "count": message_count}
    )


def list_suppressions(conn: Connection, key: str, inbox_ids: Collection[int]) -> dict[int, bytes]:
    """Return the result of `hash_address` for each inbox that has a suppressed address."""
    return dict(conn.execute(_LIST_SUPPRESSIONS, [list(inbox_ids), key]).fetchall())


def suppress_address(conn: Connection, delivery_id: int, address: str, reason: str | None) -> None:
    conn.execute(_SUPPRESS_ADDRESS, [hash_address(address), reason, delivery_id])


def delete_suppressions(conn: Connection, inbox_id: int) -> None:
    conn.execute_core(delete(suppressed_addresses).where(suppressed_addresses.c.inbox_id == inbox_id))


def hash_address(address: str) -> bytes:
    """An address may contain a secret, and may be too long for an index."""
    return sha256(address.encode()).digest()


def _hash_url(channel: Channel) -> bytes:
    return hash_address(channel.url if isinstance(channel, Webhook) else "")
