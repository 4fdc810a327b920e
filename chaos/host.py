"""The host application. If a commit's outcome is unknown, it publishes again with the same event ids."""

import json
import time

import psycopg

from chaos.balancer import TIMEOUT_SECONDS, Balancer
from chaos.history import History
from chaos.workload import Batch

_PUBLISH_SQL = "SELECT tidings.publish(event) FROM unnest(%s::text[]) AS event"


class Host:
    """One publishing thread, with one connection."""

    def __init__(self, database_url: str, balancer: Balancer, history: History) -> None:
        self._url = database_url
        self._balancer = balancer
        self._history = history
        self._conn: psycopg.Connection | None = None

    def publish_batch(self, batch: Batch) -> None:
        """Return once the batch is committed or rolled back, according to `batch.mode`."""
        events = [publication.event for publication in batch.publications]
        if batch.mode == "http":
            self._balancer.call_api("POST", "/api/v1/events", events)
        else:
            self._run_with_retry(batch.mode, [json.dumps(event) for event in events])
        if batch.mode in ("sql", "http"):
            self._history.record_commit(batch.publications)
        else:
            self._history.record_rollback(batch.publications)

    def close(self) -> None:
        if self._conn:
            self._conn.close()
        self._conn = None

    def _run_with_retry(self, mode: str, events: list[str]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            try:
                return self._run_transaction(mode, events)
            except psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction:
                if time.monotonic() > deadline:
                    raise
                self.close()
                self._balancer.wait_before_retry()

    def _run_transaction(self, mode: str, events: list[str]) -> None:
        conn = self._conn = self._conn or psycopg.connect(
            self._url, connect_timeout=3, application_name="host"
        )
        conn.execute("SAVEPOINT before")
        conn.execute(_PUBLISH_SQL, [events])
        match mode:
            case "sql":
                conn.commit()
            case "rollback":
                conn.rollback()
            case "savepoint":
                conn.execute("ROLLBACK TO before")
                conn.commit()
            case "disconnect":
                self.close()
