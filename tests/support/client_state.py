"""A client's copy of the list: loaded by REST, then updated only by frames."""

from datetime import datetime

# No frame contains these: a client sets the timestamp of a state change itself.
UNPUSHED_FIELDS = ("readAt", "seenAt", "read_at", "seen_at")


class ClientState:
    def __init__(self, inbox):
        self._inbox = inbox
        is_user = inbox.kind == "user"
        self._read = "read" if is_user else "is_read"
        self._activity = "activityAt" if is_user else "activity_at"
        self._next = "nextCursor" if is_user else "next_cursor"
        self.load_items()

    def load_items(self):
        page = self._inbox.get(size=50, page_size=50)
        self.loaded_at = page["version"]
        self.items = {item["id"]: item for item in page["items"]}
        while page[self._next]:
            page = self._inbox.get(size=50, page_size=50, cursor=page[self._next])
            self.items |= {item["id"]: item for item in page["items"]}

    def apply_item(self, version, item):
        if version > self.loaded_at:
            self.items[item["id"]] = item

    def apply_change(self, version, frame):
        if version <= self.loaded_at:
            return
        known = [each for each in frame.get("ids", ()) if each in self.items]
        match frame["change"]:
            case "resync":
                self.load_items()
            case "read" | "unread":
                for each in known:
                    self.items[each][self._read] = frame["change"] == "read"
            case "archived" | "snoozed" | "removed":
                for each in known:
                    del self.items[each]
            case "unarchived" | "unsnoozed":
                self.items |= {item["id"]: item for item in frame["items"]}
            case "updated":
                self.items |= {item["id"]: item for item in frame["items"] if item["id"] in known}

    def list_items(self):
        def get_sort_key(item):
            return datetime.fromisoformat(item[self._activity]), int(item["id"])

        ordered = sorted(self.items.values(), key=get_sort_key, reverse=True)
        return [
            {name: value for name, value in item.items() if name not in UNPUSHED_FIELDS} for item in ordered
        ]
