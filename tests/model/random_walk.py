"""Applies random operations to the real service and to the model. Each returns the recipients it may have changed."""

from datetime import UTC, datetime

from tests.model.model import AGE_OFFSET, AGGREGATING_TYPES, CATEGORIES, PAST, next_timestamp
from tests.support.dispatching import dispatch_until_idle
from tests.support.events import get_event_path, get_field_name, make_column_due
from tests.support.factories import generate_id
from tests.support.tenants import TENANTS
from tidings.catalog.repository import CatalogCache
from tidings.retention.cleanup import delete_old_notifications

NEAR_FUTURE, FUTURE = (f"{year}-01-01T00:00:00Z" for year in (2098, 2099))
PLAIN_TYPES = ["NOTE", "NOTE", "ALERT", "WARNING"]
BULK_PATHS = {"read": "/read-all", "seen": "/seen", "archive": "/archive-read"}
WEIGHTS = {
    "publish_batch": 10,
    "publish_announcement": 1.5,
    "schedule_event": 3,
    "make_scheduled_event_due": 2,
    "withdraw_event": 6,
    "clear_reference": 2,
    "update_items": 12,
    "delete_items": 1,
    "set_references_muted": 1,
    "update_all_items": 4,
    "set_preferences": 2,
    "expire_items": 2,
    "expire_snoozes": 2,
    "delete_old_items": 1,
    "erase_recipient": 0.5,
    "delete_tenant": 0.5,
}


class RandomWalk:
    def __init__(self, random, service, db, dispatcher, recipients):
        self.random, self.recipients = random, recipients
        self.service, self.db, self.dispatcher = service, db, dispatcher
        self.id_prefix = generate_id()
        self.published, self.announced, self.scheduled = [], [], []
        self.actors = [each.inbox.to for each in recipients] + [
            {"kind": "user", "id": name} for name in "abc"
        ]

    def run_step(self):
        [name] = self.random.choices(list(WEIGHTS), WEIGHTS.values())
        print(name)  # displayed when a walk fails
        return getattr(self, name)()

    def publish_batch(self):
        events = []
        for _ in range(self.random.choice([1, 1, 2, 6])):
            event = self._build_event(self.random.choice([*PLAIN_TYPES, *AGGREGATING_TYPES * 4]))
            if self.random.random() < 0.15:
                event["exclude"] = [self.random.choice(self.recipients).inbox.to]
            if self.published and self.random.random() < 0.25:
                earlier = self.random.choice(self.published[-5:])
                event = self.random.choice([earlier, event | {"event_id": earlier["event_id"]}])
            events.append(event)
            self.published.append(event)
        return self._publish_and_dispatch(events)

    def publish_to_all_recipients(self):
        """An event that no scope, mute or expiry hides."""
        for each in self.recipients:
            each.assert_matches_model()
        fields = {"to": [each.inbox.to for each in self.recipients], "tenant": None, "expires_at": FUTURE}
        return self._publish_and_dispatch([self._build_event("WARNING") | fields])

    def publish_announcement(self):
        everyone = [{"kind": "everyone", "id": self.random.choice(self.recipients).inbox.kind}]
        event = self._build_event(self.random.choice(PLAIN_TYPES)) | {"to": everyone}
        if self.announced and self.random.random() < 0.5:
            earlier = self.random.choice(self.announced[-2:])
            event |= {name: earlier[name] for name in ("event_id", "to", "ref", "tenant")}
        self.announced.append(event)
        return self._publish_and_dispatch([event])

    def schedule_event(self):
        """Schedule a new event, or reschedule one for any recipients, for later or for now."""
        event = self._build_event(self.random.choice(["NOTE", "REPLY"])) | {"expires_at": FUTURE}
        if "actor" in event:
            event["actor"] = self._build_actor(self.actors[-3:])  # never erased
        is_rescheduled = self.scheduled and self.random.random() < 0.6
        if is_rescheduled:
            earlier = self.random.choice(self.scheduled)
            event["event_id"] = earlier["event_id"]
            if self.random.random() < 0.7:
                event["tenant"] = earlier["tenant"]
        self.published.append(event)
        if not is_rescheduled or self.random.random() < 0.7:
            event = event | {"deliver_at": NEAR_FUTURE.replace("Z", f".{next_timestamp():06}Z")}
            self.scheduled.append(event)
        return self._publish_and_dispatch([event])

    def make_scheduled_event_due(self):
        if not self.scheduled:
            return []
        event = self.scheduled.pop(self.random.randrange(len(self.scheduled)))
        self.service.execute_sql(
            "UPDATE tidings.events SET run_at = now(), body = replace(body, %(at)s, %(now)s)"
            " WHERE strpos(body, %(at)s) > 0 AND event_id = %(id)s AND state = 'scheduled'",
            {"at": event["deliver_at"], "now": datetime.now(UTC).isoformat(), "id": event["event_id"]},
        )
        for recipient in self.recipients:
            recipient.model.deliver_events(lambda each: each.event is event)
        return self._dispatch_events([event])

    def withdraw_event(self):
        if not (events := self.published[-15:] + self.announced[-2:]):
            return []
        event_id = self.random.choice(events)["event_id"]
        assert self.service.call_api("DELETE", get_event_path(event_id)).ok
        for each in self.recipients:
            each.model.withdraw_event(event_id)
        return self.recipients

    def clear_reference(self):
        """In half of the cases, with an event about the reference still in the outbox."""
        ref, action = self._choose_ref_id(), self.random.choice(["read", "read", "withdraw"])
        type_name = self.random.choice([None, None, None, *CATEGORIES])
        if self.random.random() < 0.5:
            self.published.append(
                self._build_event(self.random.choice(list(CATEGORIES)))
                | {"ref": {"type": "thing", "id": ref}}
            )
            self._publish_events(self.published[-1:])
        assert self.service.call_api(
            "POST", f"/api/v1/references/thing/{ref}/{action}", json={"type": type_name}
        ).ok
        for recipient in self.recipients:
            recipient.model.clear_reference(action, ref, type_name)
        self._dispatch_events([])
        return self.recipients

    def update_items(self):
        recipient, items = self._sample_items()
        for item in items:
            state_change = self.random.choice(
                ["read", "read", "unread", "archive", "unarchive", "snooze", "snooze", "unsnooze"]
            )
            body = {"until": NEAR_FUTURE} if state_change == "snooze" else {}
            scope, client = self._choose_client(recipient)
            assert client.send_action(f"/{item.id}/{state_change}", **body).status_code == 204
            if scope.contains_tenant(item.tenant):
                item.apply_state_change(state_change)
        return [recipient]

    def delete_items(self):
        recipient, items = self._sample_items()
        for item in items:
            scope, client = self._choose_client(recipient)
            assert client.send_request("DELETE", f"/{item.id}").status_code == 204
            if scope.contains_tenant(item.tenant):
                recipient.model.items.remove(item)
        return [recipient]

    def set_references_muted(self):
        recipient, items = self._sample_items()
        for item in items:
            scope, client = self._choose_client(recipient)
            key = item.tenant, item.ref
            action = "unmute" if key in recipient.model.muted_refs else "mute"
            assert client.send_action(f"/{item.id}/{action}").status_code == 204
            if scope.contains_tenant(item.tenant):
                recipient.model.muted_refs ^= {key}
        return [recipient]

    def update_all_items(self):
        recipient, state_change = self.random.choice(self.recipients), self.random.choice(list(BULK_PATHS))
        scope, client = self._choose_client(recipient)
        recipient.model.copy_announcements(scope)
        version, timestamp = self.random.choice([(None, None), *recipient.checkpoints[-6:]])
        body = {get_field_name(recipient.inbox, "up_to"): version}
        if recipient.inbox.kind != "personal_customer":
            body["category"] = self.random.choice([None, None, "notes", "likes"])
        expected = recipient.model.update_all_items(scope, state_change, body.get("category"), timestamp)
        assert client.send_action(BULK_PATHS[state_change], **body).json() == {"updated": expected}
        return [recipient]

    def set_preferences(self):
        recipient = self.random.choice(self.recipients)
        categories, types = (
            self.random.sample(names, self.random.randint(0, 1))
            for names in (["alerts", "notes"], ["ALERT", "LIKE"])
        )
        body = {
            get_field_name(recipient.inbox, "muted_categories"): categories,
            get_field_name(recipient.inbox, "muted_types"): types,
        }
        scope, client = self._choose_client(recipient)
        assert client.send_request("PUT", "/preferences", json=body).ok
        recipient.model.copy_announcements(scope)
        recipient.model.muted[scope.selected] = {*categories, *types}
        return [recipient]

    def expire_items(self):
        recipient, items = self._sample_items(lambda each: each.can_expire)
        for item in items:
            make_column_due(self.service, recipient.inbox, "expired_at", item.id)
            recipient.model.items.remove(item)
        return [recipient]

    def expire_snoozes(self):
        recipient, items = self._sample_items(lambda each: each.status == "snoozed")
        for item in items:
            make_column_due(self.service, recipient.inbox, "snoozed_until", item.id)
            item.expire_snooze()
            recipient.assert_matches_model()
        return [recipient]

    def delete_old_items(self):
        _, items = self._sample_items(lambda each: not (each.unsnoozed_at and each.type in AGGREGATING_TYPES))
        for item in items:
            query = "UPDATE tidings.notifications SET activity_at = activity_at - interval '2400 hours' WHERE id = %s"
            self.service.execute_sql(query, [item.id])
            item.activity_at -= AGE_OFFSET
        delete_old_notifications(self.db, CatalogCache(self.db).get_catalog())
        for each in self.recipients:
            each.model.delete_old_items()
        return self.recipients

    def erase_recipient(self):
        recipient = self.random.choice(self.recipients)
        to = recipient.inbox.to
        assert self.service.call_api("POST", f"/api/v1/recipients/{to['kind']}/{to['id']}/erase").ok
        if to["kind"] == "account":
            self.service.call_api("PUT", f"/api/v1/recipients/account/{to['id']}")
        recipient.model.erase_inbox()
        for each in self.recipients:
            each.model.erase_actor(to["id"])
        return self.recipients

    def delete_tenant(self):
        tenant = self.random.choice(TENANTS)
        assert self.service.call_api("DELETE", f"/api/v1/tenants/{tenant}").ok
        for events in (self.published, self.announced, self.scheduled):
            events[:] = [event for event in events if event["tenant"] != tenant]
        for each in self.recipients:
            each.model.delete_tenant(tenant)
        return self.recipients

    def _choose_client(self, recipient):
        return self.random.choice(list(recipient.clients.items()))

    def _choose_ref_id(self):
        return str(self.random.randint(1, 2))

    def _build_event(self, type_name):
        number = next_timestamp()
        event = {
            "event_id": f"{self.id_prefix}-{number}",
            "type": type_name,
            "tenant": self.random.choice([None, *TENANTS]),
            "to": [each.inbox.to for each in self.random.sample(self.recipients, self.random.randint(1, 3))],
            "ref": {"type": "thing", "id": self._choose_ref_id()},
        }
        if expires_at := self.random.choice([PAST, *[FUTURE] * 5, *[None] * 8]):
            event["expires_at"] = expires_at
        event["args"] = {"text": f"number {number}"}
        if type_name not in AGGREGATING_TYPES and self.random.random() < 0.7:
            event |= {"collapse_key": "key", "silent": self.random.random() < 0.5}
        return event | ({"actor": self._build_actor(self.actors)} if type_name in AGGREGATING_TYPES else {})

    def _build_actor(self, actors):
        actor = self.random.choice(actors)
        return actor | {"name": actor["id"] + self.random.choice(["", "", " renamed"])}

    def _publish_and_dispatch(self, events):
        self._publish_events(events)
        return self._dispatch_events(events)

    def _publish_events(self, events):
        self.service.publish(events)
        for event in events:
            for recipient in self._list_recipients(event):
                recipient.model.accept_event(event, is_announcement=event["to"][0]["kind"] == "everyone")

    def _dispatch_events(self, events):
        dispatch_until_idle(self.dispatcher)
        for recipient in self.recipients:
            recipient.model.deliver_events(lambda each: not each.timestamp and "deliver_at" not in each.event)
        return [recipient for event in events for recipient in self._list_recipients(event)]

    def _list_recipients(self, event):
        return [
            each
            for each in self.recipients
            if each.inbox.to in event["to"] or {"kind": "everyone", "id": each.inbox.kind} in event["to"]
        ]

    def _sample_items(self, predicate=lambda item: True):
        """Return a random recipient, and up to two of their items that satisfy `predicate`."""
        recipient = self.random.choice(self.recipients)
        if not recipient.sockets:
            recipient.assert_matches_model()
        items = list(filter(predicate, recipient.model.items))
        return recipient, self.random.sample(items, min(len(items), 2))
