"""Compares the stored, served and pushed data with the history. Each check yields its violations."""

from collections import Counter
from collections.abc import Iterator, Sequence

from chaos.history import DeliveryKey, History, get_tenant
from chaos.tab import Tab, get_ref
from tests.support.service import Service
from tidings.domain import Recipient

_STORED_SQL = """
    SELECT recipient_kind, recipient_id, ref_id, actor_id, coalesce(events, 1)
    FROM tidings.notifications LEFT JOIN tidings.notification_actors ON notification_id = id
"""
_EXPIRED_BEFORE_DELIVERY_SQL = (
    "SELECT recipient_kind, recipient_id, event_id FROM tidings.deliveries WHERE outcome = 'expired'"
)
_SPLIT_AGGREGATES_SQL = """
    SELECT ref_id FROM tidings.notifications WHERE actor_count > 0
    GROUP BY recipient_kind, recipient_id, ref_id HAVING count(*) > 1
"""
_COUNTER_MISMATCHES_SQL = """
    SELECT inbox_id, place, type, (c.total, c.unread, c.unseen)::text, (r.total, r.unread, r.unseen)::text
    FROM (SELECT * FROM tidings.counters WHERE (total, unread, unseen) <> (0, 0, 0)) c
    FULL JOIN (
        SELECT i.id AS inbox_id, place, coalesce(tenant, '') AS tenant, type, category, priority, count(*) AS total,
               count(*) FILTER (WHERE read_at IS NULL) AS unread,
               count(*) FILTER (WHERE read_at IS NULL AND seen_at IS NULL) AS unseen
        FROM tidings.notifications LEFT JOIN tidings.inboxes i USING (recipient_kind, recipient_id)
        WHERE place <> 'expired' GROUP BY 1, 2, 3, 4, 5, 6
    ) r USING (inbox_id, place, tenant, type, category, priority)
    WHERE (c.total, c.unread, c.unseen) IS DISTINCT FROM (r.total, r.unread, r.unseen)
"""
_ACTOR_COUNT_MISMATCHES_SQL = """
    SELECT id, actor_count FROM tidings.notifications
    WHERE actor_count <> (SELECT count(*) FROM tidings.notification_actors WHERE notification_id = id)
"""
# Excludes aggregates, which a new actor makes unread again, and rows that may have expired before the read.
_UNREAD_SQL = """
    SELECT id::text FROM tidings.notifications WHERE NOT is_read AND actor_count = 0 AND place <> 'expired'
"""
_REFS_SQL = "SELECT id::text, ref_id FROM tidings.notifications"
_UNREAD_REFS_SQL = """
    SELECT recipient_kind, recipient_id, array_agg(ref_id) FROM tidings.notifications
    WHERE place = 'inbox' AND NOT is_read GROUP BY 1, 2
"""


class Checks:
    """Construct this after the system is quiescent."""

    def __init__(self, service: Service, history: History, tabs: Sequence[Tab]) -> None:
        self._execute_sql = service.execute_sql
        self._history = history
        # Captured first, because a REST read may trigger a push.
        self._client_states = {tab: tab.get_snapshot() for tab in tabs}
        distinct_tabs = {(tab.to, tab.scope): tab for tab in tabs}
        self._rest_states = {key: tab.fetch_rest_snapshot() for key, tab in distinct_tabs.items()}
        self.stored: Counter[DeliveryKey] = Counter()
        for kind, id, ref, actor, event_count in self._execute_sql(_STORED_SQL):
            self.stored[DeliveryKey(Recipient(kind, id), ref, actor)] += event_count
        self._unexpected = (
            self.stored.keys() | history.pushed | history.received_calls
        ) - history.expected.keys()

    def find_violations(self) -> dict[str, list[str]]:
        return {
            "no lost events": list(self._find_lost()),
            "no duplicates": list(self._find_duplicates()),
            "no rolled-back events": [str(key) for key in self._unexpected & self._history.rolled_back],
            "no wrong recipient": [str(key) for key in self._unexpected - self._history.rolled_back],
            "no row outside the tenant scope": list(self._find_unscoped_rows()),
            "no count outside the tenant scope": list(self._find_unscoped_counts()),
            "no frame outside the tenant scope": list(self._find_unscoped_frames()),
            "every webhook called": [
                str(key) for key in self._history.expected_calls - self._history.received_calls
            ],
            "every acknowledged read stored": list(self._find_lost_reads()),
            "every counter equals a recount": list(self._find_count_mismatches()),
            "every client equals REST": list(self._find_client_mismatches()),
        }

    def _find_lost(self) -> Iterator[str]:
        expired = {
            DeliveryKey(Recipient(kind, id), event_id, None)
            for kind, id, event_id in self._execute_sql(_EXPIRED_BEFORE_DELIVERY_SQL)
            if event_id in self._history.short_lived_ids
        }
        for key, event_ids in self._history.expected.items():
            if self.stored[key] < len(event_ids) and key not in expired:
                yield f"{key}: {self.stored[key]} of {len(event_ids)}"

    def _find_duplicates(self) -> Iterator[str]:
        for key, event_ids in self._history.expected.items():
            if self.stored[key] > len(event_ids):
                yield f"{key}: {self.stored[key]} for {len(event_ids)}"
        for (ref,) in self._execute_sql(_SPLIT_AGGREGATES_SQL):
            yield f"{ref} has more than one aggregate"
        yield from self._history.duplicate_pushes

    def _find_unscoped_rows(self) -> Iterator[str]:
        for (to, scope), (items, _) in self._rest_states.items():
            for ref in map(get_ref, items):
                if not scope.contains_tenant(get_tenant(ref)):
                    yield f"{to} with {scope} lists {ref}"

    def _find_unscoped_counts(self) -> Iterator[str]:
        unread_refs = {Recipient(kind, id): refs for kind, id, refs in self._execute_sql(_UNREAD_REFS_SQL)}
        for (to, scope), (_, count) in self._rest_states.items():
            tenants = [*map(get_tenant, unread_refs.get(to, ()))]
            by_tenant = scope.claim and {tenant: tenants.count(tenant) for tenant in scope.claim}
            if (count["count"], count.get("tenants")) != (
                sum(map(scope.contains_tenant, tenants)),
                by_tenant,
            ):
                yield f"{to} with {scope} counts {count}, of {Counter(tenants)}"

    def _find_unscoped_frames(self) -> Iterator[str]:
        refs_by_id = dict(self._execute_sql(_REFS_SQL))
        for tab in self._client_states:
            for id in tab.pushed_ids.copy():
                if not tab.scope.contains_tenant(get_tenant(refs_by_id[id])):
                    yield f"{tab.to} with {tab.scope} was pushed {refs_by_id[id]}"
            for tenant in tab.pushed_count_tenants.difference(tab.scope.claim or ()):
                yield f"{tab.to} with {tab.scope} was pushed the count of {tenant}"

    def _find_lost_reads(self) -> Iterator[str]:
        expected_read_ids = self._history.marked_read - self._history.marked_unread
        for (id,) in self._execute_sql(_UNREAD_SQL):
            if id in expected_read_ids:
                yield f"notification {id} is unread"

    def _find_count_mismatches(self) -> Iterator[str]:
        for inbox, status, type, stored_count, recounted in self._execute_sql(_COUNTER_MISMATCHES_SQL):
            yield f"inbox {inbox}, {status}, {type}: {stored_count}, recounted {recounted}"
        for id, stored_count in self._execute_sql(_ACTOR_COUNT_MISMATCHES_SQL):
            yield f"notification {id} does not have {stored_count} actors"
        for (to, _), (items, count) in self._rest_states.items():
            if count["count"] != (unread := sum(not item.get("read", item.get("is_read")) for item in items)):
                yield f"{to} lists {unread} unread, but counts {count['count']}"

    def _find_client_mismatches(self) -> Iterator[str]:
        for tab, (client_items, client_count) in self._client_states.items():
            to, (rest_items, count) = tab.to, self._rest_states[tab.to, tab.scope]
            if client_items != rest_items:
                extra = next((item for item in client_items if item not in rest_items), None)
                missing = next((item for item in rest_items if item not in client_items), None)
                yield f"{to} shows {extra}, REST {missing}"
            if client_count != count:
                yield f"{to} shows {client_count}, REST {count}"
