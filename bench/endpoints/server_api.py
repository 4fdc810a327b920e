"""The server API's access to an inbox of n rows, and to the directory."""

from typing import Any

from bench.checks import BenchError, assert_equal
from bench.config import SMALL_INBOX_SIZE
from bench.endpoints.case import Case
from bench.endpoints.reads import REQUESTS_PER_SAMPLE, Validator, has_item_count, has_total
from bench.load.http import build_request, send_requests
from bench.sampling import Samples
from bench.systems.seeding import seed_group, seed_notifications
from bench.systems.tidings import Tidings
from bench.workload import allocate_ids

RECIPIENT_PATH = "/api/v1/recipients/user/{id}"
MAX_RECIPIENTS = 1000


async def _repeat_request(
    system: Tidings, method: str, path: str, body: Any, is_valid: Validator, size: int
) -> Samples:
    request = build_request(method, path, system.producer_headers, body)
    while True:
        result = await send_requests(system.port, [request] * REQUESTS_PER_SAMPLE)
        for response in result.responses:
            if not is_valid(response.parse_json(), size):
                raise BenchError(f"invalid response for {size} rows: {response.body!r:.300}")
        yield (result.median_seconds,)


def build_recipient_case(name: str, method: str, suffix: str, is_valid: Validator, body: Any = None) -> Case:
    async def measure_samples(system: Tidings, size: int) -> Samples:
        path = RECIPIENT_PATH.format(id=system.get_shared_inbox("user", size)) + suffix
        async for sample in _repeat_request(system, method, path, body, is_valid, size):
            yield sample

    return Case(name, f"`{method} {RECIPIENT_PATH}{suffix}`", measure_samples)


def build_counts_case(name: str, recipient_count: int) -> Case:
    async def measure_samples(system: Tidings, size: int) -> Samples:
        ids = [system.get_shared_inbox("user", size)]
        if recipient_count > 1:
            seed_notifications(system.db, "user", other_ids := allocate_ids(recipient_count - 1), 1)
            ids += other_ids
        body = {"recipients": [{"kind": "user", "id": recipient_id} for recipient_id in ids]}
        expected = {"counts": [size] + [1] * (recipient_count - 1)}
        async for sample in _repeat_request(
            system, "POST", "/api/v1/unread-counts", body, lambda response, _: response == expected, size
        ):
            yield sample

    return Case(
        name, f"`POST /api/v1/unread-counts` for {recipient_count:,}, one with n rows", measure_samples
    )


def build_item_case(name: str, description: str, action: str | None) -> Case:
    """Deletes one notification, or applies `action` to its reference for its recipient."""

    async def measure_samples(system: Tidings, size: int) -> Samples:
        while True:
            recipient_id = system.create_inbox("user", size)
            body = {"to": {"kind": "user", "id": recipient_id}} if action else None
            for item_id in system.sample_notification_ids("user", recipient_id, SMALL_INBOX_SIZE):
                path = f"{RECIPIENT_PATH.format(id=recipient_id)}/notifications/{item_id}"
                if action:
                    query = "update tidings.notifications set ref_type = 'LISTING', ref_id = 'n' || id where id = %s"
                    system.db.execute(query, [item_id])
                    path = f"/api/v1/references/LISTING/n{item_id}/{action}"
                expected = await system.fetch_unread_count(recipient_id) - 1
                response = await system.call_api("POST" if action else "DELETE", path, body)
                assert_equal(await system.fetch_unread_count(recipient_id), expected, "the unread count")
                yield (response.seconds,)

    return Case(name, description, measure_samples)


async def measure_members(system: Tidings, size: int) -> Samples:
    ids = allocate_ids(size)
    seed_group(system.db, "topic", str(ids[0]), "user", ids)
    path = f"/api/v1/groups/topic/{ids[0]}/members?page_size=20"
    async for sample in _repeat_request(system, "GET", path, None, has_item_count(20), size):
        yield sample


async def measure_groups(system: Tidings, size: int) -> Samples:
    [recipient_id] = allocate_ids(1)
    system.db.execute(
        "insert into tidings.group_members select 'topic', n, 'user', %s from generate_series(1, %s::int) n",
        [str(recipient_id), size],
    )
    system.db.execute("analyze tidings.group_members")
    path = f"{RECIPIENT_PATH.format(id=recipient_id)}/groups?page_size=20"
    async for sample in _repeat_request(system, "GET", path, None, has_item_count(20), size):
        yield sample


def has_muted_type(body: Any, _size: int) -> bool:
    return body["muted_types"] == ["UPGRADE_PROMPT"]


CASES = (
    build_recipient_case("server-list", "GET", "/notifications", has_total(1)),
    build_recipient_case("server-list-tenant", "GET", "/notifications?tenant=acme", has_total(1)),
    build_recipient_case(
        "server-preferences", "GET", "/preferences", lambda body, _: len(body["categories"]) == 6
    ),
    build_recipient_case(
        "server-put-preferences", "PUT", "/preferences", has_muted_type, {"muted_types": ["UPGRADE_PROMPT"]}
    ),
    build_recipient_case("server-recipient", "GET", "", lambda body, _: body["enabled"]),
    build_counts_case("server-count", 1),
    build_counts_case("server-counts", MAX_RECIPIENTS),
    build_item_case("server-delete", f"`DELETE {RECIPIENT_PATH}/notifications/{{id}}`", None),
    *(
        build_item_case(
            f"server-{action}-to", f"`POST /api/v1/references/{{type}}/{{id}}/{action}` with `to`", action
        )
        for action in ("read", "withdraw")
    ),
    Case("server-members", "`GET /api/v1/groups/topic/{id}/members` of n", measure_members, "group_size"),
    Case("server-groups", f"`GET {RECIPIENT_PATH}/groups` of n", measure_groups, "group_size"),
)
