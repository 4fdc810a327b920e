"""The authentication, path validation and audit records that all producer routes share."""

import hmac

from flask import request

from tidings.auth import parse_bearer_token
from tidings.db.database import Connection
from tidings.errors import InvalidError, UnauthorizedError
from tidings.ops.audit import write_audit_record
from tidings.validation import validate_id, validate_kind
from tidings.web.blueprint import Blueprint, reject_undeclared_input
from tidings.web.openapi import API_KEY
from tidings.web.producer.outboxes import flush_before_lookup
from tidings.web.runtime import get_catalog, get_runtime


def create_producer_blueprint(name: str, description: str, prefix: str = "") -> Blueprint:
    blueprint = Blueprint(name, description, f"/api/v1{prefix}", API_KEY)
    blueprint.before_request(_check_request)
    blueprint.before_request(flush_before_lookup)
    return blueprint


def record_audit_entry(conn: Connection, action: str, subject: str) -> None:
    write_audit_record(conn, "producer", action, subject)


def commit_audit_entry(action: str, subject: str) -> None:
    """Call before an operation of several transactions, so that an interrupted one is recorded too."""
    with get_runtime().db.connect() as conn:
        record_audit_entry(conn, action, subject)


def _check_request() -> None:
    _authenticate_producer()
    if request.view_args:
        _normalize_path_parameters(request.view_args)
    # An ignored parameter could be a filter that the caller relies on to limit a destructive call.
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        reject_undeclared_input(request)


def _authenticate_producer() -> None:
    # WSGI decodes header bytes as Latin-1.
    provided_key = parse_bearer_token(request.environ.get("HTTP_AUTHORIZATION")).encode("latin-1")
    settings = get_runtime().settings
    keys = filter(None, (settings.api_key, settings.api_previous_key))
    if not any(hmac.compare_digest(provided_key, key.encode()) for key in keys):
        raise UnauthorizedError("Authorization: is not the API key")


def _normalize_path_parameters(parameters: dict[str, str]) -> None:
    for name, value in parameters.items():
        try:
            (validate_kind if name == "kind" else validate_id)(value)
        except ValueError as error:
            raise InvalidError.from_field(name, str(error)) from None
    if "kind" in parameters and "id" in parameters:
        parameters["id"] = get_catalog().normalize_id(parameters["kind"], parameters["id"])
