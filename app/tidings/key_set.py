"""The issuer's JSON Web Key Set: fetching, caching, and reporting why a fetch failed."""

import logging
import math
import ssl
import threading
import time
from concurrent.futures import Future
from importlib.metadata import version
from json import JSONDecodeError
from typing import Any
from urllib.error import HTTPError, URLError

import gevent
import jwt

from tidings.errors import SettingsError, UnavailableError

FETCH_TIMEOUT_SECONDS = 3
# Any client can send an unknown `kid`, so this bounds the load on the issuer.
MIN_FETCH_INTERVAL_SECONDS = 1
CACHE_SECONDS = 300
MAX_STALE_SECONDS = 3600
RETRY_SECONDS = 10
LOG_INTERVAL_SECONDS = 30

NO_USABLE_KEY = "the key set has no usable key: an RSA, EC or EdDSA signing key with a `kid`"

log = logging.getLogger(__name__)


class KeySetError(UnavailableError):
    """The key set could not be fetched. The message is the cause, and never contains the URL."""


class KeySet:
    def __init__(self, url: str) -> None:
        # CDNs commonly return 403 to urllib's default User-Agent.
        headers = {"User-Agent": f"Tidings/{version('tidings')}", "Accept": "application/json, */*;q=0.5"}
        try:
            self._client = _Client(url, cache_jwk_set=False, headers=headers, timeout=FETCH_TIMEOUT_SECONDS)
        except jwt.PyJWKClientError, ValueError:
            raise SettingsError("TIDINGS_JWT_JWKS_URL must be an http or https URL") from None
        self._lock = threading.Lock()
        self._keys: list[jwt.PyJWK] = []
        self._failure: str | None = None
        self._fetched_at = self._attempted_at = self._logged_at = -math.inf

    def get_key(self, key_id: str) -> jwt.PyJWK | None:
        """Return None if the issuer has no such key. Raise UnavailableError if that cannot be determined."""
        now = time.monotonic()
        if not self._get_cached_key(key_id):
            self._refresh_keys(now, blocking=True)
        elif now - self._fetched_at >= CACHE_SECONDS and now - self._attempted_at >= RETRY_SECONDS:
            # During a known outage only one request waits for the retry.
            self._refresh_keys(now, blocking=not self._failure)
        if not (key := self._get_cached_key(key_id)) and self._failure:
            raise UnavailableError("the signing keys could not be fetched; the server's log has the cause")
        return key

    def fetch_keys(self) -> list[jwt.PyJWK]:
        """Fetch the usable signing keys, bypassing the cache, or raise KeySetError."""
        # The socket timeout applies to each read. Waiting for a thread bounds the total.
        future: Future[list[jwt.PyJWK]] = Future()
        threading.Thread(target=self._run_fetch, args=[future], daemon=True).start()
        try:
            return future.result(FETCH_TIMEOUT_SECONDS)
        except Exception as error:
            raise KeySetError(_describe_failure(error)) from None

    def _run_fetch(self, future: Future[list[jwt.PyJWK]]) -> None:
        try:
            with gevent.Timeout(FETCH_TIMEOUT_SECONDS, TimeoutError):  # ends the fetch in a web process
                keys = self._client.get_signing_keys()
            future.set_result([key for key in keys if key.key_type != "oct"])
        except jwt.PyJWKClientConnectionError as error:
            future.set_exception(error.__cause__ or error)
        except jwt.PyJWKClientError, jwt.PyJWKSetError:
            future.set_result([])
        except Exception as error:
            future.set_exception(error)

    def _get_cached_key(self, key_id: str) -> jwt.PyJWK | None:
        is_usable = time.monotonic() - self._fetched_at < MAX_STALE_SECONDS
        return jwt.PyJWKClient.match_kid(self._keys, key_id) if is_usable else None

    def _refresh_keys(self, requested_at: float, *, blocking: bool) -> None:
        """Concurrent callers share the first fetch that ends after `requested_at`."""
        if not self._lock.acquire(blocking):
            return
        try:
            if self._attempted_at <= requested_at:
                time.sleep(max(0, self._attempted_at + MIN_FETCH_INTERVAL_SECONDS - time.monotonic()))
                self._update_keys()
        finally:
            self._lock.release()

    def _update_keys(self) -> None:
        try:
            # An empty set replaces the cached keys too: the issuer may have revoked them.
            self._keys = self.fetch_keys()
            self._fetched_at = time.monotonic()
            failure = None if self._keys else NO_USABLE_KEY
        except KeySetError as error:
            failure = str(error)
        now = self._attempted_at = time.monotonic()
        if failure and (failure != self._failure or now - self._logged_at >= LOG_INTERVAL_SECONDS):
            self._logged_at = now
            log.error("cannot fetch the key set at TIDINGS_JWT_JWKS_URL", extra={"failure": failure})
        self._failure = failure


class _Client(jwt.PyJWKClient):
    def fetch_data(self) -> Any:
        """Distinguish an error page in JSON from a key set that has no usable key."""
        try:
            data = super().fetch_data()
        except jwt.PyJWKClientConnectionError:
            raise
        except jwt.PyJWKClientError:
            data = {}
        if not isinstance(data.get("keys"), list):
            raise KeySetError("the response is not a JSON object with a `keys` list")
        return data


def _describe_failure(error: BaseException) -> str:
    match error:
        case KeySetError():
            return str(error)
        case HTTPError(code=status):
            return f"HTTP {status}" + (" (redirects are not followed)" if 300 <= status < 400 else "")
        case URLError(reason=BaseException() as reason):
            return _describe_failure(reason)
        case TimeoutError():
            return f"no complete response within timeout={FETCH_TIMEOUT_SECONDS} s"
        case ssl.SSLCertVerificationError():
            return f"TLS certificate verification failed: {error.verify_message}"
        case OSError(strerror=str(description)):
            return f"{type(error).__name__}: {description}"
        case JSONDecodeError() | UnicodeDecodeError():
            return "the response is not valid JSON"
    return type(error).__name__
