"""One-click unsubscribe (RFC 8058). The token is the only credential, and no response is a redirect."""

from flask import Blueprint, Response, render_template, request

from tidings.channels.email.unsubscribe import UNSUBSCRIBE_PATH, UnsubscribeTokens, is_recipient_erased
from tidings.channels.labels import get_labels
from tidings.inbox.channel_preferences import Frequency, save_channel_settings
from tidings.inbox.commands import lock_inboxes
from tidings.web.runtime import get_catalog, get_runtime

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}

blueprint = Blueprint("unsubscribe", __name__, url_prefix=UNSUBSCRIBE_PATH, template_folder="templates")


@blueprint.route("/<token>", methods=["GET", "POST"])
def unsubscribe_recipient(token: str) -> Response:
    """Only a POST changes anything, because mail scanners follow every link."""
    catalog = get_catalog()
    with get_runtime().db.transaction() as conn:
        verified = UnsubscribeTokens(conn).verify_token(token)
        if verified and request.method == "POST":
            # The lock prevents an erasure from committing between the check and the save.
            lock_inboxes(conn, [verified.recipient])
        if verified and is_recipient_erased(conn, verified):
            verified = None
        if is_done := verified and request.method == "POST":
            save_channel_settings(
                conn, verified.recipient, {"channels": {"email": {"frequency": Frequency.OFF}}}
            )
    locale = verified.locale if verified else request.headers.get("Accept-Language", "")
    channel = catalog.channels.get("email")
    page = render_template(
        "unsubscribe.html",
        labels=get_labels(locale, catalog.default_locale),
        sender_name=channel.options["from"].name if channel else "",
        is_valid=bool(verified),
        is_done=is_done,
    )
    return Response(page, 200 if verified else 404, _HEADERS)
