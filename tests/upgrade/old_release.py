"""Runs the code of the released commit, with the libraries that are installed now."""

import io
import shlex
import subprocess
import sys
import tarfile

from tests.support.commands import ROOT, build_environment
from tests.support.service import is_ready
from tidings.devstack.process import ChildProcess

COMMIT = "87edc22"
SOURCE_ROOTS = ("app", "jobs", "migrations")
# Libraries that the release imports and that are no longer installed.
LIBRARY_STUBS = {"rjsmin": "def jsmin(source):\n    return source\n"}


class OldRelease:
    """`program` is the release's `tidings` command."""

    def __init__(self, directory):
        self.directory = directory
        archive = subprocess.run(
            ["git", "archive", COMMIT, *SOURCE_ROOTS, "deploy"], cwd=ROOT, capture_output=True
        )
        assert archive.returncode == 0, (
            f"these tests need commit {COMMIT}; in a shallow clone, run `git fetch --unshallow`: {archive.stderr}"
        )
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(directory)
        for name, source in LIBRARY_STUBS.items():
            (directory / "app" / f"{name}.py").write_text(source)
        self._python_path = ":".join(str(directory / name) for name in SOURCE_ROOTS)
        self.program = directory / "tidings"
        command = shlex.join(["env", f"PYTHONPATH={self._python_path}", sys.executable, "-Pm", "tidings.cli"])
        self.program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.program.chmod(0o755)
        assert self.run_python(["-c", "import tidings; print(tidings.__file__)"], {}).startswith(
            str(directory)
        )

    def run_python(self, args, env, **options):
        """Run Python with the release on its import path, and return its output."""
        env = build_environment(env | {"PYTHONPATH": self._python_path})
        result = subprocess.run(
            [sys.executable, "-P", *args], env=env, capture_output=True, text=True, **options
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run_command(self, args, env, **options):
        return self.run_python(["-m", "tidings.cli", *args], env, **options)

    def start_process(self, service, *args):
        """Start a process with the settings of `service`. The caller kills it."""
        name = "-".join(["old", *args])
        if args == ("web",):
            args = ("web", "--workers", "1", "--port", str(service.port))
        process = ChildProcess(
            name, [self.program, *args], service.directory / f"{name}.log", env=build_environment(service.env)
        )
        if args[0] == "web":
            process.is_ready = lambda: is_ready(service.url)
        process.start()
        return process
