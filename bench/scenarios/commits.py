"""The cost of publishing to the host's transactions, measured by pgbench."""

import re

from bench.checks import assert_equal
from bench.config import WRITER_COUNT, Sizes
from bench.processes import run_command
from bench.sampling import Samples
from bench.systems.plain import PlainInsert
from bench.systems.tidings import Tidings

SCRIPT = "\\set user random(1, {inboxes})\n\\set order random(1, 1000000000)\n{statement};\n"
# Not a JSON literal, because pgbench would parse each colon in it as a variable reference.
EVENT_SQL = """json_build_object('type', 'PAYMENT_SUCCESS',
    'to', json_build_object('kind', 'user', 'id', :user::int),
    'args', json_build_object('amount', :order::int % 1000, 'currency', 'USD'),
    'ref', json_build_object('type', 'PAYMENT_ORDER', 'id', :order::int))::text"""


async def _measure_commits(system: Tidings | PlainInsert, sizes: Sizes, is_dispatching: bool) -> Samples:
    script = system.directory / "commit.sql"
    script.write_text(
        SCRIPT.format(inboxes=sizes.inbox_count, statement=system.statement.format(event=EVENT_SQL))
    )
    commits_per_writer = sizes.commit_count // WRITER_COUNT
    options = f"--no-vacuum --protocol=prepared --client={WRITER_COUNT} --jobs=2 --transactions={commits_per_writer}"
    while True:
        previous_count = system.count_events()
        output = run_command([system.environment.pgbench, *options.split(), f"--file={script}", system.url])
        assert_equal(
            system.count_events() - previous_count, commits_per_writer * WRITER_COUNT, "events committed"
        )
        if is_dispatching:
            await system.wait_until_drained()
            assert_equal(
                system.query_scalar("select count(*) from tidings.notifications"),
                system.count_events(),
                "notifications",
            )
        yield (float(re.findall(r"tps = ([\d.]+)", output)[0]),)


def measure_while_dispatching(system: Tidings | PlainInsert, sizes: Sizes) -> Samples:
    return _measure_commits(system, sizes, is_dispatching=isinstance(system, Tidings))


def measure_while_stopped(system: Tidings | PlainInsert, sizes: Sizes) -> Samples:
    if isinstance(system, Tidings):
        system.server.stop()
    return _measure_commits(system, sizes, is_dispatching=False)
