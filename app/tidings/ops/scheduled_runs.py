"""The table scheduled_runs: the latest run of each schedule. It determines which runs are due."""

import json
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import bindparam, delete, select
from sqlalchemy.dialects.postgresql import insert

from tidings.db.database import Connection
from tidings.db.tables import scheduled_runs

_TRY_LOCK = "SELECT WHERE pg_try_advisory_xact_lock(hashtextextended('tidings.scheduled_runs ' || %s, 0))"
# Constants, because the interval jobs run them every few seconds, and compiling one costs more than running it.
_SELECT_RUNS = select(scheduled_runs).order_by(scheduled_runs.c.name)
_INSERT_RUN = insert(scheduled_runs).values({column: bindparam(column.name) for column in scheduled_runs.c})
_UPSERT_RUN = _INSERT_RUN.on_conflict_do_update(index_elements=["name"], set_=dict(_INSERT_RUN.excluded))


@dataclass(frozen=True, slots=True)
class ScheduledRun:
    """If `started_at` is None, the schedule has never run and `due_at` is when it was registered."""

    name: str
    due_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    counts: dict[str, int] = field(default_factory=dict)
    error: str | None = None  # the exception class
    next_run_at: datetime | None = None  # for operators; the worker does not read it


def read_latest_runs(conn: Connection) -> dict[str, ScheduledRun]:
    return {
        row.name: ScheduledRun(
            row.name,
            row.due_at,
            row.started_at,
            row.finished_at,
            next_run_at=row.next_run_at,
            **json.loads(row.result or "{}"),
        )
        for row in conn.execute_constant(_SELECT_RUNS, {})
    }


def save_run(conn: Connection, run: ScheduledRun) -> None:
    result = {name: value for name, value in (("counts", run.counts), ("error", run.error)) if value}
    values = {
        "name": run.name,
        "due_at": run.due_at,
        "started_at": run.started_at,
        "finished_at": run.finished_at,
        "result": json.dumps(result) if result else None,
        "next_run_at": run.next_run_at,
    }
    conn.execute_constant(_UPSERT_RUN, values)


def save_next_run_time(conn: Connection, name: str, run_at: datetime) -> None:
    conn.execute_core(scheduled_runs.update().where(scheduled_runs.c.name == name).values(next_run_at=run_at))


def register_schedule(conn: Connection, name: str, now: datetime) -> None:
    conn.execute_core(insert(scheduled_runs).values(name=name, due_at=now).on_conflict_do_nothing())


def delete_schedule(conn: Connection, name: str) -> None:
    conn.execute_core(delete(scheduled_runs).where(scheduled_runs.c.name == name))


def try_lock_schedule(conn: Connection, name: str) -> bool:
    """The lock is released when the transaction ends, including when the worker is killed."""
    return conn.execute(_TRY_LOCK, [name]).rowcount == 1
