"""An HTTP server that records the webhook calls it receives."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from chaos.history import DeliveryKey, History
from tidings.devstack.ports import LOOPBACK
from tidings.domain import Recipient

WEBHOOK_TYPE = "PASSWORD_CHANGED"
SECRET_VARIABLE = "CHAOS_WEBHOOK_SECRET"


class WebhookReceiver(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, history: History) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.history = history
        self.catalog = f"""
            [webhooks.chaos]
            url = "http://{LOOPBACK}:{self.server_port}/"
            secret_env = "{SECRET_VARIABLE}"
            types = ["{WEBHOOK_TYPE}"]
        """
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """Ignore the truncated request of a killed worker; the call is retried."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: WebhookReceiver

    def do_POST(self) -> None:
        data = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["data"]
        self.server.history.received_calls.add(
            DeliveryKey(Recipient(**data["recipient"]), data["event_id"], None)
        )
        self.server.history.increment_counter("webhook calls")
        self.send_response_only(204)
        self.end_headers()
