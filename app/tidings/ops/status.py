"""The status of the whole installation, read from Postgres and Redis."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from redis import Redis

from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database, is_outage
from tidings.db.server_state import ConnectionLimit, read_connection_limit
from tidings.events.external_outbox import ExternalOutbox, OutboxBacklog, read_backlogs
from tidings.ops.backlog import Backlog, read_backlog
from tidings.ops.heartbeat import PROCESS_TYPES, WEB, ProcessInfo, count_installations, list_live_processes
from tidings.ops.histogram import QuantileHistogram
from tidings.ops.request_metrics import RequestMetrics, read_request_metrics
from tidings.ops.throughput import Throughput, aggregate_outcomes, read_history, read_totals

DELAY_WINDOW_MINUTES = 10


@dataclass(frozen=True, slots=True)
class DatabaseStatus:
    backlog: Backlog
    totals: Throughput
    has_uncounted_events: bool  # finished events that `totals` does not include yet
    recent_delay: QuantileHistogram  # of the last DELAY_WINDOW_MINUTES
    connection_limit: ConnectionLimit
    outboxes: list[OutboxBacklog]

    @property
    def connection_usage(self) -> str:
        limit = self.connection_limit
        return f"{limit.used_count} of {limit.slot_count} in use, limited by {limit.name}"


@dataclass(frozen=True, slots=True)
class ProcessStatus:
    processes: list[ProcessInfo]
    request_metrics: RequestMetrics
    installation_count: int  # that use this Redis database

    @property
    def counts_by_type(self) -> dict[str, int]:
        return dict.fromkeys(PROCESS_TYPES, 0) | Counter(process.part for process in self.processes)

    @property
    def socket_count(self) -> int:
        return sum(process.sockets for process in self.processes)

    @property
    def unready_count(self) -> int:
        return sum(process.part == WEB and not process.is_ready for process in self.processes)


def read_database_status(
    db: Database, catalogs: CatalogCache, outboxes: Sequence[ExternalOutbox]
) -> DatabaseStatus | None:
    """Return None if Postgres is unavailable or read-only."""
    try:
        catalog = catalogs.get_catalog()
        outbox_backlogs = read_backlogs(outboxes)
        with db.connect() as conn:
            has_uncounted_events = aggregate_outcomes(conn)
            _, recent = read_history(conn, timedelta(minutes=1), DELAY_WINDOW_MINUTES)
            return DatabaseStatus(
                read_backlog(conn, catalog),
                read_totals(conn),
                has_uncounted_events,
                recent.delay,
                read_connection_limit(conn),
                outbox_backlogs,
            )
    except Exception as error:
        if not is_outage(error):
            raise
        return None


def read_process_status(redis: Redis) -> ProcessStatus:
    return ProcessStatus(list_live_processes(redis), read_request_metrics(redis), count_installations(redis))
