"""Builds events and their fields for the presets' types.

`recipient` is an Inbox, a user id, an address or a list of addresses. Keyword arguments add or replace fields.
"""

import secrets
from datetime import UTC, datetime, timedelta

from tidings.domain import Recipient

ANN = Recipient("user", "ann-7")
ANN_NAME, ANN_AVATAR = "Ánn Quoßted", "/avatars/ann-7f3a.png"
ANN_ACTOR = {"id": ANN.id, "name": ANN_NAME, "avatar": ANN_AVATAR}
BOB_ACTOR = {"id": "bob", "name": "Bob"}
FAR_FUTURE = "2999-01-01T00:00:00Z"


def generate_id():
    return secrets.token_hex(8)


def from_now(**duration):
    return (datetime.now(UTC) + timedelta(**duration)).isoformat()


def build_user(user_id):
    return {"kind": "user", "id": user_id}


def build_message(recipient, text="Hello", /, **fields):
    """An event whose body contains `text`. Its type is open to the kind of an Inbox, and otherwise to users."""
    match getattr(recipient, "kind", "user"):
        case "user":
            content = {"type": "SYSTEM_ANNOUNCEMENT", "args": {"message": text}}
        case "account":
            content = {"type": "approval.result", "args": {"subject": text, "approved": True}}
        case _:
            content = {
                "type": "package.expiring",
                "args": {"package_name": text},
                "expires_at": from_now(days=9),
            }
    return {"to": _get_address(recipient), **content, **fields}


def build_system_notice(recipient, /, **fields):
    return {
        "type": "system.notice",
        "to": _get_address(recipient),
        "args": {"subject": "Maintenance"},
        **fields,
    }


def build_like(recipient, actor, listing_id="9", /, **fields):
    """`actor` is an actor object or a name. The id of a named actor is the name in lower case."""
    return {
        "type": "LISTING_FAVORITED",
        "to": _get_address(recipient),
        "ref": {"type": "LISTING", "id": listing_id},
        "actor": {"id": actor.lower(), "name": actor} if isinstance(actor, str) else actor,
        **fields,
    }


def build_inquiry(recipient, actor, text, /, **fields):
    """An aggregating event that bumps for a known actor too."""
    content = {
        "type": "INQUIRY_RECEIVED",
        "ref": {"type": "INQUIRY", "id": "9"},
        "args": {"listing_title": text},
    }
    return build_like(recipient, actor) | content | fields


def _get_address(recipient):
    return build_user(recipient) if isinstance(recipient, str) else getattr(recipient, "to", recipient)
