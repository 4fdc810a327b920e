"""Disk space and write-ahead log per stored notification."""

import contextlib

from bench.config import Sizes
from bench.report import log_progress
from bench.sampling import Samples
from bench.scenarios.dispatch import measure_backlog
from bench.systems.tidings import Tidings

# The outbox is empty after the backlog, and later events reuse its pages.
_TABLE_SIZES_SQL = """
    select relname, pg_total_relation_size(oid) from pg_class
    where relnamespace = 'tidings'::regnamespace and relkind = 'r' and relname <> 'outbox'"""


async def measure_storage(system: Tidings, sizes: Sizes) -> Samples:
    """Yield the disk bytes and the WAL bytes per notification of a backlog. Log the disk bytes of each table."""
    while True:
        system.db.execute(
            "checkpoint"
        )  # so that no sample includes a checkpoint's full-page writes by chance
        empty_sizes = dict(system.db.execute(_TABLE_SIZES_SQL).fetchall())
        start_lsn = system.query_scalar("select pg_current_wal_insert_lsn()")
        async with contextlib.aclosing(measure_backlog(system, sizes)) as backlogs:
            await anext(backlogs)
        wal_bytes = system.query_scalar("select pg_current_wal_insert_lsn() - %s::pg_lsn", start_lsn)
        table_bytes = {
            name: (size - empty_sizes[name]) / sizes.backlog_size
            for name, size in system.db.execute(_TABLE_SIZES_SQL)
        }
        split = ", ".join(f"{name} {size:.0f}" for name, size in sorted(table_bytes.items()) if size >= 1)
        log_progress(f"disk bytes per notification: {split}")
        yield sum(table_bytes.values()), float(wal_bytes) / sizes.backlog_size
        system.restart_empty()
