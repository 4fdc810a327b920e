"""Reads and changes of an inbox whose n rows belong to several tenants, and the deletion of a tenant."""

from bench.checks import assert_equal
from bench.endpoints.case import Case
from bench.endpoints.reads import build_case, has_full_count, has_item_count
from bench.systems.seeding import RowState
from bench.systems.tidings import Tidings, build_envelope
from bench.workload import TENANTS, allocate_ids

FIRST, SECOND = TENANTS[:2]
SPREAD = RowState(tenant=f"'tenant-' || mod(n, {len(TENANTS)})")
# The worst case for a scan in list order: every other row precedes those of the selected tenant.
OLDEST_IN_FIRST = RowState(tenant=f"case when n > size - 20 then '{FIRST}' else '{SECOND}' end")


async def _measure_read_all(system: Tidings, size: int) -> float:
    user = system.create_inbox("user", size, OLDEST_IN_FIRST)
    response = await system.call_inbox(user, f"/read-all?tenant={FIRST}", method="POST", tenants=TENANTS)
    assert_equal(response.parse_json(), {"updated": 20}, "the response")
    return response.seconds


async def _measure_announcement(system: Tidings, size: int) -> float:
    user = system.create_inbox("user", size, SPREAD)
    tenant = f"announced-{user}"
    envelope = build_envelope(system.workload.generate_group_event(), {"kind": "everyone", "id": "user"})
    await system.publish_all([envelope | {"tenant": tenant}])
    response = await system.call_inbox(user, "/unread-count", tenants=(tenant, *TENANTS[1:]))
    assert_equal(response.parse_json()["tenants"][tenant], 1, "the tenant's count")
    return response.seconds


async def _measure_deletion(system: Tidings, count: int) -> float:
    users = allocate_ids(1000)
    tenant = f"deleted-{users[0]}"
    await system.publish_all(
        build_envelope(event) | {"tenant": tenant} for event in system.workload.generate_events(count, users)
    )
    response = await system.call_api("DELETE", f"/api/v1/tenants/{tenant}")
    assert_equal(response.parse_json(), {"notifications": count, "events": count}, "the response")
    return response.seconds


CASES = (
    build_case(
        "tenants-count", "user", "/unread-count", has_full_count, SPREAD, TENANTS, ", over 100 tenants"
    ),
    build_case("tenants-list", "user", "", has_item_count(20), SPREAD, TENANTS, ", over 100 tenants"),
    build_case(
        "tenant-list",
        "user",
        f"?tenant={FIRST}",
        has_item_count(20),
        OLDEST_IN_FIRST,
        TENANTS,
        ", the oldest 20",
    ),
    Case("tenant-read-all", "`POST …/read-all?tenant=`, the oldest 20", _measure_read_all, isolated=True),
    Case(
        "tenant-announcement",
        "the first count after a tenant's announcement",
        _measure_announcement,
        isolated=True,
    ),
    Case("tenant-delete", "`DELETE /api/v1/tenants/{id}` with n events", _measure_deletion, isolated=True),
)
