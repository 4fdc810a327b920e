"""An HTTP connection with a total timeout, for webhooks and Web Push."""

import http.client
import logging
import socket
import ssl
import string
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote, urlsplit

from urllib3 import Retry
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, InvalidHeader, ProtocolError

MAX_RESPONSE_BYTES = 16 * 1024
MAX_INTERIM_RESPONSES = 100
MAX_RETRY_AFTER_SECONDS = 3600

_HEADERS = {"User-Agent": "Tidings"}
_TRANSPORT_ERRORS = (OSError, http.client.HTTPException, HTTPError)

# Its warning about a malformed response header contains the URL, which may contain a secret.
logging.getLogger("urllib3.connection").setLevel(logging.ERROR)


@dataclass(frozen=True, slots=True)
class CallResult:
    failure: str | None = None  # a status or an exception class, safe to log
    status: int | None = None
    retry_after: float = 0  # seconds


class _FinalResponse(http.client.HTTPResponse):
    """Skips interim responses (RFC 9110, 15.2).

    urllib3 parses with http.client, which skips only 100. It would return a 102 or 103 as final, and the next
    request on the connection would read this request's status.
    """

    def begin(self, **options: Any) -> None:
        for _ in range(MAX_INTERIM_RESPONSES):
            super().begin(**options)
            if self.status >= 200 or self.status == 101:
                return
            self.headers = None  # type: ignore[assignment]  # makes begin() parse the next response
        raise ProtocolError(f"more than {MAX_INTERIM_RESPONSES} interim responses")


class KeepAliveConnection:
    """A keep-alive connection for one call at a time. It follows no redirect and uses no proxy.

    It uses urllib3's connection and not its pool, because a total timeout needs the socket.
    """

    def __init__(self, url: str, timeout: float) -> None:
        self.url = url
        parts = urlsplit(url)
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._path = quote(path, safe=string.punctuation)
        self._timeout = timeout
        host = parts.hostname or ""
        self._conn = (
            HTTPSConnection(host, parts.port or 443, timeout=timeout, ssl_context=_get_ssl_context())
            if parts.scheme == "https"
            else HTTPConnection(host, parts.port or 80, timeout=timeout)
        )
        self._conn.response_class = _FinalResponse
        self._socket: socket.socket | None = None
        self._is_aborted = False

    def post_json(self, body: bytes, headers: Mapping[str, str]) -> CallResult:
        return self.post_body(self._path, body, {"Content-Type": "application/json", **headers})

    def post_body(self, target: str, body: bytes, headers: Mapping[str, str]) -> CallResult:
        """`target` is an encoded path and query at the connection's origin."""
        # urllib3's timeouts, `total` included, apply to each read, so a trickling response never reaches them.
        timer = threading.Timer(self._timeout, self.abort_call)
        self._is_aborted = False
        timer.start()
        try:
            # False also if bytes arrived after the last response: they must not be read as the next one.
            if self._conn.is_connected:
                with suppress(ConnectionError, ssl.SSLEOFError):  # the receiver closed it in the meantime
                    return self._send_request(target, body, headers)
            self._reopen_socket()
            return self._send_request(target, body, headers)
        except (*_TRANSPORT_ERRORS, ValueError) as error:
            self.close()
            return CallResult("TimeoutError" if self._is_aborted else type(error.__cause__ or error).__name__)
        finally:
            timer.cancel()
            timer.join()  # or it could abort the next call

    def abort_call(self) -> None:
        """Abort the call in flight, from any thread."""
        self._is_aborted = True
        if self._socket:
            with suppress(OSError):
                # SSLSocket.shutdown would remove the TLS layer while the other thread uses it.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._conn.close()

    def _reopen_socket(self) -> None:
        self.close()
        self._raise_if_aborted()
        self._conn.connect()
        # The connection drops its reference while a response with `Connection: close` is being read.
        self._socket = self._conn.sock
        self._raise_if_aborted()

    def _send_request(self, target: str, body: bytes, headers: Mapping[str, str]) -> CallResult:
        self._conn.request(
            "POST", target, body, _HEADERS | dict(headers), preload_content=False, decode_content=False
        )
        is_reusable = False
        with self._conn.getresponse() as response:
            self._raise_if_aborted()  # http.client parses truncated headers as complete
            # Only the status matters. The body is read so that the connection can be reused.
            with suppress(*_TRANSPORT_ERRORS):
                response.read(MAX_RESPONSE_BYTES)
                is_reusable = response.isclosed() and response.status != 101
        if not is_reusable:
            self.close()
        failure = None if 200 <= response.status < 300 else f"HTTP {response.status}"
        return CallResult(
            failure, response.status, parse_retry_after(response.headers.get("Retry-After", "0"))
        )

    def _raise_if_aborted(self) -> None:
        if self._is_aborted:
            raise TimeoutError


def parse_retry_after(value: str) -> float:
    """Return the delay in seconds for a number or an HTTP date, or 0 if `value` is malformed."""
    with suppress(InvalidHeader, ValueError, OverflowError):
        return Retry(retry_after_max=MAX_RETRY_AFTER_SECONDS).parse_retry_after(value)
    return 0


@cache
def _get_ssl_context() -> ssl.SSLContext:
    return ssl.create_default_context()
