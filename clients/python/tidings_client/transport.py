"""HTTP with retries. Every request to the producer API is idempotent."""

import http.client
import json
import random
import ssl
import time
from contextlib import closing, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

from tidings_client.errors import InvalidError, NotFoundError, RefusedError, UnavailableError

INITIAL_BACKOFF_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 5.0
MAX_INTERIM_RESPONSES = 100

_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)


class _FinalResponse(http.client.HTTPResponse):
    """Skips interim responses. http.client skips only 100, and would return a gateway's 102 or 103 as final."""

    def begin(self, **options: Any) -> None:
        for _ in range(MAX_INTERIM_RESPONSES):
            super().begin(**options)
            if self.status >= 200 or self.status == 101:
                return
            self.headers = None  # type: ignore[assignment]  # makes begin() parse the next response
        raise http.client.HTTPException(f"more than {MAX_INTERIM_RESPONSES} interim responses")


class Transport:
    """Opens a connection for each attempt, so that threads and forked workers can share one."""

    def __init__(
        self, url: str, api_key: str, timeout: float, retries: int, ssl_context: ssl.SSLContext | None
    ) -> None:
        try:
            parsed = urlsplit(url.strip())
            port = parsed.port
        except ValueError:
            raise InvalidError("url: is malformed") from None
        if parsed.scheme not in ("http", "https") or not parsed.hostname or parsed.username or parsed.query:
            raise InvalidError("url: must have the form https://host or http://host:port/prefix")
        if not (api_key.isascii() and api_key.strip().isprintable()):
            raise InvalidError("api_key: must be printable ASCII")
        if timeout <= 0 or retries < 0:
            raise InvalidError("timeout must be positive, and retries must not be negative")
        is_https = parsed.scheme == "https"
        self._ssl_context = (ssl_context or ssl.create_default_context()) if is_https else None
        self._address = parsed.hostname, port or (443 if is_https else 80)
        self._prefix = f"{parsed.path.rstrip('/')}/api/v1"
        self._headers = {"Authorization": f"Bearer {api_key.strip()}", "Content-Type": "application/json"}
        self._timeout = timeout
        self._retries = retries

    def send_request(
        self, method: str, path: str, body: str | None, extra_timeout: float = 0, locale: str | None = None
    ) -> Any:
        """Return the response's JSON object, or None for a 204."""
        headers = self._headers | ({"Accept-Language": locale} if locale else {})
        attempt = 0
        while True:
            delay = INITIAL_BACKOFF_SECONDS * 2 ** min(attempt, 10) * random.uniform(0.5, 1)
            cause = None
            try:
                response, content = self._send_once(
                    method, path, body, headers, self._timeout + extra_timeout
                )
            except (OSError, http.client.HTTPException) as error:
                cause, failure = error, f"{type(error).__name__}: {error}"
            else:
                if response.status not in _RETRYABLE_STATUSES:
                    return _parse_response(response.status, content)
                failure = f"HTTP {response.status}"
                delay = max(delay, _parse_retry_after(response.getheader("Retry-After", "")))
            if attempt == self._retries or isinstance(cause, ssl.SSLCertVerificationError):
                message = f"Tidings is unavailable ({failure}; attempts: {attempt + 1})"
                raise UnavailableError(message) from cause
            attempt += 1
            time.sleep(min(delay, MAX_BACKOFF_SECONDS))

    def _send_once(
        self, method: str, path: str, body: str | None, headers: dict[str, str], timeout: float
    ) -> tuple[http.client.HTTPResponse, bytes]:
        # http.client does not follow redirects, so the API key is sent only to the configured host.
        conn = (
            http.client.HTTPSConnection(*self._address, timeout=timeout, context=self._ssl_context)
            if self._ssl_context
            else http.client.HTTPConnection(*self._address, timeout=timeout)
        )
        conn.response_class = _FinalResponse
        with closing(conn):
            conn.request(method, self._prefix + path, None if body is None else body.encode(), headers)
            with conn.getresponse() as response:
                return response, response.read()


def _parse_retry_after(value: str) -> float:
    """Return the delay in seconds for either form of Retry-After, or 0 if `value` is malformed."""
    with suppress(ValueError, OverflowError):
        return mktime_tz(date) - time.time() if (date := parsedate_tz(value)) else int(value)
    return 0


def _parse_response(status: int, content: bytes) -> Any:
    if status == 204:
        return None
    try:
        payload = json.loads(content)
    except ValueError:
        payload = None
    if not isinstance(payload, dict):
        raise RefusedError(f"HTTP {status}: the response is not from Tidings; check url", status)
    if status in (200, 202):
        return payload
    message, errors = str(payload.get("message", "")), payload.get("errors") or {}
    details = [f"{field}: {text}" for field, messages in errors.items() for text in messages]
    summary = "; ".join([message, *(detail for detail in details if detail not in message)])
    raise (NotFoundError if status == 404 else RefusedError)(f"HTTP {status}: {summary}", status, errors)
