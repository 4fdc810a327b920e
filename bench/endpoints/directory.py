"""The directory's routes, and read and withdrawal by reference."""

from collections.abc import Callable
from typing import Any

from bench.checks import assert_equal
from bench.endpoints.case import Case
from bench.systems.tidings import Tidings
from bench.workload import allocate_ids

MAX_ENTRIES = 10_000
MAX_MEMBERS = 100_000  # close to the size limit of a request


def _build_recipients(ids: range) -> list[dict[str, Any]]:
    return [{"kind": "user", "id": entry_id} for entry_id in ids]


def _build_groups(ids: range) -> list[dict[str, Any]]:
    return [{"kind": "topic", "id": entry_id} for entry_id in ids]


def _build_resources(ids: range) -> list[dict[str, Any]]:
    return [{"type": "refund", "id": entry_id} for entry_id in ids]


def build_bulk_case(
    table: str, build_entries: Callable[[range], object], method: str, condition: str = "true"
) -> Case:
    async def measure_once(system: Tidings, count: int) -> float:
        body, count_sql = (
            build_entries(allocate_ids(count)),
            f"select count(*) from tidings.{table} where {condition}",
        )
        previous_count = system.query_scalar(count_sql)
        response = await system.call_api("PUT", f"/api/v1/{table}", body)
        assert_equal(system.query_scalar(count_sql) - previous_count, count, f"{table} added")
        if method == "DELETE":
            response = await system.call_api("DELETE", f"/api/v1/{table}", body)
            assert_equal(system.query_scalar(count_sql), previous_count, f"{table} remaining")
        return response.seconds

    return Case(f"{method.lower()}-{table}", f"`{method} /api/v1/{table}` of n", measure_once, MAX_ENTRIES, 1)


def build_entry_case(table: str, kind: str, timed_method: str, condition: str = "true") -> Case:
    async def measure_once(system: Tidings, _: int) -> float:
        [entry_id], seconds = allocate_ids(1), {}
        count_sql = f"select count(*) from tidings.{table} where id = %s and {condition}"
        for method, body, expected in (("PUT", {}, 1), ("DELETE", None, 0)):
            seconds[method] = (
                await system.call_api(method, f"/api/v1/{table}/{kind}/{entry_id}", body)
            ).seconds
            assert_equal(system.query_scalar(count_sql, str(entry_id)), expected, table)
        return seconds[timed_method]

    name = f"{timed_method.lower()}-{table.removesuffix('s')}"
    return Case(name, f"`{timed_method} /api/v1/{table}/{kind}/{{id}}`", measure_once, None)


def build_members_case(name: str, method: str, suffix: str, field: str) -> Case:
    async def measure_once(system: Tidings, count: int) -> float:
        ids = allocate_ids(count)
        path = f"/api/v1/groups/topic/{ids[0]}{suffix}"
        response = await system.call_api(method, path, {field: _build_recipients(ids)})
        count_sql = "select count(*) from tidings.group_members where group_kind = 'topic' and group_id = %s"
        assert_equal(system.query_scalar(count_sql, str(ids[0])), count, "members")
        return response.seconds

    return Case(
        name, f"`{method} /api/v1/groups/topic/{{id}}{suffix}` with n members", measure_once, MAX_MEMBERS
    )


def build_reference_case(action: str) -> Case:
    async def measure_once(system: Tidings, count: int) -> float:
        event = system.workload.generate_group_event()
        await system.send_to_group(event, count)
        path = f"/api/v1/references/{event.ref_type}/{event.ref}/{action}"
        response = await system.call_api("POST", path)
        assert_equal(response.parse_json(), {"updated": count}, "the response")
        return response.seconds

    description = f"`POST /api/v1/references/{{type}}/{{id}}/{action}`, in n inboxes"
    return Case(f"{action}-by-reference", description, measure_once, "group_size", isolated=True)


CASES = (
    *(
        build_bulk_case("recipients", _build_recipients, method, "not deleted")
        for method in ("PUT", "DELETE")
    ),
    *(build_bulk_case("groups", _build_groups, method) for method in ("PUT", "DELETE")),
    *(build_bulk_case("resources", _build_resources, method) for method in ("PUT", "DELETE")),
    *(
        build_entry_case(table, kind, method, *condition)
        for table, kind, *condition in (
            ("recipients", "user", "not deleted"),
            ("groups", "topic"),
            ("resources", "refund"),
        )
        for method in ("PUT", "DELETE")
    ),
    build_members_case("put-members", "PUT", "", "members"),
    build_members_case("add-members", "POST", "/members", "add"),
    build_reference_case("read"),
    build_reference_case("withdraw"),
)
