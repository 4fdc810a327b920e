"""Throttles wrong operator passwords across web processes.

A locked-out client is rejected whether or not its password is correct. Clients that have authenticated before
each have a limit of their own, so that other clients' failures do not lock them out.
"""

import hmac
import logging
import math
import secrets
import threading
import time
from dataclasses import asdict, dataclass, field

import gevent
import psycopg
from sqlalchemy import update
from sqlalchemy.dialects.postgresql import insert

from tidings.db.database import Database
from tidings.db.tables import login_throttle
from tidings.errors import UnavailableError
from tidings.ops.audit import OPS_PRINCIPAL, write_audit_record

WINDOW_SECONDS = 60
MAX_FAILURES_PER_CLIENT = 20  # also per address, for unknown clients
MAX_UNKNOWN_FAILURES = 40  # from all addresses together
AUDIT_INTERVAL_SECONDS = 3600
MAX_SCRAPERS = 200
DATABASE_TIMEOUT_SECONDS = 2
DATABASE_RETRY_SECONDS = 5
LOCKOUT_CACHE_SECONDS = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, repr=False)
class LoginAttempt:
    is_correct: bool
    address: str
    fingerprint: str  # a hash of the client's address and headers
    is_scrape: bool
    cookie: str


@dataclass(frozen=True, slots=True)
class LoginResult:
    retry_after: int = 0  # seconds; nonzero if the client is locked out
    new_cookie: str | None = None
    needs_audit_record: bool = False


@dataclass(slots=True, repr=False)
class _State:
    """The value of login_throttle.state. Timestamps are in seconds since the epoch."""

    # Random, because a cookie signed with the password alone would let a client test guesses by forging one.
    cookie_key: str = field(default_factory=lambda: secrets.token_hex(32))
    # Timestamp, limit key and fingerprint of each failure within WINDOW_SECONDS.
    failures: list[tuple[float, str, str]] = field(default_factory=list)
    # By fingerprint, the hour of the latest successful scrape.
    scrapers: dict[str, int] = field(default_factory=dict)
    audited_at: float = 0


class LoginThrottle:
    """The state is one row in Postgres. While that cannot be written, each process continues with its own copy."""

    def __init__(self, db: Database, password: str) -> None:
        self._db = db
        self._password = password.encode(errors="surrogateescape")
        self._is_password_strong = len(password) >= 32 and len(set(password)) >= 8
        self._state = _State()
        self._loaded_at = self._failed_at = -math.inf
        # Unauthenticated requests must not take more than one pooled connection.
        self._lock = threading.Lock()

    def process_attempt(self, attempt: LoginAttempt) -> LoginResult:
        with self._lock:
            if time.monotonic() - self._loaded_at < LOCKOUT_CACHE_SECONDS and (
                retry_after := self._get_retry_after(self._state, attempt)
            ):
                return LoginResult(retry_after)
            result = self._apply_in_database(attempt) or self._apply_attempt(self._state, attempt)
        if result.needs_audit_record:
            log.warning("too many wrong operator passwords; locking out the client")
        return result

    def _apply_in_database(self, attempt: LoginAttempt) -> LoginResult | None:
        """Return None if Postgres is unavailable: /ops/ and /ops/metrics must work then, to report it."""
        if time.monotonic() - self._failed_at < DATABASE_RETRY_SECONDS:
            return None
        try:
            with gevent.Timeout(DATABASE_TIMEOUT_SECONDS, UnavailableError), self._db.transaction() as conn:
                [row] = conn.execute_core(
                    insert(login_throttle)
                    .values(state=asdict(self._state))
                    # The no-op update locks the row.
                    .on_conflict_do_update(index_elements=["only_row"], set_={"only_row": True})
                    .returning(login_throttle.c.state)
                )
                state = _State(**row.state)
                result = self._apply_attempt(state, attempt)
                conn.execute_core(update(login_throttle).values(state=asdict(state)))
                if result.needs_audit_record:
                    write_audit_record(conn, OPS_PRINCIPAL, "password lockout", f"address:{attempt.address}")
        except psycopg.Error, UnavailableError:
            self._failed_at = time.monotonic()
            return None
        self._state, self._loaded_at = state, time.monotonic()
        return result

    def _apply_attempt(self, state: _State, attempt: LoginAttempt) -> LoginResult:
        now = time.time()
        state.failures = [failure for failure in state.failures if failure[0] > now - WINDOW_SECONDS]
        if retry_after := self._get_retry_after(state, attempt):
            return LoginResult(retry_after)
        if not attempt.is_correct:
            state.failures.append((now, self._get_limit_key(state, attempt), attempt.fingerprint))
            if now - state.audited_at >= AUDIT_INTERVAL_SECONDS and self._get_lockout_seconds(state, attempt):
                state.audited_at = now
                return LoginResult(needs_audit_record=True)
        elif attempt.is_scrape:
            state.scrapers[attempt.fingerprint] = int(now // 3600)
            if len(state.scrapers) > MAX_SCRAPERS:
                del state.scrapers[min(state.scrapers, key=state.scrapers.__getitem__)]
        elif not self._has_valid_cookie(state, attempt):
            # Only a sign-in clears failures. If scrapes did, each would give a guesser further attempts.
            state.failures = [failure for failure in state.failures if failure[2] != attempt.fingerprint]
            return LoginResult(new_cookie=self._sign_cookie(state, secrets.token_hex(16)))
        return LoginResult()

    def _get_retry_after(self, state: _State, attempt: LoginAttempt) -> int:
        # A guesser who reproduces a scraper's fingerprint is indistinguishable from it: either both are locked
        # out or the password is checked for both. Checking is safe only if the password cannot be guessed.
        is_scraper = self._get_limit_key(state, attempt).startswith("scraper:")
        if is_scraper and attempt.is_correct and self._is_password_strong:
            return 0
        return self._get_lockout_seconds(state, attempt)

    def _get_lockout_seconds(self, state: _State, attempt: LoginAttempt) -> int:
        limit_key = self._get_limit_key(state, attempt)
        own_times = [failed_at for failed_at, key, _ in state.failures if key == limit_key]
        limits = [(own_times, MAX_FAILURES_PER_CLIENT)]
        if limit_key.startswith("address:"):
            unknown_times = [failed_at for failed_at, key, _ in state.failures if key.startswith("address:")]
            limits.append((unknown_times, MAX_UNKNOWN_FAILURES))
        window_start = max((times[-limit] for times, limit in limits if len(times) >= limit), default=0)
        return max(0, math.ceil(window_start + WINDOW_SECONDS - time.time()))

    def _get_limit_key(self, state: _State, attempt: LoginAttempt) -> str:
        if self._has_valid_cookie(state, attempt):
            return f"cookie:{attempt.cookie.partition('.')[0]}"
        if attempt.fingerprint in state.scrapers:
            return f"scraper:{attempt.fingerprint}"
        return f"address:{attempt.address}"

    def _has_valid_cookie(self, state: _State, attempt: LoginAttempt) -> bool:
        expected = self._sign_cookie(state, attempt.cookie.partition(".")[0])
        return hmac.compare_digest(attempt.cookie.encode(), expected.encode())

    def _sign_cookie(self, state: _State, client_id: str) -> str:
        """The password is part of the key, so that changing it invalidates all cookies."""
        signature = hmac.digest(state.cookie_key.encode() + self._password, client_id.encode(), "sha256")
        return f"{client_id}.{signature.hex()}"
