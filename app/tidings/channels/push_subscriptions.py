"""The tables `push_subscriptions` and `push_receipts`, and the allowlist of endpoints."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase

from psycopg.rows import class_row
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from tidings.db.database import Connection
from tidings.db.tables import push_subscriptions
from tidings.domain import Recipient
from tidings.errors import InvalidError
from tidings.inbox.access import open_inbox
from tidings.inbox.commands import lock_inboxes
from tidings.settings import Settings
lazy from tidings.auth import Identity

MAX_SUBSCRIPTIONS = 10  # per recipient
MAX_ENDPOINT_LENGTH = 2048
RECEIPT_RETENTION = timedelta(days=30)  # as long as a failed delivery can be retried

# Stricter than a URL, so that no parser can find another host in it.
_ENDPOINT = re.compile(r"https://([a-z0-9][a-z0-9.-]*)(?::([1-9][0-9]{0,4}))?(/[!$-\[\]-~]*)")
_LIST_SUBSCRIBED = """
    SELECT kind, id FROM unnest(%s::text[], %s::text[]) AS requested (kind, id), tidings.find_push_subscriber(kind, id)
"""
# Those that failed come last, so that their timeouts cannot starve the others.
_LIST_FOR_MESSAGE = """
    SELECT endpoint, p256dh, auth, greatest(date_part('epoch', retry_at - now()), 0) AS delay_seconds,
           EXISTS (SELECT FROM tidings.push_receipts WHERE endpoint = s.endpoint AND message_id = %(message_id)s::uuid)
               AS has_receipt
    FROM tidings.push_subscriptions s
    WHERE (recipient_id, recipient_kind) = (%(id)s, %(kind)s)
      AND (%(tenant)s::text IS NULL OR %(tenant)s = ANY (tenants))
    ORDER BY retry_at NULLS FIRST
"""
_STORE_RECEIPTS = """
    WITH pruned AS (
        DELETE FROM tidings.push_receipts WHERE endpoint = ANY (%(endpoints)s) AND created_at < now() - %(retention)s)
    INSERT INTO tidings.push_receipts (endpoint, message_id)
    SELECT endpoint, %(id)s::uuid FROM tidings.push_subscriptions WHERE endpoint = ANY (%(endpoints)s) FOR KEY SHARE
    ON CONFLICT DO NOTHING
"""

_columns = push_subscriptions.c


@dataclass(frozen=True, slots=True)
class PushSubscription:
    endpoint: str = field(repr=False)
    p256dh: str = field(repr=False)
    auth: str = field(repr=False)
    delay_seconds: float = 0  # until its Retry-After has elapsed
    has_receipt: bool = False  # it has accepted the message for which it was listed


def split_endpoint(endpoint: str, settings: Settings) -> tuple[str, str]:
    """Return the origin and the request target. Raise InvalidError unless it is HTTPS at an allowed host."""
    match = _ENDPOINT.fullmatch(endpoint) if len(endpoint) <= MAX_ENDPOINT_LENGTH else None
    if not match or int(port := match[2] or "443") > 65535:
        message = (
            f"must be an https URL of at most {MAX_ENDPOINT_LENGTH} characters, with no user name or fragment"
        )
        raise InvalidError.from_field("endpoint", message)
    host, address = match[1], f"{match[1]}:{port}"
    if not any(fnmatchcase(address if ":" in each else host, each) for each in settings.web_push_hosts):
        raise InvalidError.from_field("endpoint", "is not at a push service in TIDINGS_WEB_PUSH_HOSTS")
    return f"https://{address.removesuffix(':443')}", match[3]


def save_subscription(conn: Connection, identity: Identity, subscription: PushSubscription) -> None:
    """Take the endpoint from any previous owner. Beyond MAX_SUBSCRIPTIONS, the least recently saved is deleted.

    Requires a transaction: with the inbox locked, a concurrent revocation either rejects it or deletes its row.
    """
    lock_inboxes(conn, [recipient := identity.recipient])
    open_inbox(conn, identity)
    values = {
        "recipient_kind": recipient.kind,
        "recipient_id": recipient.id,
        "p256dh": subscription.p256dh,
        "auth": subscription.auth,
        "tenants": identity.scope.granted_tenants,
        "updated_at": func.now(),
    }
    row = insert(push_subscriptions).values(endpoint=subscription.endpoint, **values)
    conn.execute_core(row.on_conflict_do_update(index_elements=[_columns.endpoint], set_=values))
    newest_first = (
        select(_columns.endpoint).where(_is_owned_by(recipient)).order_by(_columns.updated_at.desc())
    )
    is_excess = _columns.endpoint.in_(newest_first.offset(MAX_SUBSCRIPTIONS))
    conn.execute_core(delete(push_subscriptions).where(_is_owned_by(recipient), is_excess))


def delete_subscriptions(
    conn: Connection, recipient: Recipient, endpoints: Collection[str] | None = None
) -> None:
    """Delete all of the recipient's subscriptions, or those of them in `endpoints`."""
    statement = delete(push_subscriptions).where(_is_owned_by(recipient))
    conn.execute_core(statement if endpoints is None else statement.where(_columns.endpoint.in_(endpoints)))


def remove_tenant_grants(conn: Connection, tenant: str) -> None:
    """The subscriptions remain, for their other tenants and for notifications without one."""
    statement = update(push_subscriptions).where(_columns.tenants.contains([tenant]))
    conn.execute_core(statement.values(tenants=func.array_remove(_columns.tenants, tenant)))


def describe_subscriptions(conn: Connection, recipient: Recipient) -> list[dict[str, object]]:
    """Omits the browser's keys."""
    query = select(*_columns["endpoint", "tenants", "updated_at"]).where(_is_owned_by(recipient))
    return conn.execute_core(query.order_by(_columns.updated_at), dict).fetchall()


def filter_subscribed(conn: Connection, recipients: Collection[Recipient]) -> list[Recipient]:
    params = [each.kind for each in recipients], [each.id for each in recipients]
    return [Recipient(*row) for row in conn.execute(_LIST_SUBSCRIBED, params)]


def list_subscriptions(
    conn: Connection, recipient: Recipient, tenant: str | None, message_id: str
) -> list[PushSubscription]:
    """Return the subscriptions whose token granted `tenant`."""
    params = recipient._asdict() | {"tenant": tenant, "message_id": message_id}
    return conn.cursor(row_factory=class_row(PushSubscription)).execute(_LIST_FOR_MESSAGE, params).fetchall()


def defer_subscription(conn: Connection, endpoint: str, seconds: float) -> None:
    retry_at = func.greatest(_columns.retry_at, func.now() + timedelta(seconds=seconds))
    conn.execute_core(
        update(push_subscriptions).where(_columns.endpoint == endpoint).values(retry_at=retry_at)
    )


def store_receipts(conn: Connection, endpoints: Iterable[str], message_id: str) -> None:
    """Also prunes the old receipts of these endpoints."""
    conn.execute(
        _STORE_RECEIPTS, {"endpoints": [*endpoints], "id": message_id, "retention": RECEIPT_RETENTION}
    )


def _is_owned_by(recipient: Recipient) -> ColumnElement[bool]:
    return (_columns.recipient_id == recipient.id) & (_columns.recipient_kind == recipient.kind)
