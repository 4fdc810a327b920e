"""The channels page: each channel's backlog, its failing and failed deliveries, and retrying or resuming them."""

from flask import redirect, render_template, request, url_for
from werkzeug import Response

from tidings.catalog.model import WEBHOOK_KEY_PREFIX
from tidings.channels.limits import resume_channel
from tidings.channels.repository import retry_failed_deliveries, retry_failing_deliveries
from tidings.errors import NotFoundError
from tidings.ops.audit import OPS_PRINCIPAL, write_audit_record
from tidings.ops.backlog import read_channel_backlogs
from tidings.ops.channel_lists import list_failed_deliveries, list_failing_deliveries
from tidings.web.ops.parameters import PAGE_SIZE, parse_choice, parse_integer, parse_offset, parse_text
from tidings.web.runtime import get_catalog, get_runtime

_RETRY_FUNCTIONS = {"failed": retry_failed_deliveries, "failing": retry_failing_deliveries}


def show_channels() -> str:
    catalog, key = get_catalog(), _parse_channel() if request.args.get("channel") else None
    failing_offset, failed_offset = parse_offset("failing_page"), parse_offset("failed_page")
    with get_runtime().db.connect() as conn:
        backlogs = read_channel_backlogs(conn, catalog)
        deliveries = {
            each.key: {
                "failing": list_failing_deliveries(conn, each.key, failing_offset, PAGE_SIZE + 1),
                "failed": list_failed_deliveries(conn, each.key, failed_offset, PAGE_SIZE + 1),
            }
            for each in backlogs
            if key in (None, each.key)
        }
    return render_template(
        "ops/channels.html",
        backlogs=backlogs,
        key=key,
        deliveries=deliveries,
        retried_count=parse_integer("retried", -1),
    )


def submit_retry() -> Response:
    """Retry the delivery `delivery`, or else all of the channel's deliveries in `state`."""
    key, state = _parse_channel(), parse_choice("state", _RETRY_FUNCTIONS)
    delivery_id = parse_integer("delivery", -1)
    with get_runtime().db.transaction() as conn:
        retried_count = _RETRY_FUNCTIONS[state](conn, key, None if delivery_id < 0 else [delivery_id])
        if retried_count:
            scope = f"{state} deliveries: {retried_count}" if delivery_id < 0 else f"delivery:{delivery_id}"
            write_audit_record(conn, OPS_PRINCIPAL, "retry", f"{key}, {scope}")
    return redirect(url_for(".show_channels", channel=key, retried=retried_count), 303)


def submit_resumption() -> Response:
    key = _parse_channel()
    with get_runtime().db.transaction() as conn:
        if resume_channel(conn, key):
            write_audit_record(conn, OPS_PRINCIPAL, "resume", key)
    return redirect(url_for(".show_channels"), 303)


def _parse_channel() -> str:
    """Return the key in `channel`, or that of the webhook in `name`."""
    parameter = "name" if "name" in request.values else "channel"
    key = (WEBHOOK_KEY_PREFIX if parameter == "name" else "") + parse_text(parameter)
    if key not in get_catalog().channels_by_key:
        raise NotFoundError(f"{parameter}: is not a channel or webhook in the catalog")
    return key
