"""URL converters. An id may contain `%2F`, which a WSGI server would decode to a path separator."""

import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask
from werkzeug.routing import BaseConverter

# Matches the `%` of `%2F`, of `%25` and of a malformed escape. IdConverter decodes these after routing.
_DEFERRED_ESCAPE = re.compile("%(?!(?!2[5f])[0-9a-f]{2})", re.IGNORECASE)


class IdConverter(BaseConverter):
    def to_python(self, value: str) -> str:
        return unquote(value)


class KindConverter(BaseConverter):
    """Matches any segment, so that an invalid kind gets a 422 that names the parameter, not a 404."""


def register_converters(app: Flask) -> None:
    app.url_map.converters.update(id=IdConverter, kind=KindConverter)
    app.url_map.merge_slashes = False
    app.url_map.strict_slashes = False
    wsgi_app = app.wsgi_app

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if "%" in (raw_uri := environ.get("RAW_URI", "")):
            # Without this prefix, urlsplit would parse the first segment of `//a/b` as a host.
            url = f"//host{raw_uri}" if raw_uri.startswith("/") else raw_uri
            path = urlsplit(url).path.removeprefix(environ["SCRIPT_NAME"])
            environ["PATH_INFO"] = unquote(_DEFERRED_ESCAPE.sub("%25", path), "latin-1")
        return wsgi_app(environ, start_response)

    app.wsgi_app = handle_request  # type: ignore[method-assign]
