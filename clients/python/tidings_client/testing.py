"""Assertions on the events that an application publishes, without a Tidings server or schema."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Unpack

from tidings_client import recording
from tidings_client.catalog_check import CatalogNames, find_errors
from tidings_client.errors import NotFoundError
from tidings_client.event import Addresses, Event, EventOptions
from tidings_client.rollback_tracking import RollbackCheck, track_async_psycopg, track_transaction


@dataclass(frozen=True, slots=True)
class Call:
    """A Client request other than a publish. `path` is relative to /api/v1."""

    method: str
    path: str
    body: Any


class Published:
    """The events published so far, oldest first, excluding those that were rolled back.

    Events in an open transaction are included, because many test suites never commit.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._batches: list[tuple[list[Event], RollbackCheck]] = []
        self._all_events: list[Event] = []

    @property
    def events(self) -> list[Event]:
        return [event for events, is_rolled_back in self._batches if not is_rolled_back() for event in events]

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, index: int) -> Event:
        return self.events[index]

    def __repr__(self) -> str:
        return "\n  ".join(["published:", *([event.to_json() for event in self] or ["nothing"])])

    def matching(
        self, type: str | None = None, *, to: Addresses | None = None, **options: Unpack[EventOptions]
    ) -> list[Event]:
        """Return the events that match every provided field. `to`, `exclude` and `args` match as subsets."""
        # Building an Event normalizes the pattern, so that 7 matches "7", and validates it.
        pattern: EventOptions = {"collapse_key": "any", **options}  # `silent` requires a collapse key
        expected = Event(type or "any", to=("any", "any") if to is None else to, **pattern)
        fields = [*options, *(["type"] if type else []), *([] if to is None else ["to"])]
        return [event for event in self if all(_matches_field(event, expected, name) for name in fields)]

    def assert_once(
        self, type: str | None = None, *, to: Addresses | None = None, **options: Unpack[EventOptions]
    ) -> Event:
        """Fail unless exactly one event matches, and return it."""
        __tracebackhide__ = True
        return self._assert_count(1, type, to, options)[0]

    def assert_none(
        self, type: str | None = None, *, to: Addresses | None = None, **options: Unpack[EventOptions]
    ) -> None:
        """Fail if any event matches."""
        __tracebackhide__ = True
        self._assert_count(0, type, to, options)

    def assert_valid(self, catalog: CatalogNames) -> None:
        """Fail if a server with `catalog` would reject any event, including rolled-back and cleared ones.

        `catalog` is a path, a preset name or a list of them. The `tidings` command must be installed.
        """
        __tracebackhide__ = True
        if errors := find_errors(catalog, self._all_events):
            raise AssertionError("\n  ".join(["the catalog rejects these events:", *errors]))

    def clear(self) -> None:
        self._batches.clear()
        self.calls.clear()

    def record_events(self, conn: Any, events: list[Event]) -> None:
        self._batches.append((events, track_transaction(conn)))
        self._all_events += events

    async def record_events_async(self, conn: Any, events: list[Event]) -> None:
        self._batches.append((events, await track_async_psycopg(conn)))
        self._all_events += events

    def record_call(self, method: str, path: str, body: Any) -> Mapping[str, object]:
        """Return the response of a server with no data."""
        self.calls.append(Call(method, path, body))
        match method, path.partition("?")[0].split("/")[1:]:
            case "POST", ["unread-counts"]:
                return {"counts": [0] * len(body["recipients"])}
            case "GET", [_, _, _, "notifications" | "groups" | "members"]:
                return {
                    "items": [],
                    "next_cursor": None,
                    "total": 0,
                    "page": 1,
                    "page_size": 20,
                    "version": 0,
                }
            case _, [_, _, _, "preferences"]:
                lists: dict[str, object] = {
                    name: [] for name in ("muted_categories", "muted_types", "muted_refs", "categories")
                }
                return {**lists, "channels": {}, "quiet_hours": None, "timezone": None, **(body or {})}
            case "GET", _:
                raise NotFoundError(f"GET {path} is unavailable while events are captured", 404)
            case "POST", [_, _, _, "erase"]:
                return {"notifications": 0, "acts": 0, "events": 0}
            case "DELETE", ["tenants", _]:
                return {"notifications": 0, "events": 0}
        return dict.fromkeys(("cancelled", "withdrawn", "replayed", "updated"), 0)

    def _assert_count(
        self, count: int, type: str | None, to: Addresses | None, options: EventOptions
    ) -> list[Event]:
        __tracebackhide__ = True
        if len(matches := self.matching(type, to=to, **options)) != count:
            pattern = {"type": type, "to": to, **options}
            criteria = ", ".join(f"{name}={value!r}" for name, value in pattern.items() if value is not None)
            raise AssertionError(f"{len(matches)} events match ({criteria}), expected {count}; {self!r}")
        return matches


@contextmanager
def capture(catalog: CatalogNames | None = None) -> Iterator[Published]:
    """Within the block, record the events and requests of all threads instead of sending them.

    With `catalog`, the block ends with `Published.assert_valid`.
    """
    __tracebackhide__ = True
    published = Published()
    previous, recording.recorder = recording.recorder, published
    try:
        yield published
    finally:
        recording.recorder = previous
    if catalog:
        published.assert_valid(catalog)


def _matches_field(event: Event, expected: Event, field: str) -> bool:
    if field in ("to", "exclude") and (addresses := getattr(expected, field)):
        return set(addresses) <= set(getattr(event, field))
    if field == "args":
        return expected.args.items() <= event.args.items()
    return bool(getattr(expected, field) == getattr(event, field))
