"""The liveness and readiness checks for load balancers."""

from flask import Response
from marshmallow import Schema, fields
from redis import ReadOnlyError

from tidings.db.server_state import read_read_only_cause
from tidings.errors import UnavailableError
from tidings.web.blueprint import Blueprint
from tidings.web.responses import make_json_response
from tidings.web.runtime import get_runtime

blueprint = Blueprint("health", "Health checks for load balancers. They require no credential.")


class HealthSchema(Schema):
    status = fields.String(required=True)
    warning = fields.String(metadata={"description": "A failure that stops jobs but not this node"})


@blueprint.route("/healthz")
@blueprint.response(200, HealthSchema)
def check_liveness() -> Response:
    """Check that the process is running"""
    return make_json_response({"status": "ok"})


@blueprint.route("/readyz")
@blueprint.response(200, HealthSchema)
@blueprint.alt_response(503, "SERVICE_UNAVAILABLE")
def check_readiness() -> Response:
    """Check that this node can serve requests and WebSocket messages"""
    runtime = get_runtime()
    with runtime.db.connect() as conn:
        if cause := read_read_only_cause(conn):
            raise UnavailableError(f"Postgres is read-only: {cause}")
    runtime.catalogs.refresh_catalog()
    if not runtime.realtime.is_ready:
        raise UnavailableError("this node has no LISTEN connection to Postgres, or is shutting down")
    body = {"status": "ready"}
    # From the latest heartbeat, so that this request never blocks on Redis.
    if runtime.heartbeat and (error := runtime.heartbeat.last_error):
        body["warning"] = f"Redis is {'read-only' if isinstance(error, ReadOnlyError) else 'unavailable'}"
    return make_json_response(body)
