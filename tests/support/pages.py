"""The examples in a page of docs/, as a reader would save and run them."""

import os
import re
import subprocess
from contextlib import contextmanager

from tests.support.commands import ROOT, build_environment
from tests.support.waiting import wait_until
from tidings.devstack.binaries import find_postgres
from tidings.devstack.process import ChildProcess

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|--|//|<!--) ([\w/]+\.\w+)(, at the end)?(?: -->)?\n")


class Page:
    def __init__(self, name):
        self._blocks = _BLOCK.findall((ROOT / "docs" / name).read_text(encoding="utf-8"))

    def list_blocks(self, language):
        return [text for each, text in self._blocks if each == language]

    def get_block(self, language, containing):
        [text] = [text for text in self.list_blocks(language) if containing in text]
        return text

    def save_files(self, directory):
        """Write each block whose first line is a comment that names a file."""
        for _, text in self._blocks:
            if match := _FILE_NAME.match(text):
                path = directory / match[1]
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("a" if match[2] else "w", encoding="utf-8") as file:
                    file.write(text)


def run_shell(script, cwd, env):
    """Run a script, every line of which must succeed. Returns all that it printed."""
    env = {**env, "PATH": f"{env['PATH']}{os.pathsep}{find_postgres()}"}  # for psql
    result = subprocess.run(
        ["sh", "-ec", script], cwd=cwd, env=env, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@contextmanager
def run_server(command, service, directory):
    log = service.directory / "example-server.txt"
    log.unlink(missing_ok=True)  # an earlier server's address would count as this one's
    env = build_environment(service.env | {"PYTHONUNBUFFERED": 1})
    server = ChildProcess("guide", ["sh", "-c", f"exec {command}"], log, env=env, cwd=directory)
    server.start()
    try:
        wait_until(lambda: "http://127.0.0.1" in log.read_text() or not server.is_running(), timeout=60)
        assert server.is_running(), log.read_text()
        yield
    finally:
        server.kill()
