"""The access check that precedes every inbox query, and the revocation of tokens."""

from typing import Any

import psycopg

from tidings.db.database import Connection
from tidings.domain import Recipient
from tidings.errors import ForbiddenError, UnauthorizedError
lazy from tidings.auth import Identity  # dispatchers import this module and never load jwt

RECIPIENT_DISABLED_MESSAGE = (
    "this recipient is disabled or deleted, or the catalog's `available` query does not return them"
)

_OPEN_INBOX = "SELECT inbox_id FROM tidings.open_inbox(%s, %s, %s, %s, create_if_missing => true)"
_REVOKE_TOKENS = """
    WITH revoked AS (
        INSERT INTO tidings.inboxes AS i (recipient_kind, recipient_id, tokens_revoked_at)
        VALUES (%s, %s, to_timestamp(%s))
        ON CONFLICT (recipient_id, recipient_kind) DO UPDATE
            SET tokens_revoked_at = greatest(i.tokens_revoked_at, excluded.tokens_revoked_at)
        RETURNING id)
    SELECT tidings.notify_inboxes(ARRAY[id]) FROM revoked
"""


def execute_as_recipient(
    conn: Connection, identity: Identity, query: str, *params: object
) -> list[tuple[Any, ...]]:
    """Run `query`, whose first four parameters are the kind, id, issued_at and scope for tidings.open_inbox.

    Raises UnauthorizedError for a revoked token and ForbiddenError for a disabled recipient.
    """
    access_params = (*identity.recipient, identity.issued_at, identity.scope.visible_tenants)
    try:
        return conn.execute(query, (*access_params, *params), binary=True).fetchall()
    except psycopg.DatabaseError as error:
        if error.sqlstate == "TD401":
            raise UnauthorizedError("token: has been revoked") from None
        if error.sqlstate == "TD403":
            raise ForbiddenError(RECIPIENT_DISABLED_MESSAGE) from None
        raise


def open_inbox(conn: Connection, identity: Identity) -> int:
    """Check access, create or refresh the recipient's inbox, and return its id."""
    [(inbox_id,)] = execute_as_recipient(conn, identity, _OPEN_INBOX)
    return int(inbox_id)


def revoke_tokens_until(conn: Connection, recipient: Recipient, timestamp: float) -> None:
    """Revoke the tokens issued up to the Unix time `timestamp`. Every web process closes their sockets."""
    conn.execute(_REVOKE_TOKENS, [*recipient, timestamp])


def parse_notification_id(text: str) -> int:
    """Return 0, which no row has, unless `text` is the canonical form of an id."""
    is_id = text.isascii() and text.isdecimal() and len(text) < 19 and not text.startswith("0")
    return int(text) if is_id else 0
