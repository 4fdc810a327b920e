"""Channel contexts and messages, for tests that call a transport without the queue."""

from dataclasses import replace
from datetime import datetime

from tests.support.catalogs import build_test_catalog
from tidings.channels.interface import ChannelContext
from tidings.channels.sample import build_sample_message
from tidings.domain import Recipient
from tidings.recipients.contacts import Contact
from tidings.settings import Settings

APP_URL = "https://shop.example"
RECIPIENT = Recipient("user", "ann-7")
TYPES = """
[categories.work]
label = { en = "Work", de = "Arbeit", ar = "العمل" }

[types.note]
category = "work"
args.title = { max_length = 1000 }
args.text = { max_length = 10000 }
link = "/notes/{id}"
title.en = "{title}"
body.en = "{text}"

[types.review]
category = "work"
args.due = { type = "datetime" }
link = "/reviews/{id}"
actions.start = { label = { en = "Start review", de = "Prüfung starten", ar = "بدء المراجعة" }, style = "primary", link = "/reviews/{id}/start" }
actions.decline = { label.en = "Decline" }
title = { en = "{actor} asked for a review", de = "{actor} bittet um eine Prüfung", ar = "طلب {actor} مراجعة" }
body = { en = "It is due on {due}.", de = "Fällig am {due}.", ar = "موعد التسليم {due}." }

[types.alert]
category = "work"
priority = "CRITICAL"
title.en = "New sign-in"
"""  # noqa: E501


def build_context(channel, catalog_text, db=None, **settings):
    catalog = build_test_catalog(f"{TYPES}\n{catalog_text}")
    return ChannelContext(
        catalog.channels[channel], catalog, Settings(**{"app_url": APP_URL} | settings), db, {}
    )


def build_note(title="Hello", text="A note for you."):
    return {"type": "note", "template_args": {"title": title, "text": text}}


def build_review(actor_name="Bao"):
    actor = {"latest_actor": {"id": "bao", "name": actor_name}, "actor_count": 1}
    return {"type": "review", "template_args": {"due": "2030-01-15T23:30:00+00:00"}, **actor}


def build_channel_message(context, address, *items, **fields):
    """`items` are results of build_note or build_review. Their reference ids count from 1."""
    message = build_sample_message(context, RECIPIENT, Contact(), address)
    record = message.notifications[0]._replace(
        category="work",
        ref_type="thing",
        imported_link=None,
        activity_at=datetime(2030, 1, 10, 9, 5),  # noqa: DTZ001 - records are naive UTC
    )
    records = tuple(
        record._replace(ref_id=str(number), template_key=item["type"], **item)
        for number, item in enumerate(items or [build_note()], 1)
    )
    return replace(message, notifications=records, **fields)
