"""Authentication, CSRF protection and security headers. A browser sends Basic credentials cross-site too."""

import hmac
from base64 import b64encode
from functools import partial
from hashlib import sha256
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Response, after_this_request, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, TooManyRequests, Unauthorized

from tidings.ops.audit import OPS_PRINCIPAL
from tidings.ops.login_throttle import LoginAttempt
from tidings.web.runtime import get_runtime

COOKIE_NAME = "tidings_ops"
COOKIE_MAX_AGE_SECONDS = 400 * 86_400
BASE_CSP = (
    "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; img-src 'self' data:"
)

_CHALLENGE = WWWAuthenticate("basic", {"realm": "Tidings operators", "charset": "UTF-8"})
_Unauthorized = partial(Unauthorized, www_authenticate=_CHALLENGE)
# A scraper stores no cookies, so it is recognized by these, its peer address and its URL.
_FINGERPRINT_HEADERS = (
    "X-Forwarded-For",
    "X-Real-IP",
    "Forwarded",
    "User-Agent",
    "Accept",
    "Accept-Encoding",
    "X-Prometheus-Scrape-Timeout-Seconds",
)
_HEADERS = {
    "Content-Security-Policy": f"{BASE_CSP}; style-src 'self'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, browsers would send `Origin: null` from these pages' own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def authenticate_operator() -> None:
    password = get_runtime().settings.ops_password
    if not password:
        raise _Unauthorized("TIDINGS_OPS_PASSWORD is not set, so /ops/ is disabled")
    # Compared while still encoded: Werkzeug's decoder raises on a header that is not ASCII.
    scheme, _, provided = request.headers.get("Authorization", "").partition(" ")
    expected = b64encode(f"{OPS_PRINCIPAL}:{password}".encode(errors="surrogateescape"))
    if scheme.lower() != "basic" or not _check_password(provided.strip().encode(), expected):
        raise _Unauthorized(f"sign in as `{OPS_PRINCIPAL}` with TIDINGS_OPS_PASSWORD")
    if request.method not in ("GET", "HEAD") and not _is_same_origin():
        raise Forbidden("cross-origin requests may only use GET and HEAD")


def _check_password(provided: bytes, expected: bytes) -> bool:
    """Raise TooManyRequests if the client is locked out, whether or not `provided` is correct."""
    header_values = map(request.headers.get, _FINGERPRINT_HEADERS)
    fingerprint_fields = [request.remote_addr, request.full_path, *header_values]
    attempt = LoginAttempt(
        is_correct=hmac.compare_digest(provided, expected),
        address=_get_client_address(),
        fingerprint=sha256(repr(fingerprint_fields).encode()).hexdigest()[:32],
        is_scrape=request.endpoint == "ops.show_metrics",
        cookie=request.cookies.get(COOKIE_NAME, ""),
    )
    result = get_runtime().login_throttle.process_attempt(attempt)
    if result.retry_after:
        raise TooManyRequests("too many wrong passwords; try again later", retry_after=result.retry_after)
    if result.new_cookie:
        after_this_request(partial(_set_cookie, result.new_cookie))
    return attempt.is_correct


def _get_client_address() -> str:
    """Return the address that the nearest proxy reports. MAX_UNKNOWN_FAILURES still limits a client that forges it."""
    try:
        forwarded_for = request.headers.get("X-Forwarded-For", "").rpartition(",")[2]
        return str(ip_address(forwarded_for.partition("%")[0].strip()))
    except ValueError:
        return request.remote_addr or "unknown"


def _set_cookie(value: str, response: Response) -> Response:
    path, is_secure = f"{request.script_root}/ops", request.is_secure
    response.set_cookie(
        COOKIE_NAME, value, COOKIE_MAX_AGE_SECONDS, path=path, secure=is_secure, httponly=True, samesite="Lax"
    )
    return response


def _is_same_origin() -> bool:
    """A request with none of these headers is not from a browser, so it cannot be forged by another site."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    source = request.headers.get("Origin") or request.headers.get("Referer")
    try:
        return not source or urlsplit(source).netloc == request.host
    except ValueError:
        return False


def add_security_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response
