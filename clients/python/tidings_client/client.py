"""The HTTP client for the producer API."""

import json
import ssl
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any, Unpack, cast, overload
from urllib.parse import quote, urlencode

from tidings_client import recording, validation
from tidings_client.directory import Group, Member, Members, Recipient, Resource, serialize_members
from tidings_client.errors import InvalidError, UnavailableError
from tidings_client.event import (
    Addresses,
    Event,
    EventOptions,
    parse_addresses,
    resolve_event,
    validate_events,
)
from tidings_client.models import Cancellation, ChannelOutcome, Id, Outcome, Pair, Trace
from tidings_client.responses import (
    Erasure,
    NotificationFilters,
    NotificationPage,
    PreferenceChanges,
    Preferences,
    StoredRecipient,
    TenantErasure,
)
from tidings_client.transport import Transport
from tidings_client.validation import serialize_pair, validate_pair

MAX_BATCH_SIZE = 1000
MAX_REQUEST_BYTES = 4 * 1024 * 1024
# A revocation blocks for the issuer's clock skew: at most the default TIDINGS_JWT_LEEWAY plus one second.
MAX_REVOCATION_SECONDS = 11
# Erasure takes time in proportion to the stored data, and sends nothing until it has finished.
MAX_ERASURE_SECONDS = 600

# The default of a filter that limits an update. Not None, so that an unset variable cannot widen the update.
_ALL: Any = object()


class Client:
    """A thread-safe HTTP client. Its requests are outside any database transaction.

    `url` and `api_key` default to TIDINGS_URL and TIDINGS_API_KEY. A request is retried up to `retries`
    times after a transient error, or if there is no response within `timeout` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 10,
        retries: int = 4,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        url = validation.resolve_setting(url, "url", "TIDINGS_URL")
        api_key = validation.resolve_setting(api_key, "api_key", "TIDINGS_API_KEY")
        self._transport = Transport(url, api_key, timeout, retries, ssl_context)

    @overload
    def publish(self, type: Event) -> str: ...
    @overload
    def publish(self, type: str, *, to: Addresses, **options: Unpack[EventOptions]) -> str: ...
    def publish(
        self, type: str | Event, *, to: Addresses | None = None, **options: Unpack[EventOptions]
    ) -> str:
        """Return the event's id after the server has validated and committed the event."""
        return self.publish_many([resolve_event(type, to, options)])[0]

    def publish_many(self, events: Iterable[Event]) -> list[str]:
        """Publish `events` atomically, and return their ids."""
        if not (events := validate_events(events)):
            return []
        body = events[0].to_json() if len(events) == 1 else f"[{','.join(map(Event.to_json, events))}]"
        if len(events) > MAX_BATCH_SIZE or len(body.encode()) > MAX_REQUEST_BYTES:
            raise InvalidError(f"events: a request is limited to {MAX_BATCH_SIZE:,} events and 4 MiB")
        event_ids = [event.event_id for event in events]
        if recording.recorder is not None:
            recording.recorder.record_events(None, events)
            return event_ids
        try:
            self._transport.send_request("POST", "/events", body)
        except UnavailableError as error:
            error.event_ids = tuple(event_ids)
            raise
        return event_ids

    def trace(self, event_id: Id) -> Trace:
        """Return the event's state and every recipient's outcome, following pagination."""
        pages = list(self._iterate_pages(_build_event_path(event_id)))
        summary = {
            name: pages[-1][name]
            for name in ("event_id", "event_type", "type", "state", "resolution", "reason", "tenant")
        }
        outcomes = tuple(_parse_outcome(entry) for page in pages for entry in page["recipients"])
        return Trace(**summary, recipients=outcomes)

    def cancel(self, event_id: Id) -> Cancellation:
        """Cancel the event's pending deliveries and withdraw its completed ones."""
        response = self._send_request("DELETE", _build_event_path(event_id))
        return Cancellation(response["cancelled"], response["withdrawn"])

    def replay(self, event_id: Id) -> int:
        """Requeue the failed and rejected events with this id, and return their count."""
        return int(self._send_request("POST", f"{_build_event_path(event_id)}/replay")["replayed"])

    def withdraw(self, ref: Pair, *, type: str | None = None, to: Addresses = _ALL, tenant: Id = _ALL) -> int:
        """Delete the notifications about `ref` that match the provided filters, and return their count."""
        return self._update_reference(ref, "withdraw", type, to, tenant)

    def mark_read(
        self, ref: Pair, *, type: str | None = None, to: Addresses = _ALL, tenant: Id = _ALL
    ) -> int:
        """Mark read the notifications about `ref` that match the provided filters, and return their count."""
        return self._update_reference(ref, "read", type, to, tenant)

    def list_notifications(self, recipient: Pair, **filters: Unpack[NotificationFilters]) -> NotificationPage:
        """Return one page of the inbox, across tenants unless `tenant` is provided. Nothing is marked read."""
        if unknown_names := sorted(filters.keys() - NotificationFilters.__optional_keys__):
            raise InvalidError(f"{unknown_names[0]}: is not a filter")  # the server would ignore it
        locale, ref, tenant = (
            filters.pop("locale", None),
            filters.pop("ref", None),
            filters.pop("tenant", None),
        )
        ref_type, ref_id = (None, None) if ref is None else validate_pair(ref, "ref", "type")
        query = _build_query(**filters, tenant=_validate_tenant(tenant), ref_type=ref_type, ref_id=ref_id)
        path = _build_recipient_path(recipient, "notifications") + query
        return cast(NotificationPage, self._send_request("GET", path, locale=locale))

    def delete_notification(self, recipient: Pair, notification_id: Id) -> None:
        item_id = validation.validate_id(notification_id, "notification_id")
        self._send_request("DELETE", _build_recipient_path(recipient, "notifications", item_id))

    def get_unread_counts(self, recipients: Addresses, *, tenant: Id | None = None) -> list[int]:
        """Return the counts in the order of `recipients`, across tenants unless `tenant` is provided."""
        keys, tenant_id = _serialize_addresses(recipients, "recipients"), _validate_tenant(tenant)
        counts: list[int] = []
        for batch in map(list, batched(keys, MAX_BATCH_SIZE, strict=False)):
            counts += self._send_request(
                "POST", "/unread-counts", {"recipients": batch, "tenant": tenant_id}
            )["counts"]
        return counts

    def get_preferences(
        self, recipient: Pair, *, tenant: Id | None = None, locale: str | None = None
    ) -> Preferences:
        path = _build_preferences_path(recipient, tenant)
        return cast(Preferences, self._send_request("GET", path, locale=locale))

    def update_preferences(
        self, recipient: Pair, *, tenant: Id | None = None, **changes: Unpack[PreferenceChanges]
    ) -> Preferences:
        """Replace the provided preferences, keep the others, and return the result."""
        path, body = _build_preferences_path(recipient, tenant), dict(changes)
        # The server empties these two lists if they are omitted.
        if omitted_names := {"muted_categories", "muted_types"} - body.keys():
            stored = self._send_request("GET", path)
            body |= {name: stored[name] for name in omitted_names}
        return cast(Preferences, self._send_request("PUT", path, body))

    def get_recipient(self, recipient: Pair) -> StoredRecipient:
        """Return the directory entry, or raise NotFoundError."""
        return cast(StoredRecipient, self._send_request("GET", _build_recipient_path(recipient)))

    def list_groups(self, recipient: Pair) -> list[Member]:
        """Return the kind and id of each group, with the recipient's role in it, following pagination."""
        return self._list_memberships(_build_recipient_path(recipient, "groups"))

    def list_members(self, group: Pair) -> list[Member]:
        """Return all members, following pagination."""
        return self._list_memberships(_build_path("groups", *validate_pair(group, "group"), "members"))

    def put_recipients(self, *recipients: Recipient) -> None:
        self._send_batches("PUT", "/recipients", _serialize_entries(recipients, Recipient))

    def put_groups(self, *groups: Group) -> None:
        self._send_batches("PUT", "/groups", _serialize_entries(groups, Group))

    def put_resources(self, *resources: Resource) -> None:
        self._send_batches("PUT", "/resources", _serialize_entries(resources, Resource))

    def delete_recipients(self, *recipients: Pair) -> None:
        self._send_batches("DELETE", "/recipients", [serialize_pair(key, "recipient") for key in recipients])

    def delete_groups(self, *groups: Pair) -> None:
        self._send_batches("DELETE", "/groups", [serialize_pair(key, "group") for key in groups])

    def delete_resources(self, *resources: Pair) -> None:
        keys = [serialize_pair(key, "resource", "type") for key in resources]
        self._send_batches("DELETE", "/resources", keys)

    def change_members(self, group: Pair, *, add: Members = (), remove: Members = ()) -> None:
        """Apply `remove`, then `add`. The group is created if it does not exist."""
        path = _build_path("groups", *validate_pair(group, "group"), "members")
        added = serialize_members(add, "add")
        removed = [{"kind": item["kind"], "id": item["id"]} for item in serialize_members(remove, "remove")]
        for name, members in (("remove", removed), ("add", added)):
            for batch in map(list, batched(members, MAX_BATCH_SIZE, strict=False)):
                self._send_request("POST", path, {name: batch})

    def revoke_tokens(self, recipient: Pair) -> None:
        """Revoke every token issued to `recipient` so far."""
        path = _build_recipient_path(recipient, "revoke-tokens")
        self._send_request("POST", path, extra_timeout=MAX_REVOCATION_SECONDS)

    def export_recipient(self, recipient: Pair) -> dict[str, Any]:
        """Return all data that is stored about `recipient`."""
        return dict(self._send_request("GET", _build_recipient_path(recipient, "export")))

    def erase_recipient(self, recipient: Pair) -> Erasure:
        """Erase the recipient's data in all tenants, including from other recipients' notifications."""
        path = _build_recipient_path(recipient, "erase")
        return cast(Erasure, self._send_request("POST", path, extra_timeout=MAX_ERASURE_SECONDS))

    def delete_tenant(self, tenant: Id) -> TenantErasure:
        """Delete the tenant's notifications, events and mutes."""
        path = _build_path("tenants", validation.validate_id(tenant, "tenant"))
        return cast(TenantErasure, self._send_request("DELETE", path, extra_timeout=MAX_ERASURE_SECONDS))

    def _update_reference(self, ref: Pair, action: str, type: str | None, to: Addresses, tenant: Id) -> int:
        path = _build_path("references", *validate_pair(ref, "ref", "type"), action)
        body: dict[str, object] = {} if type is None else {"type": validation.validate_name(type, "type")}
        if to is not _ALL:
            body["to"] = _serialize_addresses(to, "to")
        if tenant is not _ALL:
            body["tenant"] = validation.validate_id(tenant, "tenant")
        return int(self._send_request("POST", path, body)["updated"])

    def _list_memberships(self, path: str) -> list[Member]:
        pages = self._iterate_pages(path, page_size=MAX_BATCH_SIZE)
        return [Member(item["kind"], item["id"], item["role"]) for page in pages for item in page["items"]]

    def _iterate_pages(self, path: str, **parameters: object) -> Iterator[Any]:
        yield (page := self._send_request("GET", path + _build_query(**parameters)))
        while cursor := page["next_cursor"]:
            yield (page := self._send_request("GET", path + _build_query(**parameters, cursor=cursor)))

    def _send_batches(self, method: str, path: str, entries: list[Any]) -> None:
        for batch in map(list, batched(entries, MAX_BATCH_SIZE, strict=False)):
            self._send_request(method, path, batch)

    def _send_request(
        self, method: str, path: str, body: object = None, extra_timeout: float = 0, locale: str | None = None
    ) -> Any:
        if locale is not None and not (locale.isascii() and locale.isprintable()):
            raise InvalidError("locale: must be printable ASCII")
        try:
            text = None if body is None else json.dumps(body, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InvalidError(f"the request body is not JSON serializable: {error}") from None
        if recording.recorder is not None:
            return recording.recorder.record_call(method, path, body)
        return self._transport.send_request(method, path, text, extra_timeout, locale)


def _serialize_entries(entries: Sequence[Any], entry_class: type) -> list[dict[str, Any]]:
    for entry in entries:
        if not isinstance(entry, entry_class):
            raise InvalidError(f"each argument must be a {entry_class.__name__}, not {type(entry).__name__}")
    return [entry.to_dict() for entry in entries]


def _serialize_addresses(addresses: Addresses, field: str) -> list[dict[str, Any]]:
    return [address._asdict() for address in parse_addresses(addresses, field)]


def _parse_outcome(entry: dict[str, Any]) -> Outcome:
    outcome = Outcome(entry["kind"], entry["id"], entry["outcome"])
    outcome.channels = tuple(
        ChannelOutcome(each["channel"], each["state"], each["reason"]) for each in entry.get("channels", ())
    )
    return outcome


def _validate_tenant(tenant: Id | None) -> str | None:
    return None if tenant is None else validation.validate_id(tenant, "tenant")


def _build_query(**parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return query and f"?{query}"


def _build_preferences_path(recipient: Pair, tenant: Id | None) -> str:
    return _build_recipient_path(recipient, "preferences") + _build_query(tenant=_validate_tenant(tenant))


def _build_recipient_path(recipient: Pair, *segments: str) -> str:
    return _build_path("recipients", *validate_pair(recipient, "recipient"), *segments)


def _build_event_path(event_id: Id) -> str:
    return _build_path("events", validation.validate_id(event_id, "event_id"))


def _build_path(*segments: str) -> str:
    return "".join(f"/{quote(segment, safe='')}" for segment in segments)
