"""The demo's two recipients, their initial notifications, and the event that each button publishes."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from tidings.domain import ACCOUNT, USER, Recipient
from tidings.recipients.directory import GroupEntry, Member, RecipientEntry, ResourceEntry

Event = dict[str, Any]

RECIPIENTS = {"seller": Recipient(USER, "demo-seller"), "office": Recipient(ACCOUNT, "demo-office")}
# The account has no account_type and only the demo group, so its token can access no real resource.
DIRECTORY = [RecipientEntry(*RECIPIENTS["office"])]
SHOP = ("shop", "demo-shop")
GROUPS = [GroupEntry(*SHOP, members=[Member(*RECIPIENTS["office"], "primary")])]
RESOURCES = [ResourceEntry("refund", "demo-refund", *SHOP)]
# The office's workspaces, by tenant id. The prefix keeps a real tenant's announcements from the demo's token.
ACME, GLOBEX = "demo-acme", "demo-globex"
TENANTS = {ACME: "Acme", GLOBEX: "Globex"}

_ACTOR_NAMES = ("Linh Trần", "Mateo Ruiz", "Wei Chen", "Amara Obi", "Sofia Rossi", "Noah Berg", "Priya Nair")
_LISTING_ARGS = {"listing_title": "Vintage road bike"}


@dataclass(frozen=True, slots=True)
class Button:
    user: str
    label: str
    hint: str
    make_event: Callable[[], Event]
    event_count: int = 1


def _make_event(
    user: str, type_name: str, args: Event, ref: tuple[str, str] | None = None, **extra: Any
) -> Event:
    reference = {"ref": {"type": ref[0], "id": ref[1]}} if ref else {}
    return {"type": type_name, "to": RECIPIENTS[user]._asdict(), "args": args, **reference, **extra}


def _generate_id() -> str:
    return str(random.randrange(100_000, 1_000_000))


def _make_actor(name: str | None = None) -> Event:
    return {"id": f"demo-{_generate_id()}", "name": name or random.choice(_ACTOR_NAMES)}


def _make_like() -> Event:
    return _make_event("seller", "LISTING_FAVORITED", _LISTING_ARGS, ("LISTING", "42"), actor=_make_actor())


def _make_inquiry(name: str | None = None) -> Event:
    return _make_event("seller", "INQUIRY_RECEIVED", _LISTING_ARGS, ("INQUIRY", "7"), actor=_make_actor(name))


def _make_payment() -> Event:
    price = {"amount": random.randrange(20, 400), "currency": "USD"}
    return _make_event("seller", "PAYMENT_SUCCESS", price, ("PAYMENT_ORDER", _generate_id()))


def _make_offer() -> Event:
    price = {"amount": random.randrange(150, 400)}
    return _make_event("seller", "DEMO_OFFER", price, ("OFFER", _generate_id()), actor=_make_actor())


def _make_approval() -> Event:
    result = {"subject": f"Refund for order {_generate_id()}", "approved": True}
    return _make_event("office", "approval.result", result, ("refund", "demo-refund"), tenant=ACME)


def _make_sync_failure() -> Event:
    return _make_event("office", "sync.failed", {"subject": "Warehouse stock"}, tenant=GLOBEX)


def _make_expiry_warning() -> Event:
    expiry = (datetime.now(UTC) + timedelta(minutes=1)).isoformat(timespec="seconds")
    return _make_event(
        "office", "package.expiring", {"package_name": "Fleet 50 GB"}, ("package", "9"), expires_at=expiry
    )


BUTTONS = {
    "like": Button("seller", "Like", "Aggregates by listing", _make_like),
    "pay": Button("seller", "Pay", "Localized currency format", _make_payment),
    "ask": Button("seller", "Ask a question", "Moves to the top, unread", _make_inquiry),
    "offer": Button("seller", "Make an offer", "Has action buttons", _make_offer),
    "crowd": Button("seller", "Like 50 times", "50 events, one notification", _make_like, event_count=50),
    "approve": Button("office", "Approve a refund", "For the tenant Acme", _make_approval),
    "sync": Button("office", "Fail a sync", "For the tenant Globex", _make_sync_failure),
    "expire": Button("office", "Expire a package", "For both, for one minute", _make_expiry_warning),
}


def make_initial_events() -> list[Event]:
    """The event ids are fixed, so reloading the page delivers no duplicates."""
    events = [
        _make_event("seller", "ACCOUNT_WELCOME", {"name": "Maya"}),
        _make_event("seller", "LISTING_APPROVED", _LISTING_ARGS, ("LISTING", "42")),
        _make_inquiry("Tomás Vidal"),
        _make_event("office", "system.notice", {"subject": "Maintenance on Sunday"}),
    ]
    return [{"event_id": f"demo-opening-{index}", **event} for index, event in enumerate(events)]
