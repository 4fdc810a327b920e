"""SQLAlchemy Core tables, for `Connection.execute_core`. A test compares them with a migrated database.

Only the tables that Core statements use are declared. Keys, defaults and comments are in the migrations' schema.sql.
"""

from typing import Any

import sqlalchemy
from sqlalchemy import BigInteger, Boolean, Column, DateTime, Integer, LargeBinary, Table, Text, Time, Uuid
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

metadata = sqlalchemy.MetaData(schema="tidings")

_JSON = JSONB(none_as_null=True)
_TIMESTAMP = DateTime(timezone=True)


def _define_table(table_name: str, /, **column_types: Any) -> Table:
    columns = (Column(name, column_type) for name, column_type in column_types.items())
    return Table(table_name, metadata, *columns)


unsubscribe_key = _define_table("unsubscribe_key", only_row=Boolean, key=LargeBinary)
outbox = _define_table("outbox", id=BigInteger, event_id=Text, body=Text, created_at=_TIMESTAMP)
outbox_receipts = _define_table(
    "outbox_receipts", source_row_id=BigInteger, created_at=_TIMESTAMP, event_id=Text
)
events = _define_table(
    "events",
    event_id=Text,
    id=BigInteger,
    type=Text,
    event_type=Text,
    state=Text,
    resolution=Text,
    is_duplicate=Boolean,
    reason=Text,
    body=Text,
    actor_id=Text,
    attempts=Integer,
    run_at=_TIMESTAMP,
    created_at=_TIMESTAMP,
    finished_at=_TIMESTAMP,
    queue=Text,
    tenant=Text,
)
pending_reads = _define_table("pending_reads", record_id=BigInteger, event_id=Text)
recipient_updates = _define_table(
    "recipient_updates",
    event_id=Text,
    record_id=BigInteger,
    recipient_kind=Text,
    recipient_id=Text,
    is_withdrawn=Boolean,
)
scheduled_addresses = _define_table(
    "scheduled_addresses", event_id=Text, kind=Text, id=Text, record_id=BigInteger, tenant=Text
)
cancelled_addresses = _define_table(
    "cancelled_addresses", id=Text, kind=Text, record_id=BigInteger, event_id=Text, created_at=_TIMESTAMP
)
chunks = _define_table(
    "chunks",
    id=BigInteger,
    event_id=Text,
    send_id=BigInteger,
    position=Integer,
    members=_JSON,
    attempts=Integer,
    run_at=_TIMESTAMP,
    queue=Text,
)
deliveries = _define_table(
    "deliveries",
    event_id=Text,
    recipient_kind=Text,
    recipient_id=Text,
    inbox_id=BigInteger,
    type=Text,
    outcome=Text,
    in_conflict=Boolean,
    notification_id=BigInteger,
    actor_kind=Text,
    actor_id=Text,
    created_at=_TIMESTAMP,
    is_imported=Boolean,
    tenant=Text,
)
announcements = _define_table(
    "announcements",
    kind=Text,
    number=BigInteger,
    event_id=Text,
    message=_JSON,
    created_at=_TIMESTAMP,
    tenant=Text,
)
channel_deliveries = _define_table(
    "channel_deliveries",
    id=BigInteger,
    inbox_id=BigInteger,
    notification_id=BigInteger,
    digest_id=BigInteger,
    created_at=_TIMESTAMP,
    due_at=_TIMESTAMP,
    run_at=_TIMESTAMP,
    bumped_at=_TIMESTAMP,
    finished_at=_TIMESTAMP,
    message_id=Uuid,
    attempts=Integer,
    is_deferred=Boolean,
    channel=Text,
    trigger=Text,
    state=Text,
    reason=Text,
    event_id=Text,
    type=Text,
    tenant=Text,
    failed_at=_TIMESTAMP,
    payload=_JSON,
)
channel_suspensions = _define_table(
    "channel_suspensions", channel=Text, url_hash=LargeBinary, failure=Text, ends_at=_TIMESTAMP
)
suppressed_addresses = _define_table(
    "suppressed_addresses",
    inbox_id=BigInteger,
    channel=Text,
    address_hash=LargeBinary,
    reason=Text,
    created_at=_TIMESTAMP,
)
push_subscriptions = _define_table(
    "push_subscriptions",
    endpoint=Text,
    recipient_kind=Text,
    recipient_id=Text,
    p256dh=Text,
    auth=Text,
    tenants=ARRAY(Text),
    updated_at=_TIMESTAMP,
    retry_at=_TIMESTAMP,
)
kinds = _define_table(
    "kinds",
    kind=Text,
    listed_types=ARRAY(Text),
    listed_are_open=Boolean,
    uses_directory=Boolean,
    announced=BigInteger,
    has_uuid_ids=Boolean,
    tenant_announced=BigInteger,
    min_version=BigInteger,
)
inboxes = _define_table(
    "inboxes",
    id=BigInteger,
    recipient_kind=Text,
    recipient_id=Text,
    version=BigInteger,
    due_at=_TIMESTAMP,
    announced=BigInteger,
    muted_categories=ARRAY(Text),
    muted_types=ARRAY(Text),
    tokens_revoked_at=_TIMESTAMP,
    created_at=_TIMESTAMP,
    tenant_announced=BigInteger,
    channel_preferences=_JSON,
    quiet_start=Time,
    quiet_end=Time,
    timezone=Text,
    has_muted_references=Boolean,
    erased_at=_TIMESTAMP,
)
inbox_tenants = _define_table(
    "inbox_tenants",
    inbox_id=BigInteger,
    tenant=Text,
    announced=BigInteger,
    muted_categories=ARRAY(Text),
    muted_types=ARRAY(Text),
    channel_preferences=_JSON,
)
notifications = _define_table(
    "notifications",
    id=BigInteger,
    recipient_kind=Text,
    recipient_id=Text,
    type=Text,
    category=Text,
    priority=Text,
    icon=Text,
    title=Text,
    body=Text,
    template_key=Text,
    template_args=_JSON,
    ref_type=Text,
    ref_id=Text,
    is_read=Boolean,
    read_at=_TIMESTAMP,
    seen_at=_TIMESTAMP,
    archived_at=_TIMESTAMP,
    snoozed_until=_TIMESTAMP,
    expired_at=_TIMESTAMP,
    swept_at=_TIMESTAMP,
    place=Text,
    due_at=_TIMESTAMP,
    aggregation_key=Text,
    actor_count=Integer,
    actors=_JSON,
    last_actor_at=_TIMESTAMP,
    arrived_version=BigInteger,
    activity_at=_TIMESTAMP,
    created_at=_TIMESTAMP,
    updated_at=_TIMESTAMP,
    stays_read=Boolean,
    prior_read_at=_TIMESTAMP,
    prior_seen_at=_TIMESTAMP,
    prior_archived_at=_TIMESTAMP,
    prior_woken_at=_TIMESTAMP,
    prior_action=Text,
    prior_action_at=_TIMESTAMP,
    tenant=Text,
    completed_action=Text,
    imported_link=Text,
)
notification_actors = _define_table(
    "notification_actors",
    notification_id=BigInteger,
    actor_kind=Text,
    actor_id=Text,
    name=Text,
    avatar=Text,
    args=_JSON,
    events=Integer,
    created_at=_TIMESTAMP,
    bumped_at=_TIMESTAMP,
    expires_at=_TIMESTAMP,
    published_at=_TIMESTAMP,
)
muted_references = _define_table(
    "muted_references", inbox_id=BigInteger, tenant=Text, ref_type=Text, ref_id=Text, created_at=_TIMESTAMP
)
collapse_keys = _define_table(
    "collapse_keys",
    inbox_id=BigInteger,
    key=Text,
    tenant=Text,
    notification_id=BigInteger,
    event_id=Text,
    record_id=BigInteger,
    updated_at=_TIMESTAMP,
    arrival_event_id=Text,
)
throttle_entries = _define_table(
    "throttle_entries",
    id=BigInteger,
    inbox_id=BigInteger,
    key=Text,
    published_at=_TIMESTAMP,
    window_ends_at=_TIMESTAMP,
    tenant=Text,
)
counters = _define_table(
    "counters",
    inbox_id=BigInteger,
    place=Text,
    type=Text,
    category=Text,
    priority=Text,
    total=Integer,
    unread=Integer,
    unseen=Integer,
    tenant=Text,
)
changes = _define_table(
    "changes",
    inbox_id=BigInteger,
    version=BigInteger,
    change=Text,
    ids=ARRAY(BigInteger),
    created_at=_TIMESTAMP,
    tenant=Text,
)
recipients = _define_table(
    "recipients",
    kind=Text,
    id=Text,
    enabled=Boolean,
    deleted=Boolean,
    locale=Text,
    attributes=_JSON,
    email=Text,
    timezone=Text,
    chat_url=Text,
)
groups = _define_table("groups", kind=Text, id=Text, enabled=Boolean)
group_members = _define_table(
    "group_members", group_kind=Text, group_id=Text, member_kind=Text, member_id=Text, role=Text
)
resources = _define_table("resources", type=Text, id=Text, group_kind=Text, group_id=Text)
catalog = _define_table("catalog", only_row=Boolean, revision=BigInteger, sources=_JSON, stored_at=_TIMESTAMP)
scheduled_runs = _define_table(
    "scheduled_runs",
    name=Text,
    due_at=_TIMESTAMP,
    started_at=_TIMESTAMP,
    finished_at=_TIMESTAMP,
    result=Text,
    next_run_at=_TIMESTAMP,
)
audit_log = _define_table(
    "audit_log",
    id=BigInteger,
    principal=Text,
    action=Text,
    subject=Text,
    request_id=Text,
    created_at=_TIMESTAMP,
)
notification_counts = _define_table(
    "notification_counts",
    unit=Text,
    starts_at=_TIMESTAMP,
    channel=Text,
    type=Text,
    **dict.fromkeys(("delivered", "read", "acted", "muted", "failed"), BigInteger),
)
redaction_queue = _define_table("redaction_queue", event_id=Text, id=BigInteger)
issuer_clock_skews = _define_table("issuer_clock_skews", seconds=Integer, observed_at=_TIMESTAMP)
login_throttle = _define_table("login_throttle", only_row=Boolean, state=_JSON)
