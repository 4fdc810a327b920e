"""The Tidings processes that `tidings up` runs, as in the Procfile, and its message once they are ready."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tidings.addresses import is_loopback
from tidings.devstack.data_dir import DataDir
from tidings.devstack.process import ChildProcess
from tidings.domain import USER


class WebProcess(ChildProcess):
    def __init__(
        self, argv: Sequence[str], host: str, port: int, log_directory: Path, **options: Any
    ) -> None:
        super().__init__("web", argv, log_directory / "web.log", **options)
        self._address = (get_client_host(host), port)

    def is_ready(self) -> bool:
        with closing(HTTPConnection(*self._address, timeout=1)) as conn, suppress(OSError, HTTPException):
            conn.request("GET", "/readyz")
            return conn.getresponse().status == 200
        return False


def choose_public_url(provided_url: str, local_url: str) -> str:
    """Keep a proxy's URL, which unsubscribe links need. One for this host may be from an earlier run."""
    with suppress(ValueError):
        provided = urlsplit(provided_url)
        host = provided.hostname or "localhost"
        if provided.scheme == "https" or not (is_loopback(host) or host == urlsplit(local_url).hostname):
            return provided_url
    return local_url


def get_client_host(bind_host: str) -> str:
    """Return the host at which a local client reaches a server that listens on `bind_host`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bind_host, bind_host)


def _format_cli_command() -> str:
    """Uses an absolute path, because another terminal has neither the PATH that `make` sets nor an active venv."""
    script = Path(sys.executable).with_name("tidings")
    if not script.exists():
        return shlex.join([sys.executable, "-m", "tidings.cli"])
    return shlex.quote(str(script))


def format_ready_message(url: str, data_dir: DataDir, sample_type: str | None, has_demo: bool) -> str:
    """The commands in the message run as printed, and contain no secret."""
    cli = _format_cli_command()
    data_dir_option = f"--data-dir {shlex.quote(str(data_dir.path))}"
    event = f"--type {shlex.quote(sample_type)} --to {USER}:1" if sample_type else "your-event.json"
    token = f"{cli} token --kind {USER} --id 1 {data_dir_option}"
    lines = [
        f"Tidings is ready at {url}",
        "",
        *([f"  Demo      {url}/demo/"] if has_demo else []),
        f"  Console   {url}/ops/ (user ops; TIDINGS_OPS_PASSWORD is in the settings)",
        f"  API docs  {url}/docs",
        f"  Settings  {data_dir.path / 'env'}",
        f"  Logs      {data_dir.logs}",
        "",
        "In another terminal, send a notification and read the inbox:",
        "",
        f"  {cli} publish {event} {data_dir_option}",
        f'  curl -H "Authorization: Bearer $({token})" {url}/api/notifications',
        "",
        "Press Ctrl-C to stop.",
    ]
    return "\n".join(lines)
