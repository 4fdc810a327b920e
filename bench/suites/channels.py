"""What the delivery queue costs dispatch, and its memory while many digests are due at once."""

import time
from collections.abc import Callable
from typing import Any

from bench.checks import MEASUREMENT_ERRORS, assert_equal, wait_until
from bench.config import Options, Sizes, select_names
from bench.environment import Environment
from bench.load.http import HOST
from bench.load.smtp import serve_smtp
from bench.processes import measure_peak_memory
from bench.report import Figure, Table, format_goal_status
from bench.sampling import Samples, collect_samples
from bench.scenarios.dispatch import measure_backlog
from bench.systems.seeding import seed_notifications
from bench.systems.tidings import Tidings
from bench.workload import allocate_ids, get_user_ids

MIN_DECLARED_RATIO = 0.7
MIN_PENDING_RATIO = 0.9
MAX_MEMORY_RATIO = 1.1
DIGEST_SIZE = 3
TIMEOUT_SECONDS = 3600
# With the defaults, e-mail waits for 10 minutes, and the other two end at once because nobody has an address.
CATALOG = '[channels.email]\nfrom = "no-reply@shop.example"\n[channels.web_push]\n[channels.chat]\n'

_SEED_CONTACTS = """
    insert into tidings.recipients (kind, id, email)
    select 'user', n, 'user' || n || '@example.com' from generate_series(%s::int, %s::int) n on conflict do nothing"""
_ENQUEUE_NOTIFICATIONS = """
    insert into tidings.channel_deliveries (
        channel, trigger, inbox_id, notification_id, event_id, type, due_at, run_at, is_deferred, reason)
    select 'email', 'unread', i.id, n.id, n.ref_id, n.type, now() - interval '1 day', now() + interval '1 day', true,
           'digest'
    from tidings.notifications n join tidings.inboxes i using (recipient_id, recipient_kind)
    where n.recipient_id::int between %s and %s and n.type <> 'NEW_DEVICE_LOGIN' order by n.id"""
_HAS_DUE_DELIVERIES = """
    select exists (select from tidings.channel_deliveries
                   where channel in ('email', 'chat', 'web_push') and run_at < now() + interval '2 minutes')"""


def _declare_channels(system: Tidings, smtp_port: int) -> None:
    (catalog_path := system.environment.directory / "channels.toml").write_text(CATALOG)
    system.restart_empty(
        TIDINGS_CATALOG=f"marketplace,backoffice,{catalog_path}",
        TIDINGS_SMTP_URL=f"smtp://{HOST}:{smtp_port}",
    )


def _seed_digests(system: Tidings, ids: range, inbox_size: int) -> int:
    """Store the notifications of recipients who wait for a daily digest, and return the number of queue rows."""
    seed_notifications(system.db, "user", ids, inbox_size)
    system.db.execute(_SEED_CONTACTS, [ids[0], ids[-1]])
    system.db.execute(
        """update tidings.inboxes set channel_preferences = '{"email": {"frequency": "daily"}}'"""
    )
    return system.db.execute(_ENQUEUE_NOTIFICATIONS, [ids[0], ids[-1]]).rowcount


async def _measure_dispatch(system: Tidings, sizes: Sizes, channel_count: int) -> Samples:
    """Each sample ends with an idle queue, so that it does not slow the other system's sample."""
    count_sql = "select count(*) from tidings.channel_deliveries"
    row_count = system.query_scalar(count_sql)
    async for sample in measure_backlog(system, sizes):
        await wait_until(
            lambda: not system.query_scalar(_HAS_DUE_DELIVERIES), "an idle queue", TIMEOUT_SECONDS
        )
        row_count += channel_count * sizes.backlog_size
        assert_equal(system.query_scalar(count_sql), row_count, "rows in the delivery queue")
        yield sample


async def _compare_dispatch(
    environment: Environment,
    options: Options,
    min_ratio: float,
    prepare: Callable[[Tidings, Tidings], tuple[int, int]],
) -> dict[str, Any]:
    """`prepare` configures the baseline and the subject, and returns the number of channels of each."""
    with Tidings(environment) as baseline_system, Tidings(environment) as subject_system:
        systems = (baseline_system, subject_system)
        channel_counts = prepare(*systems)
        sources = [
            _measure_dispatch(system, options.sizes, count)
            for system, count in zip(systems, channel_counts, strict=True)
        ]
        baseline, subject = (
            Figure(values, "/s") for [values] in await collect_samples(sources, options.repeats)
        )
    ratio = subject.median / baseline.median
    goal = {"goal": f"≥ {min_ratio:.0%}", "": format_goal_status(ratio >= min_ratio)}
    return {"baseline": baseline, "result": subject, "ratio": f"{ratio:.0%}", **goal}


async def _measure_declared(environment: Environment, options: Options) -> dict[str, Any]:
    async with serve_smtp() as (port, _):

        def prepare_systems(_plain: Tidings, subject: Tidings) -> tuple[int, int]:
            _declare_channels(subject, port)
            ids = get_user_ids(options.sizes.inbox_count)
            subject.db.execute(_SEED_CONTACTS, [ids[0], ids[-1]])
            return 0, 3

        return await _compare_dispatch(environment, options, MIN_DECLARED_RATIO, prepare_systems)


async def _measure_pending(environment: Environment, options: Options) -> dict[str, Any]:
    """Both systems store the same notifications, so only the queue's size differs."""
    sizes = options.sizes
    async with serve_smtp() as (port, _):

        def prepare_systems(baseline: Tidings, subject: Tidings) -> tuple[int, int]:
            # A fifth of the seeded rows has a type that no digest delays.
            ids, inbox_size = (
                get_user_ids(sizes.inbox_count),
                sizes.pending_count * 5 // 4 // sizes.inbox_count,
            )
            for system in (baseline, subject):
                _declare_channels(system, port)
                assert_equal(
                    _seed_digests(system, ids, inbox_size), sizes.pending_count, "pending deliveries"
                )
            baseline.db.execute("truncate tidings.channel_deliveries")
            subject.db.execute("vacuum analyze tidings.channel_deliveries")
            subject.db.execute("checkpoint")
            return 3, 3

        return await _compare_dispatch(environment, options, MIN_PENDING_RATIO, prepare_systems)


async def _drain_digests(system: Tidings, messages: list[bytes], digest_count: int) -> None:
    received_count = 0

    def count_messages() -> int:
        nonlocal received_count
        received_count += len(messages)
        messages.clear()
        return received_count

    await wait_until(lambda: count_messages() >= digest_count, f"{digest_count} digests", TIMEOUT_SECONDS)
    await wait_until(lambda: not system.query_scalar(_HAS_DUE_DELIVERIES), "an idle queue")
    assert_equal(count_messages(), digest_count, "digests")
    query = "select distinct state, reason from tidings.channel_deliveries"
    assert_equal(system.db.execute(query).fetchall(), [("sent", "digest")], "the states of the deliveries")


async def _measure_digests(environment: Environment, options: Options) -> dict[str, Any]:
    peaks, digest_count = [], options.sizes.digest_count
    async with serve_smtp() as (port, messages):
        with Tidings(environment) as system:
            _declare_channels(system, port)
            for count in (digest_count // 10, digest_count):
                _seed_digests(system, allocate_ids(count), DIGEST_SIZE)
                system.db.execute(
                    "update tidings.channel_deliveries set run_at = now() where state = 'pending'"
                )
                started = time.perf_counter()
                peaks.append(
                    await measure_peak_memory(
                        system.find_pids("worker"), _drain_digests(system, messages, count)
                    )
                )
                rate = Figure([count / (time.perf_counter() - started)], "/s")
    ratio = peaks[1] / peaks[0]
    return {
        "baseline": Figure(peaks[:1], " MB"),
        "result": f"{Figure(peaks[1:], ' MB')}, at {rate}",
        "ratio": f"{ratio:.2f}×",
        "goal": f"≤ {MAX_MEMORY_RATIO}×",
        "": format_goal_status(ratio <= MAX_MEMORY_RATIO),
    }


ROWS = {
    "declared": ("dispatch with all channels declared, against none", _measure_declared),
    "pending": ("dispatch with {pending_count:,} pending deliveries, against none", _measure_pending),
    "digests": (
        "the worker's peak memory for {digest_count:,} due digests, against a tenth",
        _measure_digests,
    ),
}


async def run_suite(environment: Environment, options: Options) -> list[Table]:
    table = Table("The delivery queue")
    for name in select_names(options.rows, ROWS):
        label, measure = ROWS[name]
        try:
            figures = await measure(environment, options)
        except MEASUREMENT_ERRORS as error:
            figures = {"result": table.record_failure(name, error)}
        table.add_line({"work": options.sizes.format_label(label), **figures})
    return [table]
