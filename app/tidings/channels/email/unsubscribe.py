"""The token in an unsubscribe link. Its key is used for nothing else, so no other route accepts the token."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from datetime import datetime

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from sqlalchemy import select

from tidings.db.database import Connection
from tidings.db.tables import inboxes, unsubscribe_key
from tidings.domain import Recipient

UNSUBSCRIBE_PATH = "/unsubscribe"


@dataclass(frozen=True, slots=True)
class UnsubscribeRequest:
    recipient: Recipient
    locale: str  # of the confirmation page
    created_at: datetime  # of the message


class UnsubscribeTokens:
    """AES-SIV authenticates a token, hides the recipient's id, and gives the same token on every retry."""

    def __init__(self, conn: Connection) -> None:
        [row] = conn.execute_core(select(unsubscribe_key.c.key))
        self._cipher = AESSIV(row.key)

    def create_token(self, request: UnsubscribeRequest) -> str:
        fields = (request.recipient, request.locale, request.created_at)
        return _encode_base64(self._cipher.encrypt(msgspec.msgpack.encode(fields), None))

    def verify_token(self, token: str) -> UnsubscribeRequest | None:
        """Return None unless `create_token` returned exactly `token`."""
        try:
            data = urlsafe_b64decode(token + "=" * (-len(token) % 4))
            recipient, locale, created_at = msgspec.msgpack.decode(self._cipher.decrypt(data, None))
        except ValueError, InvalidTag:
            return None
        # The decoder ignores foreign characters and the unused bits of the last one.
        return (
            UnsubscribeRequest(Recipient(*recipient), locale, created_at)
            if _encode_base64(data) == token
            else None
        )


def is_recipient_erased(conn: Connection, request: UnsubscribeRequest) -> bool:
    """Whether an erasure followed the message."""
    kind, recipient_id = request.recipient
    query = select(inboxes.c.erased_at > request.created_at)
    query = query.where(inboxes.c.recipient_id == recipient_id, inboxes.c.recipient_kind == kind)
    return any(is_erased for (is_erased,) in conn.execute_core(query))


def _encode_base64(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
