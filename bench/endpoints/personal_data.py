"""Import, export, erasure and token revocation."""

import asyncio
import csv
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from bench.checks import assert_equal, wait_until
from bench.endpoints.case import Case
from bench.endpoints.commands import measure_command
from bench.load.subscribers import Subscribers
from bench.sampling import Samples
from bench.systems.tidings import Tidings, build_envelope
from bench.workload import allocate_ids, get_user_ids

USERS_PATH = "/api/v1/recipients/user"


def _write_history(system: Tidings, path: Path, count: int) -> None:
    start = datetime(2020, 1, 1, tzinfo=UTC)
    with path.open("w") as file:
        writer = csv.writer(file)
        if path.suffix == ".csv":
            writer.writerow(["id", "user_id", "type", "category", "title", "created_at", "read_at"])
        for index, event in enumerate(system.workload.generate_events(count, get_user_ids(10_000))):
            created_at = start + timedelta(seconds=index)
            read_at = created_at if index % 4 else None
            if path.suffix == ".csv":
                writer.writerow(
                    [event.ref, event.user, "OLD", "SYSTEM", event.peer_text, created_at, read_at]
                )
            else:
                row = build_envelope(event) | {"created_at": created_at, "read_at": read_at}
                print(msgspec.json.encode(row).decode(), file=file)


def build_import_case(name: str, file_name: str) -> Case:
    async def measure_once(system: Tidings, count: int) -> float:
        count_sql = "select count(*) from tidings.notifications"
        previous_count = system.query_scalar(count_sql)
        _write_history(system, system.directory / file_name, count)
        seconds, _ = measure_command(system, "import", file_name)
        assert_equal(system.query_scalar(count_sql) - previous_count, count, "imported notifications")
        return seconds

    return Case(
        name, f"`tidings import {file_name}` of n", measure_once, "import_size", isolated=True, once=True
    )


async def _measure_export(system: Tidings, size: int) -> Samples:
    user = system.create_inbox("user", size)
    while True:
        yield (await system.measure_export(user, size),)


async def _measure_erasure(system: Tidings, size: int) -> float:
    user = system.create_inbox("user", size)
    response = await system.call_api("POST", f"{USERS_PATH}/{user}/erase")
    remaining_count = system.query_scalar(
        "select count(*) from tidings.notifications where recipient_id = %s", str(user)
    )
    assert_equal(remaining_count, 0, "notifications remaining")
    return response.seconds


async def _measure_actor_erasure(system: Tidings, count: int) -> float:
    [actor] = allocate_ids(1)
    like_fields = {"type": "LISTING_FAVORITED", "args": {}, "actor": {"id": actor, "name": f"Erased{actor}"}}
    await system.publish_all(
        build_envelope(event) | like_fields | {"ref": {"type": "LISTING", "id": event.ref}}
        for event in system.workload.generate_events(count, allocate_ids(count))
    )
    count_sql = f"select count(*) from tidings.notifications n where n::text like '%Erased{actor}%'"
    assert_equal(system.query_scalar(count_sql), count, "notifications that name the actor")
    response = await system.call_api("POST", f"{USERS_PATH}/{actor}/erase")
    assert_equal(system.query_scalar(count_sql), 0, "notifications that still name the actor")
    return response.seconds


async def _measure_revocation(system: Tidings, _: int) -> float:
    [user] = allocate_ids(1)
    with Subscribers(system) as subscribers:
        await subscribers.connect_users([user])
        # The response is delayed until the next full second, but the socket closes immediately.
        revocation = asyncio.create_task(system.call_api("POST", f"{USERS_PATH}/{user}/revoke-tokens"))
        await wait_until(lambda: subscribers.sockets[user].is_closed, "the socket to close", 30)
        closed_at = time.perf_counter()
        return closed_at - (await revocation).sent_at


CASES = (
    build_import_case("import", "old.jsonl"),
    build_import_case("import-csv", "old.csv"),
    Case("export", f"`GET {USERS_PATH}/{{id}}/export`", _measure_export),
    Case("erase", f"`POST {USERS_PATH}/{{id}}/erase`", _measure_erasure, isolated=True),
    Case("erase-actor", "erase the actor of n notifications", _measure_actor_erasure, isolated=True),
    Case(
        "revoke",
        f"`POST {USERS_PATH}/{{id}}/revoke-tokens`, until the socket closes",
        _measure_revocation,
        None,
    ),
)
