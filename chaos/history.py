"""The client-side history of a run: what it published, and what Tidings acknowledged and pushed."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from zlib import crc32

from tests.support.tenants import TENANTS
from tidings.domain import Recipient


def get_tenant(ref: str) -> str | None:
    """The reference determines the tenant, so that no check relies on the tenant that Tidings reports."""
    return None if ref.startswith("probe") else (None, None, *TENANTS)[crc32(ref.encode()) % 4]


class DeliveryKey(NamedTuple):
    """Identifies an event's effect on one inbox. `ref` is the event id, or for a like the listing id."""

    to: Recipient
    ref: str
    actor: str | None


@dataclass(frozen=True, slots=True)
class Publication:
    event: dict[str, Any]
    recipients: tuple[Recipient, ...]
    is_short_lived: bool = False  # expires within seconds, so a fault may delay it past its expiry
    calls_webhook: bool = False

    def list_delivery_keys(self) -> list[DeliveryKey]:
        actor = self.event.get("actor", {}).get("id")
        return [DeliveryKey(to, self.event["ref"]["id"], actor) for to in self.recipients]


class History:
    def __init__(self) -> None:
        self.committed: set[str] = set()
        self.expected: defaultdict[DeliveryKey, set[str]] = defaultdict(set)  # event ids by delivery
        self.short_lived_ids: set[str] = set()
        self.rolled_back: set[DeliveryKey] = set()
        self.marked_read: set[str] = set()
        self.marked_unread: set[str] = set()  # or snoozed, which makes an item unread when it ends
        self.expected_calls: set[DeliveryKey] = set()
        self.received_calls: set[DeliveryKey] = set()
        self.pushed: set[DeliveryKey] = set()
        self.duplicate_pushes: list[str] = []
        self.unexpected_errors: list[str] = []
        self.counters: Counter[str] = Counter()
        self._lock = threading.Lock()

    def increment_counter(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self.counters[name] += amount

    def record_commit(self, publications: Iterable[Publication]) -> None:
        with self._lock:
            for publication in publications:
                event_id = publication.event["event_id"]
                if event_id in self.committed:
                    self.counters["duplicates"] += 1
                elif "actor" in publication.event:
                    self.counters["likes"] += 1
                self.committed.add(event_id)
                if publication.is_short_lived:
                    self.short_lived_ids.add(event_id)
                if publication.calls_webhook:
                    self.expected_calls.update(publication.list_delivery_keys())
                for key in publication.list_delivery_keys():
                    self.expected[key].add(event_id)

    def record_rollback(self, publications: Iterable[Publication]) -> None:
        with self._lock:
            for publication in publications:
                self.counters["rolled back"] += 1
                self.rolled_back.update(publication.list_delivery_keys())
