"""CORS for the inbox API. It uses no cookies, so all origins are allowed unless TIDINGS_CORS_ORIGINS is set."""

from urllib.parse import quote

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from tidings.settings import Settings
from tidings.web.inbox.api_variants import API_VARIANTS
from tidings.web.inbox.auth import RECIPIENT_KEY
from tidings.web.responses import handle_http_error, make_empty_response

_PREFIXES = tuple(f"{variant.path}/" for variant in API_VARIANTS)
_PREFLIGHT_HEADERS = {
    # No route accepts PATCH, but a browser exposes the 405 only if the preflight allows it.
    "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
    "Access-Control-Max-Age": "7200",
}


def add_response_headers(settings: Settings, response: Response) -> Response:
    environ, headers = request.environ, response.headers
    headers.add("Cache-Control", "no-store")
    if recipient := environ.get(RECIPIENT_KEY):
        # Clients cannot read this from the token: the claim names are server settings.
        headers.add("Tidings-Recipient", f"{recipient.kind}:{quote(recipient.id, safe='')}")
    if (origin := environ.get("HTTP_ORIGIN")) and settings.allows_origin(origin):
        headers.add("Access-Control-Allow-Origin", origin if settings.cors_origins else "*")
        headers.add("Access-Control-Expose-Headers", "Retry-After, Tidings-Recipient, X-Request-Id")
        headers.add("Vary", "Origin")
        if environ["REQUEST_METHOD"] == "OPTIONS":
            requested = environ.get("HTTP_ACCESS_CONTROL_REQUEST_HEADERS", "Authorization, Content-Type")
            headers.update(_PREFLIGHT_HEADERS | {"Access-Control-Allow-Headers": requested})
    return response


def register_routing_error_handlers(app: Flask, settings: Settings) -> None:
    """Add CORS headers to 404 and 405 responses, for which no blueprint hook runs."""

    @app.errorhandler(404)
    @app.errorhandler(405)
    def handle_routing_error(error: HTTPException) -> Response:
        if request.blueprint or not f"{request.path}/".startswith(_PREFIXES):
            return handle_http_error(error)
        # After a failed preflight, a browser would not send the request itself.
        is_preflight = request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers
        return add_response_headers(
            settings, make_empty_response() if is_preflight else handle_http_error(error)
        )
