"""rq-dashboard as a separate application at /ops/rq/, restricted to Tidings's queues and to JSON.

It has no setting for either restriction, so _create_dashboard replaces globals of rq_dashboard.web.
pyproject.toml has an upper version bound for that reason, and tests/ops/test_dashboard.py covers each global.
"""

import hashlib
import re
from base64 import b64encode
from functools import cache, partial
from typing import Any

import rq
from flask import Flask, Response, abort, redirect, request, url_for
from redis import Redis, RedisError
from rq.exceptions import InvalidJobOperation, NoSuchJobError
from rq.serializers import JSONSerializer
from rq_dashboard import web
from werkzeug.wrappers import Response as AnyResponse

from tidings.errors import NotFoundError, UnavailableError
from tidings.ops.audit import OPS_PRINCIPAL, write_audit_record
from tidings.queues import DISPATCH, QUEUE_PREFIX, QUEUES, JsonJob, open_queue
from tidings.web.ops.auth import BASE_CSP
from tidings.web.runtime import get_runtime

PREFIX = "/ops/rq"

_PAGE_NUMBER = "[1-9][0-9]{0,3}"
# The dashboard does not validate its path parameters, and raises on unexpected values.
_PATH_PATTERNS = {
    "instance_number": "0",
    "queue_name": "|".join(QUEUE_PREFIX + name for name in QUEUES),
    "registry_name": "queued|failed|deferred|started|finished|scheduled|canceled",
    "order": "asc|dsc",
    "page": _PAGE_NUMBER,
    "per_page": _PAGE_NUMBER,
    "job_id": "[A-Za-z0-9_-]{1,128}",
}
_INLINE_SCRIPT = re.compile(rb'<script type="text/javascript">(.*?)</script>', re.DOTALL)


class _Job(JsonJob):
    @classmethod
    def fetch(cls, *args: Any, **kwargs: Any) -> Any:
        job = super().fetch(*args, **kwargs)
        if not job.origin.startswith(QUEUE_PREFIX):
            raise NoSuchJobError
        return job


class _Queue(rq.Queue):
    job_class = _Job

    @classmethod
    def all(cls, connection: Redis, *_args: Any, **_kwargs: Any) -> list[rq.Queue]:
        return [open_queue(connection, name) for name in QUEUES]


class _Workers:
    @staticmethod
    def all(connection: Redis) -> list[Any]:
        list_workers = partial(rq.Worker.all, job_class=JsonJob, serializer=JSONSerializer)
        return [worker for queue in _Queue.all(connection) for worker in list_workers(queue=queue)]


def serve_dashboard(redis: Redis) -> Response:
    try:
        response: Response = Response.from_app(
            _create_dashboard(redis).wsgi_app, dict(request.environ), buffered=True
        )  # type: ignore[assignment]
    except RedisError:
        raise UnavailableError("Redis is unavailable; retry later") from None
    except NoSuchJobError, InvalidJobOperation:
        raise NotFoundError("there is no such job, or its status has changed") from None
    if request.method == "POST" and response.status_code == 200:
        with get_runtime().db.connect() as conn:
            write_audit_record(conn, OPS_PRINCIPAL, "rq", request.path.removeprefix(f"{PREFIX}/"))
    if response.mimetype == "text/html":
        response.headers["Content-Security-Policy"] = _build_csp(response.get_data())
    return response


def _build_csp(page: bytes) -> str:
    """The dashboard compiles row templates with eval. Scripts that they insert have no hash, so they are blocked."""
    hashes = [b64encode(hashlib.sha256(script).digest()).decode() for script in _INLINE_SCRIPT.findall(page)]
    scripts = " ".join(["'self' 'unsafe-eval'", *(f"'sha256-{digest}'" for digest in hashes[-1:])])
    return f"{BASE_CSP}; connect-src 'self'; style-src 'self' 'unsafe-inline'; script-src {scripts}"


@cache
def _create_dashboard(redis: Redis) -> Flask:
    # Without these, it unpickles job data, and can read and modify a host's jobs, queues and workers.
    web.config.serializer = JSONSerializer
    web.Job, web.Queue, web.Worker = _Job, _Queue, _Workers
    web.requeue_job = lambda job_id, connection: _Job.fetch(job_id, connection).requeue()
    # Without this, it needs the Redis URL, which it displays, and it opens a connection pool per request.
    web.from_url = lambda *_args, **_kwargs: (None, redis)

    app = Flask("rq_dashboard", static_url_path=f"{PREFIX}/assets")
    app.config.update(RQ_DASHBOARD_REDIS_URL="Tidings", PROPAGATE_EXCEPTIONS=True)
    web.setup_rq_connection(app)
    app.before_request(_check_request)
    app.register_blueprint(web.blueprint, url_prefix=PREFIX)
    return app


def _check_request() -> AnyResponse | None:
    values = request.view_args or {}
    if request.endpoint == "rq_dashboard.requeue_all" and request.method != "POST":
        abort(405, valid_methods=["POST"])
    if request.endpoint == "rq_dashboard.jobs_overview" and values["queue_name"] is None:
        default_values: dict[str, Any] = values | {"queue_name": QUEUE_PREFIX + DISPATCH}
        return redirect(url_for(request.endpoint, **default_values))
    if not all(re.fullmatch(_PATH_PATTERNS.get(name, ".*"), str(value)) for name, value in values.items()):
        abort(404)
    return None
