"""A client for one recipient's inbox, with the path and HTTP method of that kind's API."""

from copy import copy

from tests.support.waiting import wait_until

PATHS = {
    "user": "/api/notifications",
    "account": "/api/admin/notifications",
    "personal_customer": "/api/c/v1/notifications",
}


class Inbox:
    def __init__(self, service, kind, id):
        self.service = service
        self.kind = kind
        self.id = id
        self.to = {"kind": kind, "id": id}
        self.token = service.mint_token(kind, id)
        self.tenant = None
        self.verb = "POST" if kind == "user" else "PUT"

    def with_scope(self, claim, tenant=None):
        """A client of the same inbox whose token has the tenant `claim`, and which selects `tenant`."""
        scoped = copy(self)
        scoped.token, scoped.tenant = self.service.mint_token(self.kind, self.id, tenant=claim), tenant
        return scoped

    def send_request(self, method, path="", headers=None, **kwargs):
        if self.tenant:
            kwargs["params"] = {"tenant": self.tenant, **kwargs.get("params", {})}
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        return self.service.send_request(method, PATHS[self.kind] + path, headers=headers, **kwargs)

    def get(self, path="", headers=None, **params):
        """The JSON of a GET that must succeed."""
        response = self.send_request("GET", path, headers=headers, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def send_action(self, path, **body):
        """A state change, such as send_action("/read-all", category="sync"). Returns the response."""
        return self.send_request(self.verb, path, json=body or None)

    def list_items(self, **params):
        return self.get(**params)["items"]

    def get_unread_count(self):
        return self.get("/unread-count")["count"]

    def mark_read(self, notification_id):
        return self.send_action(f"/{notification_id}/read")

    def send(self, type, **fields):
        """Publish to this inbox, wait until the event is dispatched, and return its trace."""
        return self.service.wait_for_trace(self.service.publish({"type": type, "to": self.to, **fields}))

    def wait_for_count(self, count):
        wait_until(lambda: self.get_unread_count() == count, message=f"an unread count of {count}")
