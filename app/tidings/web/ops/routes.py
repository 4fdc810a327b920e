"""The routes under /ops/, all of which require the operator's password."""

from flask import Blueprint, Flask, Response, abort, render_template, request

from tidings.errors import UnavailableError
from tidings.ops.status import read_database_status
from tidings.web.openapi import Api
from tidings.web.ops import (
    audit,
    auth,
    catalog,
    channels,
    event,
    events,
    formatting,
    overview,
    recipient,
    reference,
    search,
    send,
    statistics,
)
from tidings.web.runtime import get_runtime

# Lazy, because many processes never use these or their libraries.
lazy from tidings.ops.metrics import CONTENT_TYPE, render_metrics
lazy from tidings.web.ops.rq_dashboard import serve_dashboard

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
_SECURITY_SCHEME = "opsPassword"
# The routes in /openapi.json. The other pages are linked from these.
_DOCUMENTED_ROUTES = {
    "/ops/": ("The operator's overview page", "text/html"),
    "/ops/rq/": ("The RQ dashboard", "text/html"),
    "/ops/metrics": ("Prometheus metrics for the whole installation", "text/plain"),
}


blueprint = Blueprint("ops", __name__, url_prefix="/ops", template_folder="templates", static_folder="static")
blueprint.before_request(auth.authenticate_operator)
blueprint.after_request(auth.add_security_headers)
blueprint.context_processor(lambda: formatting.TEMPLATE_GLOBALS)

blueprint.get("/")(overview.show_overview)
blueprint.get("/events")(events.show_events)
blueprint.post("/replay")(events.replay_events)
blueprint.post("/dismiss")(events.dismiss_events)
blueprint.get("/search")(search.show_search)
blueprint.get("/explain")(event.show_explanation)
blueprint.post("/withdraw")(event.submit_withdrawal)
blueprint.get("/recipient")(recipient.show_recipient)
blueprint.post("/recipient")(recipient.show_notification_text)
blueprint.get("/reference")(reference.show_reference)
blueprint.get("/channels")(channels.show_channels)
blueprint.post("/channels/retry")(channels.submit_retry)
blueprint.post("/channels/resume")(channels.submit_resumption)
blueprint.get("/webhooks", endpoint="show_webhooks")(channels.show_channels)
blueprint.post("/webhooks/resume", endpoint="resume_webhook")(channels.submit_resumption)
blueprint.get("/statistics")(statistics.show_statistics)
blueprint.get("/send")(send.show_send_form)
blueprint.post("/send")(send.submit_send_form)
blueprint.get("/catalog")(catalog.show_catalog)
blueprint.get("/audit")(audit.show_audit_log)


def add_ops_to_openapi(app: Flask, api: Api) -> None:
    scheme = {"type": "http", "scheme": "basic", "description": "`ops` and TIDINGS_OPS_PASSWORD"}
    api.spec.components.security_scheme(_SECURITY_SCHEME, scheme)
    errors = {"401": "UNAUTHORIZED", "429": "TOO_MANY_REQUESTS", "503": "SERVICE_UNAVAILABLE"}
    for path, (summary, media_type) in _DOCUMENTED_ROUTES.items():
        response = {"description": "OK", "content": {media_type: {"schema": {"type": "string"}}}}
        operation = {
            "tags": ["ops"],
            "summary": summary,
            "security": [{_SECURITY_SCHEME: []}],
            "responses": {"200": response, **errors},
        }
        rule = next(rule for rule in app.url_map.iter_rules() if rule.rule == path)
        api.spec.path(rule=rule, operations={"get": operation}, parameters=[])


@blueprint.get("/metrics")
def show_metrics() -> Response:
    runtime = get_runtime()
    database = read_database_status(runtime.db, runtime.catalogs, runtime.external_outboxes)
    return Response(render_metrics(database, runtime.read_process_status()), content_type=CONTENT_TYPE)


@blueprint.route("/rq/<path:subpath>", methods=_METHODS)
@blueprint.route("/rq/", methods=_METHODS)
def show_rq_dashboard(subpath: str = "") -> Response:
    if not (redis := get_runtime().redis):
        raise UnavailableError("TIDINGS_REDIS_URL is not set for this process")
    return serve_dashboard(redis)


@blueprint.route("/<path:subpath>", methods=_METHODS)
def reject_unknown_path(subpath: str) -> Response:
    """A route, so that authentication also precedes a 404."""
    abort(404, "there is no such page, or it does not allow this method")


@blueprint.after_request
def _render_error_page(response: Response) -> Response:
    """Convert a JSON error response to HTML if the client accepts it."""
    if response.status_code >= 400 and response.is_json and "text/html" in request.headers.get("Accept", ""):
        response.set_data(render_template("ops/error.html", error=response.get_json()))
        response.mimetype = "text/html"
    return response
