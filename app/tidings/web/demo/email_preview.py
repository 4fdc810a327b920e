"""The e-mail for the demo seller's unread notifications, from the e-mail channel's own composer.

It is never sent. The demo declares no channel and its recipients have no address, so it cannot use TIDINGS_SMTP_URL.
"""

from dataclasses import replace
from math import inf

from tidings.addresses import Mailbox
from tidings.auth import Identity
from tidings.catalog.model import Catalog, Channel
from tidings.channels.email.composer import EmailComposer
from tidings.channels.interface import ChannelContext
from tidings.channels.sample import build_sample_message
from tidings.inbox.queries import PageRequest, list_notifications
from tidings.recipients.contacts import Contact
from tidings.web.demo.sample_data import RECIPIENTS
from tidings.web.runtime import Runtime

_DEFAULT_CHANNEL = Channel(name="email", options={"from": Mailbox("Marketplace", "no-reply@market.example")})


def render_email_preview(runtime: Runtime, catalog: Catalog, base_url: str, contact: Contact) -> str | None:
    """Return the HTML part, or None if nothing is unread. It uses the catalog's layout, if there is one."""
    recipient = RECIPIENTS["seller"]
    with runtime.db.connect() as conn:
        page = list_notifications(conn, catalog, Identity(recipient, None, inf), PageRequest(is_read=False))
    if not page.items:
        return None
    settings = replace(runtime.settings, url=base_url, app_url="https://market.example")
    context = ChannelContext(
        catalog.channels.get("email", _DEFAULT_CHANNEL), catalog, settings, runtime.db, {}
    )
    message = replace(
        build_sample_message(context, recipient, contact, "maya@market.example"),
        notifications=tuple(page.items),
        remaining_count=page.total - len(page.items),
    )
    return EmailComposer(context).compose_email(message).html
