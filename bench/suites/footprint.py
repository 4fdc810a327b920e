"""What a small installation uses: memory, Postgres connections and transactions, loaded and then idle."""

import asyncio
from collections.abc import Awaitable

from bench.config import Options
from bench.environment import Environment
from bench.load.subscribers import Subscribers
from bench.processes import MB, read_pss
from bench.report import Figure, Table
from bench.scenarios.push import measure_delivery_rate
from bench.suites.steady import measure_window
from bench.systems.tidings import Tidings
from bench.workload import get_user_ids

LOAD_SECONDS = 10
SETTLE_SECONDS = 60  # the dispatcher reaches its longest poll interval after 40 s, and statistics lag by 10 s
IDLE_SECONDS = 60
_CONNECTIONS_SQL = """
    select count(*) from pg_stat_activity where datname = current_database() and application_name = 'tidings'
"""
_TRANSACTIONS_SQL = (
    "select xact_commit + xact_rollback from pg_stat_database where datname = current_database()"
)


class DefaultTidings(Tidings):
    up_options = ()


async def _measure_phase(system: Tidings, operation: Awaitable[object]) -> dict[str, Figure]:
    """Return the peak number of connections during `operation`, and the memory after it."""
    task, peak = asyncio.ensure_future(operation), 0
    while not task.done():
        await asyncio.wait([task], timeout=0.2)
        peak = max(peak, system.query_scalar(_CONNECTIONS_SQL))
    task.result()
    memory = read_pss(system.find_pids("")) / MB
    return {"memory": Figure([memory], " MB"), "connections": Figure([peak], "")}


async def run_suite(environment: Environment, options: Options) -> list[Table]:
    table = Table("`tidings up`, without Postgres and Redis")
    with DefaultTidings(environment) as system, Subscribers(system) as subscribers:
        await subscribers.connect_users(get_user_ids(100))
        steady_load = measure_window(system, subscribers, LOAD_SECONDS, options.rate)
        table.add_line({"phase": f"{options.rate} events/s", **await _measure_phase(system, steady_load)})
        full_load = measure_delivery_rate(subscribers, 20_000, seconds=LOAD_SECONDS)
        table.add_line({"phase": "saturated by 16 clients", **await _measure_phase(system, full_load)})
        system.query_scalar("select pg_stat_force_next_flush()")
        await asyncio.sleep(SETTLE_SECONDS)
        transaction_count = system.query_scalar(_TRANSACTIONS_SQL)
        await asyncio.sleep(IDLE_SECONDS)
        rate = (system.query_scalar(_TRANSACTIONS_SQL) - transaction_count) / IDLE_SECONDS
        table.add_line(
            {"phase": f"idle, {rate:.2f} transactions/s", **await _measure_phase(system, asyncio.sleep(0))}
        )
    return [table]
