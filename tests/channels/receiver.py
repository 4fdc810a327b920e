"""A loopback server that receives webhook calls, and verifies them with the official library."""

import base64
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.waiting import wait_until


def generate_secret():
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


SECRET = generate_secret()


@dataclass
class ReceivedCall:
    path: str
    headers: dict
    body: bytes

    def verify_payload(self, secret=SECRET):
        return Webhook(secret).verify(self.body, self.headers)

    @property
    def data(self):
        return self.verify_payload()["data"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append(ReceivedCall(self.path, dict(self.headers), body))
        with suppress(OSError):
            self.server.responders.get(self.path, build_responder(204))(self)

    def log_message(self, *_):
        pass


def build_responder(code, **headers):
    def send_response(handler):
        handler.send_response(code)
        for name, value in {"Content_Length": 0, **headers}.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()

    return send_response


def wait_without_response(handler):
    handler.server.stop_requested.wait(60)
    handler.close_connection = True


class Receiver(ThreadingHTTPServer):
    """`responders` maps a path to a function of the request's handler; other paths get 204."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.calls, self.responders, self.stop_requested = [], {}, threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def __exit__(self, *_):
        self.stop_requested.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Some tests abort the connection on purpose."""

    def list_calls(self, path):
        return [call for call in self.calls if call.path == path]

    def wait_for_calls(self, path, call_count=1):
        wait_until(lambda: len(self.list_calls(path)) >= call_count, message=f"{call_count} calls at {path}")
        return self.list_calls(path)

    def build_catalog(self, name, keys="", secret_env="HOOK_SECRET"):
        return f'[webhooks.{name}]\nurl = "{self.url}/{name}"\nsecret_env = "{secret_env}"\n{keys}\n'
