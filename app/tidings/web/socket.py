"""`/ws`: flask-sock performs the handshake, then RealtimeServer takes over the socket.

`ws.receive` and `ws.send` are not used. They keep the request and a reader thread alive, which measured
53 KB per idle socket against 16 KB (PSS of one worker with 2,000 subscribed sockets; the limit is ntfy's
43 KB), and their input buffer is unbounded. So this module disables the thread and uses the undocumented
`ws.sock` and `ws.connected`. pyproject.toml bounds the versions, and test_protocol.py tests the assumptions.
"""

import re
import socket
import ssl

import simple_websocket
from flask import Blueprint, Response, request
from flask_sock import Sock
from gevent.monkey import is_module_patched
from werkzeug.exceptions import BadRequest
from wsproto.utilities import RemoteProtocolError

from tidings.errors import ForbiddenError, UnavailableError
from tidings.web.responses import handle_http_error
from tidings.web.runtime import get_runtime

WEBSOCKET_VERSION = "13"
_KEY_PATTERN = re.compile(r"[A-Za-z0-9+/]{22}==")


class _DisabledReaderThread:
    """Replaces simple-websocket's reader thread, so that WebSocketConnection is the only reader."""

    name = ""

    def __init__(self, target: object) -> None:
        pass

    def start(self) -> None:
        pass


SERVER_OPTIONS = {
    # The client's order decides among several, and stompjs offers the older versions too.
    "subprotocols": ["v12.stomp"],
    # check_handshake has checked the origin. The default would reject every cross-origin request.
    "cors_allowed_origins": ["*"],
    "thread_class": _DisabledReaderThread,
}

blueprint = Blueprint("socket", __name__)


@blueprint.before_request
def check_handshake() -> None:
    if not is_module_patched("socket"):
        raise UnavailableError("sockets require gunicorn's gevent worker; run `tidings web`")
    _validate_handshake()
    runtime, origin = get_runtime(), request.origin
    # As with CORS, TIDINGS_CORS_ORIGINS restricts only cross-origin requests.
    if origin and origin.partition("://")[2] != request.host and not runtime.settings.allows_origin(origin):
        raise ForbiddenError("Origin: is not in TIDINGS_CORS_ORIGINS")
    if not runtime.realtime.has_capacity:
        raise UnavailableError("this process is stopping or has reached TIDINGS_MAX_SOCKETS; retry")
    # simple-websocket always accepts compression, which costs 110 KB per socket.
    request.environ.pop("HTTP_SEC_WEBSOCKET_EXTENSIONS", None)


@blueprint.after_request
def add_supported_version(response: Response) -> Response:
    if response.status_code == 400:  # RFC 6455, 4.4
        response.headers["Sec-WebSocket-Version"] = WEBSOCKET_VERSION
    return response


@blueprint.errorhandler(RemoteProtocolError)
@blueprint.errorhandler(UnicodeError)
@blueprint.errorhandler(simple_websocket.ConnectionError)
def reject_malformed_handshake(_error: Exception) -> Response:
    return handle_http_error(BadRequest("the WebSocket handshake is malformed"))


@Sock().route("/ws", bp=blueprint, provide_automatic_options=False)  # type: ignore[untyped-decorator]
def serve_socket(ws: simple_websocket.Server) -> None:
    ws.connected = False  # so that flask-sock writes no close frame of its own
    server, language = get_runtime().realtime, request.environ.get("HTTP_ACCEPT_LANGUAGE", "")
    if isinstance(ws.sock, ssl.SSLSocket):  # the TLS state cannot move to another socket object
        server.serve_socket(ws.sock, language).join()
    else:
        # Ending the request frees more than half of an idle socket's memory.
        server.serve_socket(socket.socket(fileno=ws.sock.detach()), language)


def _validate_handshake() -> None:
    """Check RFC 6455, 4.2.1. simple-websocket replaces the request line, and wsproto accepts any key."""
    if request.method != "GET" or request.environ["SERVER_PROTOCOL"] == "HTTP/1.0":
        raise BadRequest("the WebSocket handshake must be a GET request with HTTP/1.1")
    if request.headers.get("Sec-WebSocket-Version") != WEBSOCKET_VERSION:
        raise BadRequest(f"Sec-WebSocket-Version: must be {WEBSOCKET_VERSION}")
    if not _KEY_PATTERN.fullmatch(request.headers.get("Sec-WebSocket-Key", "")):
        raise BadRequest("Sec-WebSocket-Key: must be 16 bytes in base64")
