"""The application factory."""

from typing import override

import gevent
from flask import Flask, Response, request
from gevent.monkey import is_module_patched

from tidings.db.database import RESPONSE_TIMEOUT_SECONDS
from tidings.settings import Settings
from tidings.web import health, socket, widget
from tidings.web.access_log import register_access_log
from tidings.web.converters import register_converters
from tidings.web.demo import routes as demo_routes
from tidings.web.examples import register_examples
from tidings.web.inbox.api_variants import API_VARIANTS
from tidings.web.inbox.cors import register_routing_error_handlers
from tidings.web.inbox.routes import create_inbox_blueprint
from tidings.web.openapi import create_api
from tidings.web.ops import routes as ops_routes
from tidings.web.producer import directory, directory_queries, events, inbox, privacy
from tidings.web.responses import register_error_handlers
from tidings.web.runtime import RUNTIME_EXTENSION, Runtime
from tidings.web.unsubscribe import routes as unsubscribe_routes

MAX_REQUEST_BYTES = 4 * 1024 * 1024
# These routes take time in proportion to their input or the stored data, or last as long as a socket.
_PREFIXES_WITHOUT_TIMEOUT = ("/api/v1/", "/ws", "/ops/withdraw")
_PUBLISH_PATH = "/api/v1/events"


class Application(Flask):
    @override
    def full_dispatch_request(self) -> Response:
        """Bound the wait for a Postgres server that is unresponsive but has not closed the connection."""
        path = request.path
        if path.startswith(_PREFIXES_WITHOUT_TIMEOUT) and path != _PUBLISH_PATH:
            return super().full_dispatch_request()
        with gevent.Timeout(RESPONSE_TIMEOUT_SECONDS, TimeoutError):
            return super().full_dispatch_request()


def create_app(settings: Settings) -> Flask:
    app = Application(__name__, static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, SOCK_SERVER_OPTIONS=socket.SERVER_OPTIONS)
    runtime = app.extensions[RUNTIME_EXTENSION] = Runtime(settings)
    register_converters(app)

    api = create_api(app)
    for variant in API_VARIANTS:
        api.register_blueprint(create_inbox_blueprint(variant, runtime))
    api.register_blueprint(events.blueprint)
    api.register_blueprint(events.reference_blueprint)
    api.register_blueprint(inbox.blueprint)
    api.register_blueprint(inbox.count_blueprint)
    api.register_blueprint(directory.blueprint)
    api.register_blueprint(directory_queries.blueprint)
    api.register_blueprint(privacy.blueprint)
    api.register_blueprint(health.blueprint)
    register_error_handlers(app)
    register_routing_error_handlers(app, settings)

    app.register_blueprint(widget.blueprint)
    app.register_blueprint(unsubscribe_routes.blueprint)
    if settings.demo:
        app.register_blueprint(demo_routes.blueprint)
    app.register_blueprint(socket.blueprint)
    app.register_blueprint(ops_routes.blueprint)
    ops_routes.add_ops_to_openapi(app, api)
    register_examples(app, api)
    register_access_log(app, runtime)
    if is_module_patched("socket"):  # only a gunicorn worker serves sockets and sends heartbeats
        runtime.start_greenlets()
    return app
