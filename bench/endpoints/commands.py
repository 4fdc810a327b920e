"""The commands, timed from process start to exit."""

import asyncio
import time

import msgspec

from bench.checks import assert_equal
from bench.endpoints.case import Case
from bench.processes import Server, run_command
from bench.systems.tidings import PROGRAM, Tidings, build_envelope
from bench.workload import allocate_ids
from tidings.devstack.ports import find_free_port

TYPE = """
[types.TYPE_%d]
category = "SYSTEM"
args.project = {}
args.total = { type = "integer" }
title.en = "{project} has {total, plural, one {# task} other {# tasks}}"
"""


def measure_command(system: Tidings, *argv: object, stdin: str = "") -> tuple[float, str]:
    started = time.perf_counter()
    output = run_command([PROGRAM, *argv], system.env, system.directory, stdin)
    return time.perf_counter() - started, output


def build_command_case(command_line: str, expected_text: str) -> Case:
    async def measure_once(system: Tidings, _: int) -> float:
        seconds, output = await asyncio.to_thread(measure_command, system, *command_line.split())
        assert_equal(expected_text in output.lower(), True, f"{expected_text!r} in {output!r:.200}")
        return seconds

    return Case(command_line.split()[0].strip("-"), f"`tidings {command_line}`", measure_once, None)


async def _measure_publish(system: Tidings, count: int) -> float:
    events = system.workload.generate_events(count, allocate_ids(count))
    (path := system.directory / "events.json").write_bytes(
        msgspec.json.encode(list(map(build_envelope, events)))
    )
    seconds, _ = measure_command(system, "publish", path)
    await system.wait_until_drained()
    system.assert_stored_count([event.ref for event in events], count)
    return seconds


def build_catalog_case(name: str, command_line: str, expected_text: str) -> Case:
    """The command reads a catalog of n types. `expected_text` may contain {count}."""

    async def measure_once(system: Tidings, count: int) -> float:
        (path := system.directory / "types.toml").write_text(
            "".join(TYPE % (index + 1) for index in range(count))
        )
        seconds, output = measure_command(system, *command_line.split(), "marketplace", path)
        assert_equal(
            expected_text.format(count=count) in output.lower(), True, f"{expected_text!r} in the output"
        )
        return seconds

    return Case(name, f"`tidings {command_line}`, with n types", measure_once, 1000)


async def _measure_event_check(system: Tidings, count: int) -> float:
    envelopes = map(build_envelope, system.workload.generate_events(count, allocate_ids(count)))
    lines = msgspec.json.Encoder().encode_lines(envelopes).decode()
    seconds, output = measure_command(system, "catalog", "check-events", "marketplace", stdin=lines)
    assert_equal(output, "ok\n" * count, "the output")
    return seconds


async def _measure_outbox_installation(system: Tidings, _: int) -> float:
    with system.environment.create_database() as (url, conn):
        seconds, _ = measure_command(system, "outbox", "install", url)
        conn.execute("select tidings.publish('{}'::text)")
        assert_equal(conn.execute("select count(*) from tidings.outbox").fetchall(), [(1,)], "the outbox")
    return seconds


def build_up_case(name: str, description: str, is_first: bool) -> Case:
    async def measure_once(system: Tidings, _: int) -> float:
        port, directory = find_free_port(), f"up-{allocate_ids(1)[0]}"
        env = {name: value for name, value in system.env.items() if not name.endswith("_URL")}
        argv = [PROGRAM, "up", "--data-dir", directory, "--port", port]
        for _ in range(1 if is_first else 2):
            server = Server(
                argv,
                system.environment.log_directory / "up.log",
                (port, "/readyz"),
                env=env,
                cwd=system.directory,
            )
            started = time.perf_counter()
            try:
                server.start()
                seconds = time.perf_counter() - started
            finally:
                server.stop()
        return seconds

    return Case(name, description, measure_once, None)


CASES = (
    build_command_case("--help", "usage"),
    build_command_case("token --kind user --id 1", "ey"),
    build_command_case("show roles.sql", "grant"),
    build_catalog_case("catalog-check", "catalog check", "is valid"),
    build_catalog_case("catalog-python", "catalog types --language python", "type_{count}"),
    build_catalog_case("catalog-typescript", "catalog types --language typescript", "type_{count}"),
    Case("check-events", "`tidings catalog check-events` of n", _measure_event_check, "client_size"),
    Case("outbox-install", "`tidings outbox install`", _measure_outbox_installation, None),
    Case("publish", "`tidings publish` a file of n", _measure_publish, large=1000, small=1),
    build_up_case("first-up", "`tidings up` in a new data directory, until `/readyz`", is_first=True),
    build_up_case("up", "`tidings up` again, until `/readyz`", is_first=False),
)
