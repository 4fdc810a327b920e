"""A real inbox paired with its model."""

from tests.model.model import CATEGORIES, InboxModel, next_timestamp
from tests.support.events import get_field_name
from tests.support.tenants import FULL_SCOPE, PARTIAL_SCOPES


class CheckedInbox:
    """An instance without sockets is rarely read, so its announcements remain uncopied."""

    def __init__(self, inbox, partial_scope):
        self.clients = {scope: inbox.with_scope(*scope) for scope in (FULL_SCOPE, *PARTIAL_SCOPES)}
        self.inbox = self.clients[FULL_SCOPE]
        self.partial_scope = partial_scope
        self.model = InboxModel(inbox.id)
        self.sockets = {}  # by scope
        self.checkpoints = []  # for each check: the real version and the model's timestamp
        self._tenants_by_id = {}  # of every notification that was listed

    def assert_matches_model(self):
        """Compare the counts, the lists, the summary and the frames with the model, in two scopes."""
        self.model.copy_announcements()
        count = self._assert_scope_matches(FULL_SCOPE, ["inbox", "archive", "snoozed"])
        assert not self.checkpoints or count["version"] >= self.checkpoints[-1][0]
        self.checkpoints.append((count["version"], next_timestamp()))
        partial_count = self._assert_scope_matches(self.partial_scope, ["inbox"])
        if self.sockets:
            full_socket, partial_socket = self.sockets[FULL_SCOPE], self.sockets[self.partial_scope]
            full_socket.wait_until(lambda: full_socket.counts[-1] == count)
            # A change in a tenant that is not granted raises the version without a frame.
            partial_socket.wait_until(
                lambda: partial_socket.counts[-1] | {"version": count["version"]} == partial_count
            )
            self.assert_frames_in_scope()

    def assert_frames_in_scope(self):
        socket, scope = self.sockets[self.partial_scope], self.partial_scope
        ids = [each for change in socket.changes for each in change.get("ids", ())]
        tenants = {item["tenant"] for item in socket.items} | set(map(self._tenants_by_id.get, ids))
        assert all(map(scope.contains_tenant, tenants)), "a frame is outside the scope"

    def _assert_scope_matches(self, scope, statuses):
        inbox = self.clients[scope]
        for status in statuses:
            self._assert_list_matches(scope, status)
        unread = [each for each in self.model.list_items("inbox", scope) if not each.is_read]
        unread_tenants = [each.tenant for each in self.model.list_items("inbox") if not each.is_read]
        count = inbox.get("/unread-count")
        assert [count["count"], count[get_field_name(inbox, "unseen_count")], count.get("tenants")] == [
            len(unread),
            sum(not each.is_seen for each in unread),
            scope.claim and {tenant: unread_tenants.count(tenant) for tenant in scope.claim},
        ], "a count differs"
        if inbox.kind == "account":
            by_category = {
                name: sum(each.category == name for each in unread) for name in CATEGORIES.values()
            }
            assert inbox.get("/unread-summary") == by_category | {"total": len(unread)}
        return count

    def _assert_list_matches(self, scope, status):
        inbox, expected = self.clients[scope], self.model.list_items(status, scope)
        items, cursor = [], ""
        while cursor is not None:
            page = inbox.get(archived=status == "archive", snoozed=status == "snoozed", cursor=cursor)
            assert page.get("total", len(expected)) == len(expected), "a list differs"
            items += page["items"]
            cursor = page[get_field_name(inbox, "next_cursor")]
        names = [get_field_name(inbox, name) for name in ("tenant", "type", "ref_id", "title", "is_read")]
        assert [[item[name] for name in names] for item in items] == [
            [each.tenant, each.type, each.ref, each.title, each.is_read] for each in expected
        ], "a list differs"
        for item, each in zip(items, expected, strict=True):
            assert each.id in (None, item["id"])
            each.id, self._tenants_by_id[item["id"]] = item["id"], each.tenant
