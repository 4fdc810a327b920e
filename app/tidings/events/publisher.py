"""Validates events and appends them to the outbox. Hosts do the latter with the SQL function tidings.publish."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from psycopg.types.json import Jsonb

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.errors import InvalidError, Problem
from tidings.events.json_codec import encode_json
from tidings.events.validation import EVENT_TOO_LARGE, MAX_EVENT_BYTES, remove_unsafe_avatar, validate_event

_APPEND_TO_OUTBOX = """
    WITH inserted AS (
        INSERT INTO tidings.outbox (event_id, body) SELECT entry ->> 0, entry ->> 1 FROM jsonb_array_elements(%s) entry)
    SELECT tidings.wake_dispatcher()
"""

type OutboxEntry = tuple[str, str]  # event_id, body


@dataclass(frozen=True, slots=True)
class ValidationResult:
    entries: list[OutboxEntry]
    problems_by_index: dict[int, tuple[Problem, ...]]

    @property
    def event_ids(self) -> list[str]:
        return [event_id for event_id, _ in self.entries]

    def raise_if_invalid(self, *, is_list: bool) -> None:
        if self.problems_by_index:
            raise InvalidError(
                replace(problem, field=f"events[{index}].{problem.field}") if is_list else problem
                for index, problems in self.problems_by_index.items()
                for problem in problems
            )


def validate_events(catalog: Catalog, events: Sequence[object]) -> ValidationResult:
    result = ValidationResult([], {})
    for index, value in enumerate(events):
        try:
            event = validate_event(value, catalog)
            remove_unsafe_avatar(value)
            body = encode_json(value, "event")
            if len(body.encode()) > MAX_EVENT_BYTES:
                raise InvalidError([EVENT_TOO_LARGE])
            result.entries.append((event.event_id or str(uuid4()), body))
        except InvalidError as error:
            result.problems_by_index[index] = error.problems
    return result


def append_to_outbox(conn: Connection, requests: Sequence[Sequence[OutboxEntry]]) -> list[None]:
    """Insert the entries of all `requests` in one statement. QueryCoalescer requires a result for each."""
    conn.execute(_APPEND_TO_OUTBOX, [Jsonb([entry for entries in requests for entry in entries])])
    return [None] * len(requests)


def publish_events(conn: Connection, catalog: Catalog, events: Sequence[object]) -> ValidationResult:
    """Append all of the events, or raise InvalidError and append none."""
    result = validate_events(catalog, events)
    result.raise_if_invalid(is_list=len(events) > 1)
    append_to_outbox(conn, [result.entries])
    return result
