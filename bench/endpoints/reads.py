"""The routes that read an inbox of n rows."""

from collections.abc import Callable, Sequence
from typing import Any

from bench.checks import BenchError
from bench.endpoints.case import Case
from bench.load.http import send_requests
from bench.sampling import Samples
from bench.systems.seeding import UNREAD, RowState
from bench.systems.tidings import PATHS, Tidings

REQUESTS_PER_SAMPLE = 15
REGISTER_REFUND_SQL = """
    with refund as (select * from tidings.notifications where recipient_id = %s and ref_type = 'refund' limit 1),
         registered as (insert into tidings.resources select ref_type, ref_id from refund on conflict do nothing)
    select id from refund"""
OLDEST_READ = RowState(read_at="case when n = size then seeded_at end")
OLDEST_UNREAD = RowState(read_at="case when n < size then seeded_at end")
EXPIRED = RowState(expired_at="case when n < size then seeded_at end")
ARCHIVED = RowState(archived_at="case when n < size then seeded_at end")
SNOOZED = RowState(snoozed_until="case when n < size then seeded_at + interval '1 day' end")
_STATE_LABELS = {
    OLDEST_READ: ", only the oldest read",
    OLDEST_UNREAD: ", only the oldest unread",
    EXPIRED: ", all but one expired",
    ARCHIVED: ", all but one archived",
    SNOOZED: ", all but one snoozed",
    UNREAD: "",
}

Validator = Callable[[Any, int], bool]


def build_case(
    name: str,
    kind: str,
    path: str,
    is_valid: Validator,
    state: RowState = UNREAD,
    tenants: Sequence[str] = (),
    label: str = "",
) -> Case:
    """`path` may contain {id}, {recipient}, {cursor} (the middle of the inbox) and {last} (the last page of ten)."""

    async def measure_samples(system: Tidings, size: int) -> Samples:
        recipient_id = system.get_shared_inbox(kind, size, state)
        refund_id = system.query_scalar(REGISTER_REFUND_SQL, str(recipient_id)) if "{id}" in path else ""
        cursor = (await system.fetch_middle_cursor(recipient_id, size))[0] if "{cursor}" in path else ""
        formatted_path = path.format(id=refund_id, recipient=recipient_id, cursor=cursor, last=size // 10)
        request = system.build_inbox_request(recipient_id, formatted_path, kind, tenants=tenants)
        while True:
            result = await send_requests(system.port, [request] * REQUESTS_PER_SAMPLE)
            for response in result.responses:
                if not is_valid(response.parse_json(), size):
                    raise BenchError(f"invalid response for {size} rows: {response.body!r:.300}")
            yield (result.median_seconds,)

    return Case(name, f"`GET {PATHS[kind]}{path}`{label or _STATE_LABELS[state]}", measure_samples)


def has_item_count(count: int) -> Validator:
    return lambda body, _: len(body["items"]) == count


def has_total(fraction: float) -> Validator:
    return lambda body, size: (
        body["total"] == size * fraction and len(body["items"]) == min(size * fraction, 20)
    )


def has_full_count(body: Any, size: int) -> bool:
    return body["count"] == size


def has_count_of_one(body: Any, size: int) -> bool:
    return body["count"] == 1


CASES = (
    build_case("list", "user", "", has_item_count(20)),
    build_case("list-cursor", "user", "?cursor={cursor}", has_item_count(20)),
    build_case("list-last-page", "user", "?size=10&page={last}", has_item_count(10)),
    build_case("list-category", "user", "?category=ACCOUNT&size=8", has_item_count(8)),
    build_case("list-absent-type", "user", "?type=CREDIT_LOW", has_item_count(0)),
    build_case("list-rare-read", "user", "?read=true", has_item_count(1), OLDEST_READ),
    build_case("list-rare-unread", "user", "?read=false", has_item_count(1), OLDEST_UNREAD),
    build_case("list-expired", "user", "", has_item_count(1), EXPIRED),
    build_case("list-archived", "user", "", has_item_count(1), ARCHIVED),
    build_case("list-snoozed", "user", "", has_item_count(1), SNOOZED),
    build_case("archive-list", "user", "?archived=true", has_item_count(20), ARCHIVED),
    build_case("snoozed-list", "user", "?snoozed=true", has_item_count(20), SNOOZED),
    build_case("list-reference", "user", "?refType=LISTING&refId={recipient}-1", has_item_count(1)),
    build_case("count", "user", "/unread-count", has_full_count),
    build_case("count-expired", "user", "/unread-count", has_count_of_one, EXPIRED),
    build_case("count-archived", "user", "/unread-count", has_count_of_one, ARCHIVED),
    build_case("preferences", "user", "/preferences", lambda body, _: len(body["categories"]) == 6),
    build_case("admin-preferences", "account", "/preferences", lambda body, _: body["categories"]),
    build_case(
        "customer-preferences", "personal_customer", "/preferences", lambda body, _: body["categories"]
    ),
    build_case("admin-list", "account", "", has_total(1)),
    build_case("admin-last-page", "account", "?page_size=10&page={last}", has_item_count(10)),
    build_case("admin-filters", "account", "?category=sync&priority=HIGH&is_read=false", has_total(1 / 4)),
    build_case("admin-no-match", "account", "?category=approval&priority=HIGH", has_total(0)),
    build_case("admin-count", "account", "/unread-count", has_full_count),
    build_case("admin-summary", "account", "/unread-summary", lambda body, size: body["sync"] * 4 == size),
    build_case("admin-target", "account", "/{id}/target", lambda body, _: body["available"]),
    build_case("customer-list", "personal_customer", "", has_total(1)),
    build_case("customer-count", "personal_customer", "/unread-count", has_full_count),
)
