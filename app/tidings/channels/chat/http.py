"""Controls the HTTP requests that Apprise makes for one message.

Apprise reports only success or failure, follows redirects, has no total timeout that ends a request, and for
some services sleeps after a 429. Its plugins call `requests.post()` and accept no session. So `Session.get_adapter`
is wrapped, and returns a `RequestMonitor` while one is active in the current context.
"""

import io
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, override

import requests
from requests.adapters import BaseAdapter, HTTPAdapter
from urllib3.exceptions import HTTPError

from tidings.channels.http_connection import parse_retry_after

MAX_RESPONSE_BYTES = 1024 * 1024

_active_monitor: ContextVar[RequestMonitor | None] = ContextVar("tidings.request_monitor", default=None)
_get_default_adapter = requests.Session.get_adapter


def _get_adapter(self: requests.Session, url: str) -> BaseAdapter:
    return _active_monitor.get() or _get_default_adapter(self, url)


requests.Session.get_adapter = _get_adapter  # type: ignore[method-assign]


class RequestMonitor(HTTPAdapter):
    """For one message. `status` or `error` describes its last request that failed."""

    def __init__(self, timeout_seconds: float) -> None:
        super().__init__()
        self._deadline = time.monotonic() + timeout_seconds
        self._sockets: list[socket.socket] = []
        self.status: int | None = None
        self.error: str | None = None  # a class name, because a message would contain the URL
        self.retry_after: float = 0

    @contextmanager
    def intercept_requests(self) -> Iterator[None]:
        timer = threading.Timer(self._deadline - time.monotonic(), self.abort_requests)
        timer.start()
        try:
            with _active_monitor.set(self), closing(self):
                yield
        finally:
            timer.cancel()

    def abort_requests(self) -> None:
        """Callable from any thread."""
        self._deadline = 0
        for sock in self._sockets:
            with suppress(OSError):
                # SSLSocket.shutdown would remove the TLS layer while the other thread uses it.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    @override
    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        sockets, get_remaining_seconds = self._sockets, self._get_remaining_seconds

        class MonitoredConnection(type(pool).ConnectionCls):  # type: ignore[misc]
            def connect(self) -> None:
                super().connect()
                sockets.append(self.sock)
                get_remaining_seconds()

        pool.ConnectionCls = MonitoredConnection
        return pool

    @override
    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        if self.status == requests.codes.too_many_requests:
            raise requests.RequestException
        try:
            options["timeout"] = self._get_remaining_seconds()
            response = super().send(request, *args, **options)
            self._get_remaining_seconds()  # http.client parses truncated headers as complete
        except OSError as error:  # RequestException is an OSError
            self.error = "TimeoutError" if time.monotonic() >= self._deadline else type(error).__name__
            raise requests.RequestException from None
        body = b""
        with response.raw as stream, suppress(HTTPError, OSError):  # the status is already known
            body = stream.read(MAX_RESPONSE_BYTES, decode_content=True)
        response.raw = io.BytesIO(body)
        if response.status_code >= 300:
            self.status, self.error = response.status_code, None
            self.retry_after = parse_retry_after(response.headers.get("Retry-After", "0"))
            # Plugins treat the exception as a failure, without sleeping or following the redirect.
            if response.status_code < 400 or response.status_code == requests.codes.too_many_requests:
                raise requests.RequestException
        return response

    def _get_remaining_seconds(self) -> float:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds
