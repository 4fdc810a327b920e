"""The demo requires no credential, so it rejects cross-site requests and DNS rebinding."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Response, request

from tidings.errors import ForbiddenError

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_EMAIL_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'self'"


def reject_cross_site_request() -> None:
    if not _is_localhost_or_ip(request.host):
        raise ForbiddenError("Host: the demo is served only at localhost or at an IP address")
    # Any site may link to the page itself.
    if request.endpoint == "demo.show_page":
        return
    is_same_origin = request.origin is None or request.origin.partition("://")[2] == request.host
    if not is_same_origin or request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise ForbiddenError("Origin: the demo accepts only same-origin requests")


def add_security_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint == "demo.show_email":
        response.headers["Content-Security-Policy"] = _EMAIL_POLICY
    return response


def _is_localhost_or_ip(host: str) -> bool:
    """Any other host name could belong to an attacker and resolve to this machine."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or bool(ip_address(name))
    except ValueError:
        return False
