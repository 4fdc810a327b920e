"""A real ntfy server on loopback. A conftest imports the fixture."""

import json
import os

import pytest
import requests

from tests.support.mail_servers import HttpServerProcess
from tests.support.ports import allocate_port


class Ntfy(HttpServerProcess):
    def __init__(self, directory):
        self.address = f"127.0.0.1:{allocate_port()}"
        self.ready_url = f"http://{self.address}/v1/health"
        (config := directory / "server.yml").write_text(f'listen-http: "{self.address}"\n')
        env = {"PATH": os.environ["PATH"]}
        super().__init__("ntfy", ["ntfy", "serve", "--config", str(config)], directory / "ntfy.log", env=env)

    def list_messages(self, topic):
        response = requests.get(f"http://{self.address}/{topic}/json?poll=1", timeout=30)
        return [json.loads(line) for line in response.content.splitlines()]


@pytest.fixture(scope="module")
def ntfy(tmp_path_factory):
    with Ntfy(tmp_path_factory.mktemp("ntfy")) as server:
        yield server
