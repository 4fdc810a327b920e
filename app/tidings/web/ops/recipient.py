"""One recipient's page: inbox, preferences, events and channel deliveries."""

from flask import render_template

from tidings.domain import NotificationStatus, Recipient
from tidings.errors import HostQueryError, NotFoundError
from tidings.inbox.notifications import render_text
from tidings.ops import notification_lists
from tidings.ops.audit import OPS_PRINCIPAL, write_audit_record
from tidings.ops.channel_lists import list_recipient_deliveries
from tidings.ops.explain.channels import describe_delivery
from tidings.ops.explain.explanation import build_explanation, format_address
from tidings.ops.search import resolve_recipient
from tidings.recipients.contacts import Contact, read_contacts
from tidings.web.ops import parameters
from tidings.web.runtime import get_catalog, get_runtime


def show_recipient() -> str:
    return _render_page(_resolve_recipient(), {})


def show_notification_text() -> str:
    """Responds with the page itself, so that no GET request returns a notification's text."""
    recipient, notification_id = _resolve_recipient(), parameters.parse_integer("notification", 0)
    db, catalog = get_runtime().db, get_catalog()
    with db.connect() as conn:
        if not (record := notification_lists.find_notification(conn, recipient, notification_id)):
            raise NotFoundError("notification: is not one of this recipient's notifications")
        subject = f"notification:{record.id} of {format_address(recipient)}"
        write_audit_record(conn, OPS_PRINCIPAL, "show text", subject)
    return _render_page(recipient, {record.id: render_text(record, catalog, catalog.default_locale)})


def _resolve_recipient() -> Recipient:
    entered, catalog = parameters.parse_recipient_parameters(), get_catalog()
    with get_runtime().db.connect() as conn:
        return resolve_recipient(conn, catalog, entered)


def _read_contact_details(recipient: Recipient) -> dict[str, str | None]:
    """By label. The e-mail address is masked, and of `chat_url`, a secret, only its presence is reported."""
    catalog = get_catalog()
    try:
        with get_runtime().db.transaction() as conn:
            contact = read_contacts(conn, catalog, recipient.kind, [recipient.id]).get(recipient, Contact())
    except HostQueryError as error:
        return {"Contact details": f"unavailable: {error}"}
    return {
        "Locale": contact.locale,
        "Time zone": contact.timezone,
        "E-mail": contact.email and f"{contact.email[0]}…@{contact.email.rpartition('@')[2]}",
        "Chat": contact.chat_url and "configured",
        **dict.fromkeys(contact.invalid_fields, "invalid in the host's query"),
    }


def _render_page(recipient: Recipient, texts_by_id: dict[int, tuple[str, str]]) -> str:
    db, catalog = get_runtime().db, get_catalog()
    status = parameters.parse_choice("status", list(NotificationStatus))
    offset, limit = parameters.parse_offset("inbox_page"), parameters.PAGE_SIZE + 1
    with db.connect() as conn:
        notifications = notification_lists.list_recipient_notifications(
            conn, recipient, status, offset, limit
        )
        deliveries = list_recipient_deliveries(
            conn, recipient, parameters.parse_offset("channel_page"), limit
        )
        unread_count = notification_lists.count_unread(conn, recipient)
    return render_template(
        "ops/recipient.html",
        recipient=recipient,
        explanation=build_explanation(db, catalog, None, recipient, parameters.parse_page()),
        contact_details=_read_contact_details(recipient),
        status=status,
        statuses=list(NotificationStatus),
        notifications=notifications,
        unread_count=unread_count,
        deliveries=deliveries,
        describe_delivery=describe_delivery,
        texts_by_id=texts_by_id,
    )
