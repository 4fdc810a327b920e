"""The references that a recipient has muted. Each mute applies in one tenant, or to events without a tenant."""

from collections.abc import Set
from dataclasses import astuple, dataclass

from sqlalchemy import delete, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from tidings.db.database import Connection
from tidings.db.tables import inboxes, muted_references
from tidings.domain import ChangeType, Recipient, TenantScope
from tidings.errors import InvalidError
from tidings.inbox.access import open_inbox
from tidings.inbox.commands import lock_inboxes, record_change
from tidings.inbox.queries import find_notification
lazy from tidings.auth import Identity

MAX_MUTED_REFERENCES = 1000  # per recipient and tenant

_COLUMNS = muted_references.c
_KEY_COLUMNS = _COLUMNS["ref_type", "ref_id", "tenant"]


@dataclass(frozen=True, slots=True)
class MutedReference:
    type: str
    id: str
    tenant: str = ""  # empty for none

    def to_dict(self) -> dict[str, str]:
        return {"type": self.type, "id": self.id} | ({"tenant": self.tenant} if self.tenant else {})


def list_muted_references(conn: Connection, recipient: Recipient, scope: TenantScope) -> list[MutedReference]:
    """Those in `scope`, newest first. The caller checks access."""
    query = (
        select(*_KEY_COLUMNS)
        .join(inboxes, inboxes.c.id == _COLUMNS.inbox_id)
        .where(inboxes.c.recipient_id == recipient.id, inboxes.c.recipient_kind == recipient.kind)
        .order_by(_COLUMNS.created_at.desc(), *_KEY_COLUMNS)
    )
    if scope.visible_tenants is not None:
        query = query.where(_COLUMNS.tenant.in_(["", *scope.visible_tenants]))
    return [MutedReference(*row) for row in conn.execute_core(query)]


def set_reference_muted(
    conn: Connection, identity: Identity, notification_id: str, *, is_muted: bool
) -> None:
    """Ignores a notification that the recipient cannot access or that has no reference. Needs a transaction."""
    inbox_id = _lock_inbox(conn, identity)
    item = find_notification(conn, identity, notification_id)
    if item and item.ref_type and item.ref_id:
        references = {MutedReference(item.ref_type, item.ref_id, item.tenant or "")}
        _apply_changes(conn, inbox_id, *((references, set()) if is_muted else (set(), references)))


def replace_muted_references(conn: Connection, identity: Identity, references: Set[MutedReference]) -> None:
    """Replace what `list_muted_references` returns. `references` must be in that scope. Needs a transaction."""
    inbox_id = _lock_inbox(conn, identity)
    stored = set(list_muted_references(conn, identity.recipient, identity.scope))
    _apply_changes(conn, inbox_id, references - stored, stored - references)


def delete_muted_references(conn: Connection, inbox_id: int) -> None:
    """The inbox must be locked."""
    conn.execute_core(delete(muted_references).where(_COLUMNS.inbox_id == inbox_id))
    conn.execute_core(update(inboxes).where(inboxes.c.id == inbox_id).values(has_muted_references=False))


def _lock_inbox(conn: Connection, identity: Identity) -> int:
    """Opening the inbox first applies the previous mutes to pending announcements."""
    inbox_id = open_inbox(conn, identity)
    lock_inboxes(conn, [identity.recipient])
    return inbox_id


def _apply_changes(
    conn: Connection, inbox_id: int, added: Set[MutedReference], removed: Set[MutedReference]
) -> None:
    is_in_inbox = _COLUMNS.inbox_id == inbox_id
    changed_tenants: set[str] = set()
    if removed:
        is_removed = tuple_(*_KEY_COLUMNS).in_([astuple(each) for each in removed])
        deletion = delete(muted_references).where(is_in_inbox, is_removed).returning(_COLUMNS.tenant)
        changed_tenants.update(row.tenant for row in conn.execute_core(deletion))
    if added:
        rows = [
            {"inbox_id": inbox_id, "ref_type": each.type, "ref_id": each.id, "tenant": each.tenant}
            for each in added
        ]
        insertion = insert(muted_references).values(rows).on_conflict_do_nothing().returning(_COLUMNS.tenant)
        changed_tenants.update(row.tenant for row in conn.execute_core(insertion))
        conn.execute_core(update(inboxes).where(inboxes.c.id == inbox_id).values(has_muted_references=True))
    for tenant in sorted(changed_tenants):
        [(row_count,)] = conn.execute_core(select(func.count()).where(is_in_inbox, _COLUMNS.tenant == tenant))
        if added and row_count > MAX_MUTED_REFERENCES:
            raise InvalidError.from_field("", f"at most {MAX_MUTED_REFERENCES:,} references can be muted")
        record_change(conn, inbox_id, ChangeType.PREFERENCES, tenant or None)
