"""JSON responses, and the handlers that convert exceptions to them.

Response schemas only document: dumping through marshmallow would slow the list route by a third.
"""

import logging
from collections.abc import Iterable

import msgspec
import psycopg
from flask import Flask, Response, request
from marshmallow import Schema, fields
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from tidings import errors
from tidings.db.database import is_outage
from tidings.db.server_state import is_connection_limit_error
from tidings.validation import sanitize_text
from tidings.web.runtime import RATE_WINDOW_SECONDS, get_runtime

MAX_PROBLEMS_IN_MESSAGE = 3

_STATUS_BY_ERROR = {
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooManyRequestsError: 429,
    errors.UnavailableError: 503,
}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": str(RATE_WINDOW_SECONDS)},
    503: {"Retry-After": "1"},
}
_MISSING_SCHEMA_ERRORS = (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName)
_LOCK_ERRORS = (
    psycopg.errors.DeadlockDetected,
    psycopg.errors.LockNotAvailable,
    psycopg.errors.QueryCanceled,
)

log = logging.getLogger(__name__)


class ErrorSchema(Schema):
    code = fields.Integer(required=True, metadata={"description": "The HTTP status"})
    message = fields.String(required=True)
    errors = fields.Dict(fields.String(), fields.List(fields.String()), required=True)


def make_json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, content_type="application/json")


def make_empty_response() -> Response:
    response = Response(status=204)
    del response.headers["Content-Type"]
    return response


def group_problems(problems: Iterable[errors.Problem]) -> dict[str, list[str]]:
    by_field: dict[str, list[str]] = {}
    for problem in problems:
        by_field.setdefault(sanitize_text(problem.field), []).append(sanitize_text(problem.message))
    return by_field


def register_error_handlers(app: Flask) -> None:
    app.register_error_handler(errors.InvalidError, _handle_invalid_input)
    app.register_error_handler(HTTPException, handle_http_error)
    app.register_error_handler(Exception, _handle_exception)


def make_error_response(status: int, message: str, problems: Iterable[errors.Problem] = ()) -> Response:
    body = {"code": status, "message": sanitize_text(message), "errors": group_problems(problems)}
    response = make_json_response(body, status)
    response.headers.update(_HEADERS_BY_STATUS.get(status, {}))
    return response


def _handle_invalid_input(error: errors.InvalidError) -> Response:
    message = "; ".join(map(str, error.problems[:MAX_PROBLEMS_IN_MESSAGE]))
    if (omitted_count := len(error.problems) - MAX_PROBLEMS_IN_MESSAGE) > 0:
        message += f"; and {omitted_count} more"
    return make_error_response(422, message, error.problems)


def handle_http_error(error: HTTPException) -> Response:
    message = error.description or error.name
    if isinstance(error, RequestEntityTooLarge):
        message = f"body: is larger than {request.max_content_length:,} bytes"
    response = make_error_response(error.code or 500, message)
    response.headers.update([(name, value) for name, value in error.get_headers() if name != "Content-Type"])
    return response


def _handle_exception(error: Exception) -> Response:
    for error_class, status in _STATUS_BY_ERROR.items():
        if isinstance(error, error_class):
            return make_error_response(status, str(error))
    if isinstance(error, TimeoutError):
        get_runtime().db.close()  # the idle pooled connections are probably unresponsive too
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        return make_error_response(503, "Postgres is read-only; try again")
    if is_connection_limit_error(error):
        return make_error_response(503, "Postgres has reached its connection limit; try again")
    if is_outage(error) or isinstance(error, (TimeoutError, *_LOCK_ERRORS)):
        return make_error_response(503, "Postgres is unavailable; try again")
    if isinstance(error, _MISSING_SCHEMA_ERRORS):
        return make_error_response(503, "the database has no Tidings schema; run `tidings migrate`")
    log.error("a request failed", exc_info=error, extra={"endpoint": request.endpoint})
    return make_error_response(500, "internal error; the log has the details")
