"""A host application: pages under a strict CSP, and a token route."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

PAGE = """<!doctype html><html {html_attributes}><meta charset="utf-8"><title>Host</title>
<meta name="viewport" content="width=device-width"><body>
<main><h1>Host</h1>{body}<button id="after">After</button></main>"""


class Reply(NamedTuple):
    content_type: str = "text/plain"
    text: str = ""
    status: int = 200
    headers: dict | None = None


class Host(ThreadingHTTPServer):
    """`files` maps a path to a Reply, or to a function that returns one. `make_token` returns a token or a Reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.policy = "default-src 'none'"
        self.token_request_count = 0
        self.make_token = None
        self._token_lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add_page(self, inbox, body, html_attributes='lang="en"', sockets=True):
        service = inbox.service
        self.policy = (
            f"default-src 'none'; script-src 'self' {service.url}; img-src 'self'; "
            f"connect-src 'self' {service.url} {service.ws_url if sockets else ''}; "
            "require-trusted-types-for 'script'"
        )
        self.make_token = self.make_token or (lambda: inbox.token)
        self.files["/token"] = self._serve_token
        self.files["/"] = ("text/html", PAGE.format(html_attributes=html_attributes, body=body))
        return self.url

    def add_widget_page(self, inbox, attributes, html_attributes, sockets):
        body = (
            f'<script type="module" src="{inbox.service.url}/widget/tidings.js"></script>'
            f'<tidings-inbox token-url="/token" {attributes}></tidings-inbox>'
        )
        return self.add_page(inbox, body, html_attributes, sockets)

    @contextmanager
    def pause_token_source(self):
        with self._token_lock:
            yield

    def _serve_token(self):
        with self._token_lock:
            self.token_request_count += 1
            token = self.make_token()
        return token if isinstance(token, Reply) else Reply("application/json", json.dumps({"token": token}))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        entry = self.server.files.get(self.path, ("text/html", "<title>Elsewhere on the host</title>"))
        content_type, text, status, headers = Reply(*(entry() if callable(entry) else entry))
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Security-Policy", self.server.policy)
        with suppress(ConnectionError):  # The page may have been closed.
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
