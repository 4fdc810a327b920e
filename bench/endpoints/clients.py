"""The Python and Node.js clients. Each operation handles n entries and returns their number."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable
from itertools import batched

import psycopg

from bench.checks import assert_equal
from bench.endpoints.case import Case
from bench.environment import ROOT
from bench.load.http import HOST
from bench.processes import run_command
from bench.systems.seeding import seed_group
from bench.systems.tidings import Tidings, build_envelope
from bench.workload import get_user_ids
from tidings_client import Client, Event, publish, publish_many, user

_NODE_SCRIPT = """
    import pg from "pg";
    import {{ Client, publish, publishMany, user }} from "./clients/js/node/index.js";
    const client = new Client(), conn = new pg.Client(process.env.TIDINGS_DATABASE_URL);
    await conn.connect();
    await conn.query("begin");
    const ids = Array.from({{ length: {count} }}, (_, index) => index + 1);
    const events = ids.map((id) => ({{ type: "CREDIT_LOW", to: user(id) }}));
    const started = performance.now();
    const entries = await ({expression});
    console.log(entries.length, (performance.now() - started) / 1000);
    await conn.end();
"""

type Operation = Callable[[Client, psycopg.Connection, list[Event]], list]

# By name: the description, the Python operation and the Node.js expression. SQL is rolled back afterwards.
OPERATIONS: dict[str, tuple[str, Operation, str]] = {
    "publish": (
        "publish n events singly in a transaction",
        lambda _, conn, events: [publish(conn, event) for event in events],
        "Array.fromAsync(events, (event) => publish(conn, event))",
    ),
    "publish-many": (
        "publish n events at once in a transaction",
        lambda _, conn, events: publish_many(conn, events),
        "publishMany(conn, events)",
    ),
    "trace": (
        "trace an event with n recipients",
        lambda client, *_: client.trace("wide").recipients,
        "client.getTrace('wide').then((trace) => trace.recipients)",
    ),
    "members": (
        "list n members",
        lambda client, *_: client.list_members(("topic", "all")),
        "client.listMembers({ kind: 'topic', id: 'all' })",
    ),
    "counts": (
        "get n unread counts",
        lambda client, _, events: client.get_unread_counts(list(map(user, get_user_ids(len(events))))),
        "client.getUnreadCounts(ids.map((id) => user(id)))",
    ),
    "post": (
        "post n events in batches of 1,000",
        lambda client, _, events: [
            event_id
            for batch in batched(events, 1000, strict=False)
            for event_id in client.publish_many(batch)
        ],
        "Array.fromAsync(ids.filter((id) => id % 1000 == 1), "
        "(id) => client.publishMany(events.slice(id - 1, id + 999))).then((batches) => batches.flat())",
    ),
}


@contextlib.asynccontextmanager
async def _start_with_topic(system: Tidings, member_count: int) -> AsyncIterator[None]:
    system.restart_empty()
    seed_group(system.db, "topic", "all", "user", get_user_ids(member_count))
    event = build_envelope(system.workload.generate_group_event(), {"kind": "topic", "id": "all"})
    await system.publish_all([event | {"event_id": "wide"}])
    yield


def build_python_case(name: str, description: str, operation: Operation) -> Case:
    async def measure_once(system: Tidings, count: int) -> float:
        client = Client(f"http://{HOST}:{system.port}", system.settings.api_key)
        events = [Event("CREDIT_LOW", to=user(id_)) for id_ in get_user_ids(count)]
        with system.db.transaction(force_rollback=True):
            started = time.perf_counter()
            entries = operation(client, system.db, events)
            seconds = time.perf_counter() - started
        assert_equal(len(entries), count, "entries")
        await system.wait_until_drained()
        return seconds

    return Case(
        f"python-{name}", f"Python: {description}", measure_once, "client_size", setup=_start_with_topic
    )


def build_node_case(name: str, description: str, expression: str) -> Case:
    async def measure_once(system: Tidings, count: int) -> float:
        script = _NODE_SCRIPT.format(count=count, expression=expression)
        env = system.env | {"TIDINGS_URL": f"http://{HOST}:{system.port}"}
        entry_count, seconds = run_command(["node", "--input-type=module", "-e", script], env, ROOT).split()
        assert_equal(int(entry_count), count, "entries")
        await system.wait_until_drained()
        return float(seconds)

    return Case(
        f"node-{name}", f"Node.js: {description}", measure_once, "client_size", setup=_start_with_topic
    )


CASES = tuple(
    case
    for name, (description, operation, expression) in OPERATIONS.items()
    for case in (
        build_python_case(name, description, operation),
        build_node_case(name, description, expression),
    )
)
