from contextlib import suppress

import requests

from tests.support.certificates import create_certificate
from tests.support.commands import build_procfile_process
from tests.support.events import fill_inbox
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until


def test_burst_and_close_frame_are_sent_over_gunicorn_tls(service, connect_socket, tmp_path):
    cert, key = map(str, create_certificate(tmp_path))
    port = allocate_port()
    env = {"HOST": "127.0.0.1", "PORT": port, "WEB_CONCURRENCY": 1}
    env["GUNICORN_CMD_ARGS"] = f"--certfile {cert} --keyfile {key}"
    web_process = build_procfile_process("web", tmp_path / "web.log", service.env | env)

    def is_ready():
        with suppress(requests.ConnectionError):
            return requests.get(f"https://127.0.0.1:{port}/readyz", verify=cert, timeout=30).ok

    web_process.start()
    try:
        wait_until(is_ready)
        socket = connect_socket(
            service.get_inbox(), url=f"wss://127.0.0.1:{port}/ws", sslopt={"ca_certs": cert}
        )
        fill_inbox(socket.inbox, 250, "提" * 2000)
        assert len(socket.wait_for_items(250)) == 250
    finally:
        web_process.stop()

    assert (socket.wait_closed(), socket.close_code) == (None, 1001)
