"""An event record in memory, and its state transitions. A repeated event_id has one record per publication."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from tidings.catalog.arguments import format_argument_field
from tidings.catalog.content_filter import contains_explicit_secret, redact_name
from tidings.catalog.model import Catalog
from tidings.domain import MAX_ID_LENGTH, EventState, Resolution
from tidings.errors import InvalidError
from tidings.events import validation
from tidings.events.json_codec import decode_json, decode_object, encode_json
from tidings.events.redaction import redact_body
from tidings.events.validation import Event, validate_event
from tidings.validation import sanitize_text, validate_id

# The queue of retries and replays. dispatch/query_limits.py names the others.
DEFAULT_QUEUE = ""
MAX_REASON_LENGTH = 2000
SECRET_REMOVED = "values that look like secrets were removed from the stored event"
BODY_DISCARDED = "event: is not a valid JSON object; it may contain a secret and was not stored"


class RecordKey(NamedTuple):
    event_id: str
    id: int


@dataclass(slots=True)
class EventRecord:
    """A row of tidings.events. Changes take effect when it is passed to events/repository.py."""

    id: int
    event_id: str
    body: str | None
    attempts: int
    created_at: datetime
    state: EventState = EventState.PENDING
    type: str | None = None
    event_type: str | None = None
    actor_id: str | None = None
    resolution: Resolution | None = None
    reason: str | None = None
    run_at: datetime | None = None
    queue: str = DEFAULT_QUEUE
    tenant: str | None = None

    @classmethod
    def from_row(cls, row: Any) -> Self:
        """Return a pending record. The result of any earlier attempt is not copied."""
        return cls(row.id, row.event_id, row.body, row.attempts, row.created_at)

    @property
    def key(self) -> RecordKey:
        return RecordKey(self.event_id, self.id)

    def validate_body(self, catalog: Catalog) -> Event | None:
        """Return the event in `body`. If it is invalid, reject the record and return None."""
        value = None
        try:
            if len((self.body or "").encode()) > validation.MAX_EVENT_BYTES:
                self.body = None
                raise InvalidError([validation.EVENT_TOO_LARGE])
            value = decode_json(self.body or "", "event")
            if validation.remove_unsafe_avatar(value):
                self.body = encode_json(value, "event")
            event = validate_event(value, catalog)
        except InvalidError as error:
            self.mark_rejected(error, value)
            return None
        self.type, self.event_type, self.tenant = event.type.name, event.event_type, event.tenant
        self.actor_id = event.actor.id if event.actor else None
        return event

    def remove_exclusions(self) -> None:
        """Call it once the event is done. Erasure finds a done event by its deliveries, and an excluded recipient
        whom `to` did not reach has none.
        """
        if (event := decode_object(self.body or "")) and event.pop("exclude", None):
            self.body = encode_json(event, "event")

    def mark_scheduled(self, run_at: datetime) -> None:
        self.state, self.run_at = EventState.SCHEDULED, run_at

    def mark_done(self, *, has_recipient: bool) -> None:
        self.state = EventState.DONE
        self.resolution = Resolution.DELIVERED if has_recipient else Resolution.NO_RECIPIENT

    def mark_failed(self, reason: str) -> None:
        self.state, self.reason, self.run_at = EventState.FAILED, reason, None
        self.attempts += 1

    def schedule_retry(self, reason: str, now: datetime, retry_delays: Sequence[int]) -> None:
        """Use the next of `retry_delays`, in seconds. If they are exhausted, the record fails."""
        if self.attempts < len(retry_delays):
            self.state, self.reason = EventState.PENDING, reason
            self.run_at = now + timedelta(seconds=retry_delays[self.attempts])
            self.attempts += 1
        else:
            self.mark_failed(reason)

    def mark_rejected(self, error: InvalidError, value: Any = None) -> None:
        """Remove secrets from `body`, and state that in `reason`. `value` is the decoded body, if invalid."""
        self.state, self.reason = EventState.REJECTED, str(error)[:MAX_REASON_LENGTH]
        if self.body is None:
            return
        secret_fields = {problem.field for problem in error.problems if problem.is_secret}
        names = value["args"] if secret_fields else ()
        secret_arguments = [name for name in names if format_argument_field(name) in secret_fields]
        self.body, is_redacted = redact_body(self.body, secret_arguments)
        if self.body is None:
            # Erasure finds a row by its body, so a row without one must not quote the input.
            self.reason = BODY_DISCARDED
            return
        if is_redacted:
            self.reason = f"{self.reason}; {SECRET_REMOVED}"
        if not isinstance(value, dict):
            return
        if isinstance(value.get("type"), str):
            self.type = sanitize_text(redact_name(value["type"])[:MAX_ID_LENGTH])
        if isinstance(actor := value.get("actor"), dict):
            with suppress(ValueError):
                actor_id = validate_id(actor.get("id"))
                self.actor_id = None if contains_explicit_secret(actor_id) else actor_id
