"""Combines the requests of concurrent threads into one statement."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tidings.db.database import Connection, Database


@dataclass(slots=True)
class _Batch[Request, Result]:
    requests: list[Request] = field(default_factory=list)
    results: Sequence[Result] | None = None
    error: BaseException | None = None


class QueryCoalescer[Request, Result]:
    """Requests that arrive while a statement runs share the next one. A single request is not delayed.

    A statement always starts after its requests are submitted, so no result is stale.
    """

    def __init__(
        self, db: Database, execute: Callable[[Connection, list[Request]], Sequence[Result]]
    ) -> None:
        self._db = db
        self._execute = execute
        self._next_batch: _Batch[Request, Result] = _Batch()
        self._batch_lock = threading.Lock()
        self._execution_lock = threading.Lock()

    def submit_request(self, request: Request) -> Result:
        with self._batch_lock:
            batch, index = self._next_batch, len(self._next_batch.requests)
            batch.requests.append(request)
        with self._execution_lock:
            if batch is self._next_batch:
                with self._batch_lock:
                    self._next_batch = _Batch()
                try:
                    with self._db.connect() as conn:
                        batch.results = self._execute(conn, batch.requests)
                except BaseException as error:
                    batch.error = error
        if batch.results is None:
            raise batch.error or RuntimeError
        return batch.results[index]
