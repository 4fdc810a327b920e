"""Revokes a recipient's tokens by their `iat`.

An issuer whose clock is ahead writes an `iat` in the future, which a revocation at the current time would not
cover. So web processes record the skew of such tokens, and a revocation extends that far ahead.
"""

import math
import time
from datetime import timedelta

from sqlalchemy import bindparam, func, select
from sqlalchemy.dialects.postgresql import insert

from tidings.channels.push_subscriptions import delete_subscriptions
from tidings.db.database import Connection, Database
from tidings.db.tables import inboxes, issuer_clock_skews
from tidings.domain import Recipient
from tidings.inbox.access import revoke_tokens_until

_SKEWS = issuer_clock_skews.c
_MAX_SKEW = select(func.coalesce(func.max(_SKEWS.seconds), 0)).where(
    _SKEWS.observed_at > func.now() - timedelta(days=1)
)
_IS_SKEW_RECORDED = select(_SKEWS.seconds).where(
    _SKEWS.seconds >= bindparam("seconds"), _SKEWS.observed_at >= func.now() - timedelta(hours=1)
)
_RECORD_SKEW = (
    insert(issuer_clock_skews)
    .values(seconds=bindparam("seconds"))
    .on_conflict_do_update(index_elements=["seconds"], set_={"observed_at": func.now()})
)


def revoke_tokens(db: Database, subject: Recipient) -> None:
    """Reject the tokens issued so far, and those without `iat`. Every node closes their sockets, and Web Push stops.

    Returns once the last revoked second is over, so that a token issued afterwards is accepted.
    """
    with db.transaction() as conn:
        # The later of this process's clock and the database's, in case one of them is behind.
        latest_time = func.greatest(time.time(), func.date_part("epoch", func.clock_timestamp()))
        [(now, skew)] = conn.execute_core(select(latest_time, _MAX_SKEW.scalar_subquery()))
        revoke_tokens_until(conn, subject, now + skew)
        delete_subscriptions(conn, subject)
    time.sleep(skew + 1 - now % 1)


def record_clock_skew(db: Database, leeway: int, subject: Recipient, issued_at: float) -> None:
    """Record that a valid token of `subject` has an `issued_at` in the future, by at most `leeway` seconds."""
    skew = issued_at - time.time()
    # `iat` is rounded down and the token took time to arrive, so the real skew is larger than observed.
    skew_bound = min(math.ceil(skew) + 1, leeway)
    with db.connect() as conn:
        # Returns without a write, so that reads work while Postgres is read-only.
        if conn.execute_constant(_IS_SKEW_RECORDED, {"seconds": skew_bound}).rowcount:
            return
    with db.transaction() as conn:
        [(known_skew,)] = conn.execute_core(_MAX_SKEW)
        # A revocation that did not allow for this skew may have followed the token's issue.
        if skew > known_skew and _is_revoked(conn, subject, issued_at - leeway):
            revoke_tokens_until(conn, subject, issued_at)
        conn.execute_constant(_RECORD_SKEW, {"seconds": skew_bound})


def _is_revoked(conn: Connection, subject: Recipient, issued_at: float) -> bool:
    query = select(inboxes.c.id).where(
        inboxes.c.recipient_kind == subject.kind,
        inboxes.c.recipient_id == subject.id,
        func.tidings.is_token_revoked(issued_at, inboxes.c.tokens_revoked_at),
    )
    return conn.execute_core(query).rowcount > 0
