"""WSGI middleware that assigns a request id, records request metrics and writes the access log.

It runs on every request, so it uses neither Flask hooks nor `logging`, which cost more.
"""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from random import getrandbits
from time import perf_counter
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from flask import Flask

from tidings.ops.logs import current_request_id
from tidings.web.runtime import Runtime

UNMATCHED_ROUTE = "unmatched"
SOCKET_ROUTE = "/ws"

_STDERR = 2
# Too short for a JWT, and excludes the characters that terminate a header or a log line.
_is_valid_request_id = re.compile(r"[A-Za-z0-9_.:=-]{1,64}").fullmatch
# The client chooses the method, so this bounds the cardinality of the metric label.
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))


def register_access_log(app: Flask, runtime: Runtime) -> None:
    wsgi_app, is_logged, recorder = app.wsgi_app, runtime.settings.access_log, runtime.request_recorder
    pid = os.getpid()

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        started_at = perf_counter()
        provided_id = environ.get("HTTP_X_REQUEST_ID")
        request_id = (
            provided_id if provided_id and _is_valid_request_id(provided_id) else f"{getrandbits(96):024x}"
        )
        context_token = current_request_id.set(request_id)
        route, status = UNMATCHED_ROUTE, "500"

        def start_logged_response(
            status_line: str, headers: list[tuple[str, str]], exc_info: Any = None
        ) -> Any:
            nonlocal route, status
            status = status_line[:3]
            # Log the pattern: the URL contains ids, and a client may have put a token in it.
            if rule := environ["werkzeug.request"].url_rule:
                route = rule.rule
            headers.append(("X-Request-Id", request_id))
            return start_response(status_line, headers, exc_info)

        try:
            return wsgi_app(environ, start_logged_response)
        except StopIteration:  # flask-sock raises it to stop gunicorn from writing a response
            route, status = SOCKET_ROUTE, "101"
            raise
        finally:
            seconds = perf_counter() - started_at
            current_request_id.reset(context_token)
            method = environ["REQUEST_METHOD"]
            if method not in _METHODS:
                method = "OTHER"
            recorder.record_request((method, route, status), seconds)
            if is_logged:
                line = {
                    "time": datetime.now(UTC),
                    "level": "info",
                    "logger": "tidings.access",
                    "pid": pid,
                    "message": "request",
                    "request_id": request_id,
                    "method": method,
                    "route": route,
                    "status": int(status),
                    "ms": int(seconds * 100_000) / 100,
                }
                try:  # noqa: SIM105 (suppress() costs as much as the write)
                    os.write(_STDERR, msgspec.json.encode(line) + b"\n")
                except OSError:
                    pass  # a full disk must not fail the request

    app.wsgi_app = handle_request  # type: ignore[method-assign]
