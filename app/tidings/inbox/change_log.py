"""Reads the changes of inboxes after given versions: the source of every socket message."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from psycopg.types.json import Jsonb

from tidings.db.database import Connection
from tidings.domain import ChangeType, TenantScope
from tidings.inbox.counts import UnreadCount
from tidings.inbox.notifications import NotificationRecord, format_record_columns

_LIST_CHANGES = f"""
    SELECT reader_index - 1, (state).unread, (state).unseen, (state).version, (state).unread_by_tenant,
           (state).is_stale, (state).is_disabled, (state).has_other_tenants, valid_issue_times,
           change_version, change, ids, {format_record_columns("(notification)")}
    FROM tidings.list_changes(%s, %s)
"""
_REFRESH_UNLOCKED_INBOXES = """
    WITH locked AS (SELECT id FROM tidings.inboxes WHERE id = ANY (%s::bigint[]) FOR NO KEY UPDATE SKIP LOCKED)
    SELECT tidings.refresh_inboxes(ARRAY(TABLE locked)), tidings.copy_tenant_announcements(jsonb_agg(reader))
    FROM jsonb_array_elements(%s) reader WHERE (reader -> 'inbox_id')::bigint IN (TABLE locked)
"""
_CHANGE_TYPES = {None: None} | {change_type.value: change_type for change_type in ChangeType}


class ChangeRequest(NamedTuple):
    inbox_id: int
    scope: TenantScope
    after_version: int | None  # None reads only the state
    issue_times: Sequence[float | None]  # the `iat` claims of the sockets


@dataclass(frozen=True, slots=True)
class Change:
    """One version of an inbox. ARRIVED has one id, of a notification that is new or moved to the top."""

    version: int
    type: ChangeType | None  # None, with no ids, if its tenant is outside the scope
    ids: list[int]
    # For ARRIVED, UNARCHIVED, UNSNOOZED and UPDATED: the current state of those `ids` that are still visible.
    notifications: list[NotificationRecord]


@dataclass(frozen=True, slots=True)
class ChangeBatch:
    """One snapshot of an inbox. `changes` has no gap, but may start late, end early or be empty."""

    count: UnreadCount
    changes: list[Change]
    is_stale: bool  # if so, send nothing from it, and call `refresh_unlocked_inboxes`
    is_disabled: bool
    has_other_tenants: bool  # the inbox has a tenant that is not granted
    valid_issue_times: list[float] | None  # None if the inbox has no revocation

    @property
    def end_version(self) -> int:
        return self.changes[-1].version if self.changes else self.count.version

    def has_gap_after(self, version: int) -> bool:
        """Whether the change that follows `version` is neither in this batch nor in a later one."""
        return not self.end_version - len(self.changes) <= version <= self.count.version

    def is_count_redundant(self, sent_count: UnreadCount | None) -> bool:
        """Whether a frame with this count could only reveal activity in a tenant that is not granted."""
        if not (self.has_other_tenants and sent_count):
            return False
        return replace(sent_count, version=self.count.version) == self.count

    def is_token_revoked(self, issued_at: float | None) -> bool:
        """`issued_at` must be among the `issue_times` of the request."""
        return self.valid_issue_times is not None and issued_at not in self.valid_issue_times


def fetch_change_batches(
    conn: Connection, requests: Sequence[ChangeRequest], change_limit: int
) -> list[ChangeBatch | None]:
    """Read up to `change_limit` changes for each request, in one query. A batch is None if its inbox is deleted."""
    batches: list[ChangeBatch | None] = [None] * len(requests)
    readers = [
        {
            "inbox_id": inbox_id,
            "scope": scope.visible_tenants,
            "grants": scope.granted_tenants,
            "after_version": after_version,
            "issue_times": issue_times,
        }
        for inbox_id, scope, after_version, issue_times in requests
    ]
    for row in conn.execute(_LIST_CHANGES, (Jsonb(readers), change_limit), binary=True).fetchall():
        if (batch := batches[row[0]]) is None:
            batch = batches[row[0]] = ChangeBatch(UnreadCount(*row[1:5]), [], *row[5:9])
        version, change_type, ids = row[9:12]
        if version is None:
            continue
        changes = batch.changes
        if not changes or changes[-1].version != version:
            if changes and changes[-1].version != version - 1:  # the log is being pruned
                changes.clear()
            changes.append(Change(version, _CHANGE_TYPES[change_type], [], []))
        changes[-1].ids.extend(ids or ())
        if row[12] is not None:
            changes[-1].notifications.append(NotificationRecord._make(row[12:]))
    return batches


def detect_restore(conn: Connection) -> bool:
    """If the database was restored or failed over since the last call, make every client resync and return True."""
    [(is_restored,)] = conn.execute("SELECT tidings.detect_restore()")
    return bool(is_restored)


def refresh_unlocked_inboxes(conn: Connection, scopes: Collection[tuple[int, TenantScope]]) -> None:
    """Apply expiries, ends of snoozes and announcements. Skips inboxes that another transaction has locked.

    `scopes` pairs each inbox id with the scope of a reader, whose tenants' announcements are copied too.
    """
    readers = [{"inbox_id": inbox_id, "grants": scope.granted_tenants} for inbox_id, scope in scopes]
    params = [[inbox_id for inbox_id, _ in scopes], Jsonb(readers)]
    conn.execute(_REFRESH_UNLOCKED_INBOXES, params, prepare=False)
