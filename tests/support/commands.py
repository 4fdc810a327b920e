"""Runs the installed `tidings` command and the Procfile's lines, without the developer's settings."""

import io
import logging
import os
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path

from click.testing import CliRunner

from tidings.cli.main import main
from tidings.devstack.process import ChildProcess
from tidings.queues import QUEUES

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
TIDINGS = str(BIN / "tidings")


def build_environment(env=None):
    """This process's environment without TIDINGS_*, plus `env`, in which None unsets a variable."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TIDINGS_")}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile every module again
    merged = {**inherited, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **(env or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_tidings(*args, env=None, cwd="/", input=""):
    """Run a command until it exits. Returns the CompletedProcess, with text output."""
    argv = [TIDINGS, *map(str, args)]
    return subprocess.run(
        argv,
        env=build_environment(env),
        cwd=cwd,
        input=input,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )


def invoke_tidings(*args, env=None, cwd="/", input=""):
    """Like run_tidings, in this process, which avoids the imports. An uncaught exception propagates.

    Not for the commands that run a process type: they replace the log handlers and the signal handlers.
    It replaces os.environ and sys.stdout while it runs, so no other thread may use them. Its stdin has no file
    descriptor, which `import -` needs.
    """
    runner = CliRunner(env=dict.fromkeys(os.environ) | build_environment(env), catch_exceptions=False)
    # A process without log handlers writes warnings to stderr.
    handler = logging.StreamHandler(log := io.StringIO())
    handler.setLevel(logging.WARNING)
    with chdir(cwd), ExitStack() as cleanup:
        logging.root.addHandler(handler)
        cleanup.callback(logging.root.removeHandler, handler)
        cleanup.callback(logging.disable, logging.NOTSET)  # `doctor` disables logging
        result = runner.invoke(main, [*map(str, args)], input=input, prog_name="tidings")
    return subprocess.CompletedProcess(args, result.exit_code, result.stdout, log.getvalue() + result.stderr)


def read_procfile():
    return dict(line.split(": ", 1) for line in (ROOT / "Procfile").read_text().splitlines())


def build_procfile_process(name, log_path, env):
    """`name` is a Procfile line, or a part of its `worker` to run alone: `relay`, `scheduler` or a queue."""
    command = read_procfile().get(name, f"tidings worker {name}" if name in QUEUES else f"tidings {name}")
    return ChildProcess(
        name,
        ["/bin/sh", "-c", f"exec {command}"],
        log_path,
        env=build_environment(env),
        cwd=ROOT,
    )
