"""Authenticates a CONNECT frame with the same checks as a REST request."""

from collections.abc import Callable
from dataclasses import replace

from gevent.lock import BoundedSemaphore

from tidings.auth import Identity, TokenVerifier, parse_bearer_token
from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database
from tidings.domain import Recipient
from tidings.errors import ForbiddenError, TooManyRequestsError, UnauthorizedError, UnavailableError
from tidings.inbox.access import RECIPIENT_DISABLED_MESSAGE, open_inbox
from tidings.inbox.counts import InboxStateReader
from tidings.realtime.errors import DisconnectReason, SessionError, database_timeout, is_transient_error
from tidings.recipients.host_queries import find_unavailable_recipients

SEMAPHORE_TIMEOUT_SECONDS = 20

_REASON_BY_ERROR = {
    UnauthorizedError: DisconnectReason.UNAUTHORIZED,
    ForbiddenError: DisconnectReason.FORBIDDEN,
    TooManyRequestsError: DisconnectReason.TOO_MANY_REQUESTS,
}


class ConnectAuthenticator:
    def __init__(
        self,
        db: Database,
        catalogs: CatalogCache,
        verifier: TokenVerifier,
        check_rate_limit: Callable[[Recipient], object],
        pool_size: int,
    ) -> None:
        self._db = db
        self._catalogs = catalogs
        self._verifier = verifier
        self._check_rate_limit = check_rate_limit
        # Thousands of clients reconnect after a restart. REST and pushes still need pooled connections.
        self._semaphore = BoundedSemaphore(max(pool_size // 2, 1))
        self._state_reader = InboxStateReader(db)

    def authenticate_headers(self, headers: dict[str, str]) -> tuple[Identity, int]:
        """Return the token's identity and the id of its inbox, or raise SessionError."""
        try:
            with database_timeout(self._db):
                identity = self._verifier.verify_token(_get_token(headers))
                recipient = self._catalogs.get_catalog().normalize_recipient(identity.recipient)
            self._check_rate_limit(recipient)
            identity = replace(identity, recipient=recipient).select_tenant(headers.get("tenant"))
            return identity, self._open_inbox(identity)
        except Exception as error:
            for error_class, reason in _REASON_BY_ERROR.items():
                if isinstance(error, error_class):
                    raise SessionError(reason, str(error)) from None
            if is_transient_error(error):
                raise SessionError(DisconnectReason.UNAVAILABLE, "the inbox is unavailable; retry") from None
            raise

    def _open_inbox(self, identity: Identity) -> int:
        with database_timeout(self._db):
            state = self._state_reader.submit_request((identity.recipient, identity.scope))
        if not self._semaphore.acquire(timeout=SEMAPHORE_TIMEOUT_SECONDS):
            raise UnavailableError
        try:
            with database_timeout(self._db):
                if find_unavailable_recipients(self._db, self._catalogs.get_catalog(), [identity.recipient]):
                    raise ForbiddenError(RECIPIENT_DISABLED_MESSAGE)
                if state.inbox_id is not None and not state.requires_access_check:
                    return state.inbox_id
                with self._db.connect() as conn:
                    return open_inbox(conn, identity)
        finally:
            self._semaphore.release()


def _get_token(headers: dict[str, str]) -> str:
    if "authorization" in headers:
        return parse_bearer_token(headers["authorization"])
    if token := headers.get("passcode", "").strip():
        return token
    raise UnauthorizedError("CONNECT requires `Bearer <token>` in Authorization, or the token in passcode")
