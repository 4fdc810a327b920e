"""Inserts rows directly into the Tidings tables. The triggers on `notifications` maintain the counters."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import msgspec
import psycopg

ROWS_PER_STATEMENT = 40_000
MIN_ROWS_TO_ANALYZE = 100  # fewer do not change the statistics

_BACK_OFFICE_ARGS = {"subject": "Quarterly stock report"}
_PACKAGE = ("package.expiring", "expiry", "HIGH", "package", {"package_name": "Pro yearly"})
# For each kind: type, category, priority, reference type and arguments. Rows cycle through these.
TYPES_BY_KIND = {
    "user": (
        ("PAYMENT_SUCCESS", "TRANSACTION", "NORMAL", "PAYMENT_ORDER", {"amount": 1500, "currency": "VND"}),
        ("LISTING_APPROVED", "LISTING", "NORMAL", "LISTING", {"listing_title": "Road bike, 54 cm"}),
        ("PACKAGE_EXPIRING", "TRANSACTION", "HIGH", "USER_PACKAGE", {"package_name": "Pro yearly"}),
        ("LISTING_EXPIRING", "LISTING", "NORMAL", "LISTING", {"listing_title": "Căn hộ 2 phòng ngủ"}),
        ("NEW_DEVICE_LOGIN", "ACCOUNT", "HIGH", "USER", {"device": "Firefox on Linux"}),
    ),
    "account": (
        ("system.notice", "system", "NORMAL", "system_config", _BACK_OFFICE_ARGS),
        ("approval.result", "approval", "NORMAL", "refund", {**_BACK_OFFICE_ARGS, "approved": True}),
        ("sync.failed", "sync", "HIGH", "integration", _BACK_OFFICE_ARGS),
        _PACKAGE,
    ),
    "personal_customer": (_PACKAGE,),
}


@dataclass(frozen=True, slots=True)
class RowState:
    """The state of seeded rows, as SQL expressions. `n` is 1 for the newest row and `size` for the oldest."""

    age: str = "n * interval '1 second'"
    read_at: str = "null"
    archived_at: str = "null"
    expired_at: str = "null"
    snoozed_until: str = "null"
    tenant: str = "null"


UNREAD = RowState()

_INSERT = """
insert into tidings.notifications (recipient_kind, recipient_id, type, category, priority, title, body,
    template_key, template_args, ref_type, ref_id, activity_at, created_at, read_at, archived_at, expired_at,
    snoozed_until, tenant)
select %(kind)s, id, t->>0, t->>1, t->>2, 'A stored title', 'The body as it read on the day it was sent.',
    t->>0, (t->4) || jsonb_strip_nulls(jsonb_build_object('amount', (t->4->'amount')::int + n + id)),
    t->>3, id || '-' || n, seeded_at - ({state.age}), seeded_at - ({state.age}), ({state.read_at})::timestamptz,
    ({state.archived_at})::timestamptz, ({state.expired_at})::timestamptz, ({state.snoozed_until})::timestamptz,
    {state.tenant}
from (select %(mix)s::jsonb as mix, %(inbox_size)s::int as size, %(seeded_at)s::timestamptz as seeded_at) parameters,
    generate_series(%(oldest)s::int, %(newest)s::int, -1) n,
    generate_series(%(first)s::int, %(last)s::int) id,
    lateral (select mix -> (n %% jsonb_array_length(mix)) as t) selected
order by n desc, id
"""


def seed_notifications(
    db: psycopg.Connection[Any], kind: str, ids: range, inbox_size: int, state: RowState = UNREAD
) -> None:
    """Insert `inbox_size` rows per id, interleaved across inboxes to mimic the heap order of real traffic."""
    [(seeded_at,)] = db.execute("select now()")
    parameters = {
        "kind": kind,
        "mix": msgspec.json.encode(TYPES_BY_KIND[kind]).decode(),
        "inbox_size": inbox_size,
        "seeded_at": seeded_at,
    }
    inboxes_per_statement = min(len(ids), 1000)
    rows_per_inbox = ROWS_PER_STATEMENT // inboxes_per_statement

    def insert_inboxes(firsts: range) -> None:
        with psycopg.connect(db.info.dsn, password=db.info.password, autocommit=True) as conn:
            conn.execute("set tidings.silent = on")  # suppresses the per-row entries in the change log
            for first, oldest in itertools.product(firsts, range(inbox_size, 0, -rows_per_inbox)):
                id_range = {"first": first, "last": min(first + inboxes_per_statement - 1, ids[-1])}
                age_range = {"oldest": oldest, "newest": max(oldest - rows_per_inbox + 1, 1)}
                conn.execute(_INSERT.format(state=state), parameters | id_range | age_range, prepare=False)

    firsts = ids[::inboxes_per_statement]
    thread_count = min(os.process_cpu_count() or 1, len(firsts))
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(insert_inboxes, (firsts[index::thread_count] for index in range(thread_count))))
    if len(ids) * inbox_size >= MIN_ROWS_TO_ANALYZE:
        db.execute("vacuum analyze")


def seed_group(db: psycopg.Connection[Any], kind: str, name: str, member_kind: str, ids: range) -> None:
    db.execute("insert into tidings.groups (kind, id) values (%s, %s) on conflict do nothing", [kind, name])
    db.execute(
        """insert into tidings.group_members (group_kind, group_id, member_kind, member_id, role)
        select %s, %s, %s, id, 'primary' from generate_series(%s::int, %s::int) id on conflict do nothing""",
        [kind, name, member_kind, ids[0], ids[-1]],
    )
    db.execute("analyze tidings.group_members")


def seed_directory(db: psycopg.Connection[Any], kind: str, ids: range) -> None:
    db.execute(
        """insert into tidings.recipients (kind, id, attributes)
        select %s, id, '{"account_type": "platform"}' from generate_series(%s::int, %s::int) id
        on conflict do nothing""",
        [kind, ids[0], ids[-1]],
    )
    db.execute("analyze tidings.recipients")
