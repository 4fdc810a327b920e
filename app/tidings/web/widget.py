"""`/widget/`: serves the bundles of the widget and the headless client to any origin."""

import gzip
from functools import cache
from hashlib import sha256
from importlib.resources import files

from flask import Blueprint, Response, abort, request

# Built from clients/js by `make widget`.
PACKAGE_DIRECTORY = files("tidings.web") / "static" / "widget"
_HEADERS = {
    # The script is public; TIDINGS_CORS_ORIGINS applies only to the inbox API.
    "Access-Control-Allow-Origin": "*",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}

blueprint = Blueprint("widget", __name__)


@blueprint.get("/widget/<path:name>.js")
def serve_script(name: str) -> Response:
    if name not in _list_script_names():
        abort(404)
    content, gzipped, digest = _load_script(name)
    response = Response(content, headers=_HEADERS, mimetype="text/javascript")
    if request.accept_encodings["gzip"] > 0:
        response.data, response.content_encoding = gzipped, "gzip"
    response.set_etag(digest, weak=True)
    response.make_conditional(request)
    return response


@cache
def _list_script_names() -> set[str]:
    label_names = {
        f"labels/{file.name.removesuffix('.js')}" for file in (PACKAGE_DIRECTORY / "labels").iterdir()
    }
    return {"tidings", "client", "panel", "preferences", "push", "service-worker", *label_names}


@cache
def _load_script(name: str) -> tuple[bytes, bytes, str]:
    content = (PACKAGE_DIRECTORY / f"{name}.js").read_bytes()
    return content, gzip.compress(content, mtime=0), sha256(content).hexdigest()[:20]
