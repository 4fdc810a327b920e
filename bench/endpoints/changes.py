"""The routes that change an inbox of n rows."""

from datetime import UTC, datetime, timedelta

from bench.checks import assert_equal
from bench.endpoints.case import Case, start_empty
from bench.load.http import send_requests
from bench.sampling import Samples
from bench.systems.seeding import UNREAD, RowState, seed_notifications
from bench.systems.tidings import PATHS, Tidings

REQUESTS_PER_SAMPLE = 5
READ = RowState(read_at="seeded_at")
ACTION_PAIRS = (("read", "unread"), ("archive", "unarchive"), ("snooze", "unsnooze"), ("mute", "unmute"))
BULK_ACTIONS = (("read-all", 0), ("seen", 1), ("archive-read", 0, READ))
NAME_PREFIXES = {"user": "", "account": "admin-", "personal_customer": "customer-"}
TOMORROW = (datetime.now(UTC) + timedelta(days=1)).isoformat()


def get_write_method(kind: str) -> str:
    return "POST" if kind == "user" else "PUT"


async def _count_muted_references(system: Tidings, recipient_id: int, kind: str) -> int:
    preferences = (await system.call_inbox(recipient_id, "/preferences", kind)).parse_json()
    return len(preferences["mutedRefs" if kind == "user" else "muted_refs"])


def build_item_case(kind: str, timed_action: str, actions: tuple[str, str]) -> Case:
    """`actions` are an action on one notification and its inverse, which restores the shared inbox."""
    method = get_write_method(kind)
    fetch_count, delta = (
        (_count_muted_references, 1) if "mute" in actions else (Tidings.fetch_unread_count, -1)
    )

    async def measure_samples(system: Tidings, size: int) -> Samples:
        recipient_id = system.get_shared_inbox(kind, size)
        ids = system.sample_notification_ids(kind, recipient_id, REQUESTS_PER_SAMPLE)
        initial_count = await fetch_count(system, recipient_id, kind)
        while True:
            seconds = {}
            for action, expected in zip(
                actions, (initial_count + delta * len(ids), initial_count), strict=True
            ):
                body = {"until": TOMORROW} if action == "snooze" else None
                requests = [
                    system.build_inbox_request(recipient_id, f"/{id_}/{action}", kind, method, body)
                    for id_ in ids
                ]
                seconds[action] = (await send_requests(system.port, requests)).median_seconds
                assert_equal(
                    await fetch_count(system, recipient_id, kind), expected, f"the count after {action}"
                )
            yield (seconds[timed_action],)

    return Case(
        NAME_PREFIXES[kind] + timed_action, f"`{method} {PATHS[kind]}/{{id}}/{timed_action}`", measure_samples
    )


def build_deletion_case(kind: str) -> Case:
    async def measure_once(system: Tidings, size: int) -> float:
        recipient_id = system.get_shared_inbox(kind, size)
        seed_notifications(system.db, kind, range(recipient_id, recipient_id + 1), 1)
        id_ = system.query_scalar("select max(id) from tidings.notifications")
        response = await system.call_inbox(recipient_id, f"/{id_}", kind, "DELETE")
        assert_equal(await system.fetch_unread_count(recipient_id, kind), size, "the unread count")
        return response.seconds

    return Case(f"{NAME_PREFIXES[kind]}delete", f"`DELETE {PATHS[kind]}/{{id}}`", measure_once)


def build_preferences_case(kind: str) -> Case:
    key = "mutedTypes" if kind == "user" else "muted_types"
    muted_types = ["LISTING_EXPIRING" if kind == "user" else "package.expiring"]

    async def measure_once(system: Tidings, size: int) -> float:
        recipient_id = system.get_shared_inbox(kind, size)
        for types in (muted_types, []):
            response = await system.call_inbox(recipient_id, "/preferences", kind, "PUT", {key: types})
            assert_equal(response.parse_json()[key], types, "the muted types")
        return response.seconds

    return Case(f"{NAME_PREFIXES[kind]}put-preferences", f"`PUT {PATHS[kind]}/preferences`", measure_once)


def build_bulk_case(kind: str, action: str, unread_fraction: float, state: RowState = UNREAD) -> Case:
    """An action on all n notifications, after which `unread_fraction` of them are unread."""
    method = get_write_method(kind)

    async def measure_once(system: Tidings, size: int) -> float:
        recipient_id = system.create_inbox(kind, size, state)
        response = await system.call_inbox(recipient_id, f"/{action}", kind, method)
        assert_equal(response.parse_json(), {"updated": size}, "the response")
        unread_count = await system.fetch_unread_count(recipient_id, kind)
        assert_equal(unread_count, size * unread_fraction, "the unread count")
        return response.seconds

    return Case(
        NAME_PREFIXES[kind] + action, f"`{method} {PATHS[kind]}/{action}`", measure_once, setup=start_empty
    )


async def _measure_reference_read(system: Tidings, size: int) -> Samples:
    while True:
        user = system.create_inbox("user", size)
        for item in (await system.call_inbox(user)).parse_json()["items"]:
            body = {name: item[name] for name in ("refType", "refId")}
            response = await system.call_inbox(user, "/read-all", method="POST", body=body)
            assert_equal(response.parse_json(), {"updated": 1}, "the response")
            yield (response.seconds,)


async def _measure_count_after_expiry(system: Tidings, size: int) -> float:
    user = system.create_inbox("user", size)
    system.db.execute(
        "update tidings.notifications set expired_at = now() where recipient_id = %s", [str(user)]
    )
    response = await system.call_inbox(user, "/unread-count")
    assert_equal(response.parse_json()["count"], 0, "the unread count")
    return response.seconds


CASES = (
    *(build_item_case(kind, action, pair) for kind in PATHS for pair in ACTION_PAIRS for action in pair),
    *map(build_deletion_case, PATHS),
    *map(build_preferences_case, PATHS),
    Case("read-reference", f"`POST {PATHS['user']}/read-all` with a reference", _measure_reference_read),
    *(build_bulk_case(kind, *action) for kind in PATHS for action in BULK_ACTIONS),
    Case(
        "count-after-expiry",
        "the first count after all n expire",
        _measure_count_after_expiry,
        setup=start_empty,
    ),
)
