"""The expected content of an inbox, derived only from the documented rules. Timestamps come from a counter."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count

CATEGORIES = {"NOTE": "notes", "ALERT": "alerts", "WARNING": "alerts", "LIKE": "likes", "REPLY": "likes"}
AGGREGATING_TYPES = ("LIKE", "REPLY")
CATEGORIES_WITH_RETENTION = ("notes", "likes")
THROTTLED_TYPE, THROTTLE_LIMIT = "NOTE", 2  # its window is longer than a test
AGE_OFFSET = 10**6
PAST = "2018-01-01T00:00:00Z"

next_timestamp = count(1).__next__


@dataclass(eq=False)
class Bump:
    """One move to the top, and the state changes made since."""

    timestamp: int
    is_read: bool = False
    is_seen: bool = False
    is_archived: bool = False


@dataclass(eq=False)
class ItemEvent:
    """One event in an item. It has no bump if once_per_actor prevented it."""

    event_id: str
    actor_id: str | None
    actor_name: str | None
    text: str
    can_expire: bool
    bump: Bump | None


@dataclass(eq=False)
class Item:
    type: str
    ref: str
    tenant: str | None
    id: str | None = None  # set from the API response
    events: list = field(default_factory=list)  # oldest first
    displayed: ItemEvent | None = None  # the event with the latest bump; it remains if every actor is erased
    erased_event_ids: set = field(default_factory=set)
    is_snoozed: bool = False
    stays_read: bool = False
    unsnoozed_at: int = 0

    category = property(lambda self: CATEGORIES[self.type])
    can_expire = property(lambda self: self.displayed.can_expire)
    is_read = property(lambda self: self.displayed.bump.is_read)
    is_seen = property(lambda self: self.displayed.bump.is_seen)

    @property
    def status(self):
        return "snoozed" if self.is_snoozed else "archive" if self.displayed.bump.is_archived else "inbox"

    @property
    def title(self):
        if self.type not in AGGREGATING_TYPES:
            return self.displayed.text
        names = {item_event.actor_id: item_event.actor_name for item_event in self.events}
        return (
            f"{names.get(self.displayed.actor_id, 'Someone')}+{max(len(names) - 1, 0)} {self.displayed.text}"
        )

    def add_event(self, event, timestamp, is_read):
        actor = event.get("actor", {})
        item_event = ItemEvent(
            event["event_id"],
            actor.get("id"),
            actor.get("name"),
            event["args"]["text"],
            "expires_at" in event,
            None,
        )
        if self.type != "LIKE" or all(each.actor_id != item_event.actor_id for each in self.events):
            previous = self.displayed.bump if self.displayed else Bump(0, is_read=True, is_seen=True)
            item_event.bump = Bump(timestamp, is_read and previous.is_read, is_read and previous.is_seen)
            self.displayed, self.activity_at, self.arrived_at = item_event, timestamp, next_timestamp()
        self.events.append(item_event)

    def replace_content(self, event, timestamp, is_read):
        bump, activity_at, arrived_at = self.displayed.bump, self.activity_at, self.arrived_at
        self.type, self.ref, self.events, self.displayed = event["type"], event["ref"]["id"], [], None
        self.add_event(event, max(timestamp, activity_at), is_read)
        if event["silent"]:
            self.displayed.bump, self.activity_at, self.arrived_at = bump, activity_at, arrived_at
            if is_read:
                self._set_flags(is_read=True, is_seen=True)
                self.stays_read = self.is_snoozed
        else:
            self.is_snoozed = self.stays_read = False

    def remove_events(self, should_remove):
        removed = list(filter(should_remove, self.events))
        self.events = [item_event for item_event in self.events if item_event not in removed]
        for item_event in removed:
            successor = next((each for each in self.events if each.actor_id == item_event.actor_id), None)
            if self.type == "LIKE" and item_event.bump and successor:
                successor.bump = item_event.bump
        if self.events:
            self.displayed = max(
                (item_event for item_event in self.events if item_event.bump),
                key=lambda item_event: item_event.bump.timestamp,
            )
            self.activity_at = min(self.activity_at, max(self.displayed.bump.timestamp, self.unsnoozed_at))

    def expire_snooze(self):
        if not self.stays_read:
            self._set_flags(is_read=False, is_seen=False)
        self._set_flags(is_archived=False)
        self.is_snoozed = self.stays_read = False
        self.activity_at = self.arrived_at = self.unsnoozed_at = next_timestamp()

    def apply_state_change(self, state_change):
        is_archived = self.status == "archive"
        is_applicable, flags = {
            "seen": (True, {"is_seen": True}),
            "read": (not self.is_read, {"is_read": True, "is_seen": True}),
            "unread": (self.is_read, {"is_read": False}),
            "archive": (not is_archived, {"is_archived": True}),
            "unarchive": (is_archived, {"is_archived": False}),
            "snooze": (True, {}),
            "unsnooze": (self.is_snoozed, {}),
        }[state_change]
        if is_applicable:
            self._set_flags(**flags)
            self.is_snoozed = {"snooze": True, "unsnooze": False, "archive": False}.get(
                state_change, self.is_snoozed
            )
            self.stays_read &= state_change == "seen"

    def _set_flags(self, **flags):
        for item_event in [*self.events, self.displayed]:
            if item_event.bump:
                vars(item_event.bump).update(flags)


@dataclass(eq=False)
class UndeliveredEvent:
    """A scheduled or undispatched event, or an announcement that one inbox has not copied yet."""

    event: dict
    timestamp: int | None = None
    is_read: bool = False
    sequence: int = field(default_factory=next_timestamp)  # the order of publication

    tenant = property(lambda self: self.event["tenant"])


@dataclass
class InboxModel:
    id: str
    items: list = field(default_factory=list)
    undelivered: list = field(default_factory=list)
    used_keys: dict = field(default_factory=dict)  # the tenant by event id
    muted: dict = field(default_factory=dict)  # sets of names by tenant, and the recipient's own under None
    # The keys of these three start with the tenant.
    muted_refs: set = field(default_factory=set)
    collapse_keys: dict = field(default_factory=dict)  # the sequence of the latest event, and its item
    throttle_counts: Counter = field(default_factory=Counter)

    def list_items(self, status, scope=None):
        items = [
            each
            for each in self.items
            if each.status == status and (not scope or scope.contains_tenant(each.tenant))
        ]
        return sorted(items, key=lambda each: -each.activity_at)

    def accept_event(self, event, is_announcement):
        self.undelivered = [
            each
            for each in self.undelivered
            if (each.event["event_id"], each.tenant) != (event["event_id"], event["tenant"])
            or "deliver_at" not in each.event
        ]
        self.undelivered.append(UndeliveredEvent(event, next_timestamp() if is_announcement else None))

    def deliver_events(self, is_due):
        for each in list(filter(is_due, self.undelivered)):
            self.undelivered.remove(each)
            self._deliver_event(each.event, each.timestamp or next_timestamp(), each.is_read, each.sequence)

    def copy_announcements(self, scope=None):
        self.deliver_events(lambda each: each.timestamp and (not scope or scope.contains_tenant(each.tenant)))

    def delete_tenant(self, tenant):
        self.remove_items(lambda each: each.tenant == tenant)
        self.undelivered = [each for each in self.undelivered if each.tenant != tenant]
        self.used_keys = {event_id: each for event_id, each in self.used_keys.items() if each != tenant}
        self.muted.pop(tenant, None)
        self.muted_refs = {key for key in self.muted_refs if key[0] != tenant}
        for state in (self.collapse_keys, self.throttle_counts):
            for key in [key for key in state if key[0] == tenant]:
                del state[key]

    def erase_inbox(self):
        for state in (
            self.items,
            self.undelivered,
            self.muted,
            self.muted_refs,
            self.collapse_keys,
            self.throttle_counts,
        ):
            state.clear()

    def clear_reference(self, action, ref, type_name):
        items = [each for each in self.items if each.ref == ref and type_name in (None, each.type)]
        undelivered = [
            each
            for each in self.undelivered
            if each.event["ref"]["id"] == ref and type_name in (None, each.event["type"])
        ]
        for item in items:
            item.apply_state_change("read")
            item.stays_read = item.is_snoozed
        for each in undelivered:
            each.is_read = True
        if action == "withdraw":
            self.remove_items(items.__contains__)
            self.undelivered = [each for each in self.undelivered if each not in undelivered]

    def _deliver_event(self, event, timestamp, is_read, sequence):
        type_name, ref, actor = event["type"], event["ref"]["id"], event.get("actor", {}).get("id")
        if event["event_id"] in self.used_keys:
            return
        tenant = self.used_keys[event["event_id"]] = event["tenant"]
        muted = {*self.muted.get(None, ()), *self.muted.get(tenant, ())}
        is_muted = muted & {type_name, CATEGORIES[type_name]} or (tenant, ref) in self.muted_refs
        is_excluded = any(each["id"] == self.id for each in event.get("exclude", ()))
        if actor == self.id or is_excluded:
            return
        collapse_key = event.get("collapse_key") and (tenant, event["collapse_key"])
        latest_sequence, item = self.collapse_keys.get(collapse_key, (0, None))
        item = item if item in self.items else None
        if is_muted and type_name != "WARNING" and not (item and event["silent"]):
            return
        if latest_sequence > sequence:
            return
        if event.get("expires_at") == PAST:
            self.remove_items(lambda each: each is item)
        elif (
            type_name == THROTTLED_TYPE
            and not (item and event["silent"])
            and not self._acquire_throttle(tenant, ref)
        ):
            return
        elif item:
            item.replace_content(event, timestamp, is_read)
        else:
            item = actor and next(
                (
                    each
                    for each in self.items
                    if (each.type, each.ref, each.tenant) == (type_name, ref, tenant)
                ),
                None,
            )
            if not item:
                self.items.append(item := Item(type_name, ref, tenant))
            item.add_event(event, timestamp, is_read)
        if collapse_key:
            self.collapse_keys[collapse_key] = sequence, item

    def _acquire_throttle(self, tenant, ref):
        self.throttle_counts[tenant, ref] += 1
        return self.throttle_counts[tenant, ref] <= THROTTLE_LIMIT

    def update_all_items(self, scope, state_change, category, up_to):
        matching_items = [
            each
            for each in self.list_items("inbox", scope)
            if {"read": not each.is_read, "seen": not each.is_seen, "archive": each.is_read}[state_change]
            and category in (None, each.category)
            and (up_to is None or each.arrived_at < up_to)
        ]
        for each in matching_items:
            each.apply_state_change(state_change)
        return len(matching_items)

    def remove_items(self, should_remove):
        self.items = [each for each in self.items if not should_remove(each)]

    def withdraw_event(self, event_id):
        self.undelivered = [each for each in self.undelivered if each.event["event_id"] != event_id]
        for item in list(self.items):
            if event_id in item.erased_event_ids | {item_event.event_id for item_event in item.events}:
                item.erased_event_ids.discard(event_id)
                item.remove_events(lambda item_event: item_event.event_id == event_id)
                if not item.events:
                    self.items.remove(item)

    def erase_actor(self, actor):
        for item in self.items:
            item.erased_event_ids |= {
                item_event.event_id for item_event in item.events if item_event.actor_id == actor
            }
            item.remove_events(lambda item_event: item_event.actor_id == actor)

    def delete_old_items(self):
        self.remove_items(
            lambda each: (
                each.activity_at < 0
                and each.category in CATEGORIES_WITH_RETENTION
                and each.status != "snoozed"
                and not each.can_expire
            )
        )
