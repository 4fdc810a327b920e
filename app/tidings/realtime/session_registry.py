"""The authenticated sessions of this process, indexed by inbox."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from tidings.auth import Identity
from tidings.domain import Recipient, TenantScope
from tidings.inbox.access import RECIPIENT_DISABLED_MESSAGE
from tidings.inbox.change_log import ChangeRequest
from tidings.realtime.errors import DisconnectReason, SessionError
from tidings.realtime.session import Session


@dataclass(slots=True, eq=False)
class SubscribedInbox:
    """The sessions of one inbox that have the same scope. SQL filters the changes, so each scope has its own read."""

    id: int
    recipient: Recipient
    scope: TenantScope
    # Immutable, so a reference taken before a query excludes the sessions that connect during it.
    sessions: tuple[Session, ...] = ()
    was_stale: bool = False

    def begin_read(self) -> ChangeRequest:
        """Request the changes after the lowest cursor of the subscriptions, if any of them needs changes."""
        cursors = [cursor for session in self.sessions for cursor in session.begin_read()]
        issue_times = [session.identity.issued_at for session in self.sessions if session.identity]
        return ChangeRequest(self.id, self.scope, min(cursors, default=None), issue_times)


def close_forbidden_sessions(sessions: Iterable[Session]) -> None:
    for session in sessions:
        session.close_with_error(SessionError(DisconnectReason.FORBIDDEN, RECIPIENT_DISABLED_MESSAGE))


class SessionRegistry:
    def __init__(self, max_sessions_per_inbox: int) -> None:
        self._max_sessions_per_inbox = max_sessions_per_inbox
        self._inboxes: dict[
            str, tuple[SubscribedInbox, ...]
        ] = {}  # by the id as text, as in a NOTIFY payload

    def add_session(self, session: Session, identity: Identity, inbox_id: int) -> SubscribedInbox:
        entries = self._inboxes.get(str(inbox_id), ())
        if sum(len(entry.sessions) for entry in entries) >= self._max_sessions_per_inbox:
            message = f"a recipient may have at most {self._max_sessions_per_inbox} sockets"
            raise SessionError(DisconnectReason.TOO_MANY_SOCKETS, message)
        inbox = next((entry for entry in entries if entry.scope == identity.scope), None)
        if inbox is None:
            inbox = SubscribedInbox(inbox_id, identity.recipient, identity.scope)
            self._inboxes[str(inbox_id)] = (*entries, inbox)
        inbox.sessions += (session,)
        return inbox

    def remove_session(self, session: Session, inbox: SubscribedInbox) -> None:
        inbox.sessions = tuple(other for other in inbox.sessions if other is not session)
        if entries := tuple(entry for entry in self._inboxes.pop(str(inbox.id)) if entry.sessions):
            self._inboxes[str(inbox.id)] = entries

    def list_inboxes(self, kind: str | None = None) -> list[SubscribedInbox]:
        inboxes = chain.from_iterable(self._inboxes.values())
        return [inbox for inbox in inboxes if kind in (None, inbox.recipient.kind)]

    def find_notified_inboxes(self, payload: str) -> list[SubscribedInbox]:
        """A NOTIFY `payload` is comma-separated inbox ids, or `kind:<kind>[:<tenant>]` for an announcement."""
        if payload.startswith("kind:"):
            kind, _, tenant = payload.removeprefix("kind:").partition(":")
            return [
                inbox for inbox in self.list_inboxes(kind) if not tenant or inbox.scope.is_granted(tenant)
            ]
        return [inbox for inbox_id in payload.split(",") for inbox in self._inboxes.get(inbox_id, ())]
