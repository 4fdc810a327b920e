"""gunicorn's gevent worker, with connection balancing, support for many sockets and a fast graceful shutdown.

`server_class`, `timeout_ctx` and the master's `WORKERS` are undocumented, and no setting replaces them, so
pyproject.toml has an upper bound on gunicorn. tests/deployment/test_gunicorn.py covers them.
"""

import gc
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, override

import gevent
from gevent.event import Event
from gunicorn.workers import ggevent

from tidings.cli.serving.balancing import BalancingServer, ConnectionCounter
from tidings.ops.logs import log_uncaught_exception
lazy from tidings.web.runtime import RUNTIME_EXTENSION  # psycopg must load after gevent patches

RESERVED_FILE_DESCRIPTORS = 256
SHUTDOWN_IDLE_SECONDS = 0.5


def redirect_hub_errors(hub: Any) -> None:
    """Log the uncaught exceptions of greenlets. gevent would print their messages, which may contain a secret."""
    default_handler = hub.handle_error

    def handle_error(context: object, error_class: Any, error: Any, traceback: Any) -> None:
        if error_class is None:  # gevent's convention for the exception that is being handled
            error_class, error, traceback = sys.exc_info()
        if not issubclass(error_class, hub.NOT_ERROR):
            log_uncaught_exception(error if isinstance(error, BaseException) else None)
        default_handler(context, error_class, error, traceback)  # propagates SystemExit to the main greenlet

    hub.exception_stream, hub.handle_error = None, handle_error


class Worker(ggevent.GeventWorker):  # type: ignore[misc]
    counter = ConnectionCounter(0, worker_count=1)  # never above average; config.pre_fork replaces it

    @override
    def server_class(self, listener: Any, *, spawn: Any, **options: Any) -> BalancingServer:
        """Called for each listening socket. The other `options` are for gevent's own WSGI server."""
        tls_options = {"ssl_context": options["ssl_context"]} if "ssl_context" in options else {}
        handle = partial(self.handle, listener)
        return BalancingServer(self.counter, listener, handle, spawn=spawn, **tls_options)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._exit_requested = Event()

    @override
    def handle_exit(self, sig: int, frame: Any) -> None:
        super().handle_exit(sig, frame)
        gevent.spawn(self._exit_requested.set)  # a signal handler can interrupt the event loop

    def run(self) -> None:
        self._raise_file_limit()
        redirect_hub_errors(gevent.get_hub())
        # Objects from startup are never freed, so exclude them from garbage collection.
        gc.freeze()
        gc.set_threshold(10_000)
        # Otherwise each greenlet keeps a copy of the stack that spawned it.
        gevent.config.track_greenlet_tree = False
        self._idle_waiters: set[Any] = set()
        gevent.spawn(self._drain_connections)
        super().run()
        self._close_sockets()  # gunicorn does not wait for them, because they are detached from their requests

    def _raise_file_limit(self) -> None:
        required = self.worker_connections + RESERVED_FILE_DESCRIPTORS
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = required if hard == resource.RLIM_INFINITY else min(required, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
        if allowed < required:
            self.log.warning("the open-file limit is %s; TIDINGS_MAX_SOCKETS needs %s", hard, required)

    @override
    @contextmanager
    def timeout_ctx(self) -> Iterator[None]:
        """Entered while a connection waits for its next request."""
        with super().timeout_ctx() as timeout:
            waiter = (gevent.getcurrent(), timeout)
            self._idle_waiters.add(waiter)
            try:
                yield
            finally:
                self._idle_waiters.discard(waiter)

    def _drain_connections(self) -> None:
        """On shutdown, close WebSockets and idle connections, which gunicorn would keep for graceful_timeout."""
        while self.alive:
            self._exit_requested.wait(1)  # max_requests and the master's death end a worker without a signal
        gevent.spawn(self._close_sockets)
        while True:
            waiting = set(self._idle_waiters)
            gevent.sleep(SHUTDOWN_IDLE_SECONDS)
            for waiter in waiting:
                gevent.get_hub().loop.run_callback(self._raise_timeout, waiter)

    def _close_sockets(self) -> None:
        if runtime := self.wsgi.extensions.get(RUNTIME_EXTENSION):
            runtime.realtime.shutdown()

    def _raise_timeout(self, waiter: tuple[Any, gevent.Timeout]) -> None:
        if waiter in self._idle_waiters:
            connection, timeout = waiter
            connection.throw(timeout)
