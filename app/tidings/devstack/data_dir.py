"""The data directory of `tidings up`, and the registry in which other commands find a running instance."""

import fcntl
import hashlib
import json
import os
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from tidings.errors import TidingsError

DEFAULT_PATH = Path(".tidings")
ORPHAN_EXIT_TIMEOUT_SECONDS = 30


def write_private_file(path: Path, text: str) -> None:
    """Replace `path` atomically with a file of mode 0600."""
    temporary_path = path.with_name(f"{path.name}.new")
    with open(temporary_path, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def _try_lock(file: IO[Any], mode: int, timeout_seconds: float = 0) -> bool:
    deadline = time.monotonic() + timeout_seconds
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(file, mode | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.05)


def _get_registry_directory() -> Path:
    """The directory contains a symlink to the data directory of each `up` that this user runs."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "tidings"


class DataDir:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.logs = self.path / "logs"

    @contextmanager
    def acquire_lock(self) -> Iterator[int]:
        """Lock the directory exclusively. Yield a file descriptor that every child process must inherit."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.logs.mkdir(mode=0o700, exist_ok=True)
            supervisor_lock = (self.path / "up.lock").open("a")
            children_lock = (self.path / "parts.lock").open("a")
        except OSError as error:
            raise TidingsError(f"cannot use the data directory {self.path}: {error.strerror}") from None
        with supervisor_lock, children_lock:
            # The timeout allows for the shared lock that is_running takes briefly.
            if not _try_lock(supervisor_lock, fcntl.LOCK_EX, 0.2):
                raise TidingsError(f"`tidings up` is already running in {self.path}")
            # After a SIGKILL of `up`, its children hold this lock until their watchdogs have stopped them.
            if not _try_lock(children_lock, fcntl.LOCK_EX, ORPHAN_EXIT_TIMEOUT_SECONDS):
                raise TidingsError(
                    f"processes of an earlier `tidings up` are running; stop those in {self.path}/pids.json"
                )
            supervisor_lock.truncate(0)
            print(json.dumps(str(Path.cwd())), file=supervisor_lock, flush=True)
            with self._register_directory():
                yield children_lock.fileno()

    @contextmanager
    def _register_directory(self) -> Iterator[None]:
        link = _get_registry_directory() / hashlib.sha256(bytes(self.path)).hexdigest()[:16]
        # If the registry is not writable, commands find this `up` at DEFAULT_PATH or by --data-dir.
        with suppress(OSError):
            link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            link.symlink_to(self.path)
        try:
            yield
        finally:
            with suppress(OSError):
                link.unlink()

    def is_running(self) -> bool:
        try:
            with (self.path / "up.lock").open() as file:
                return not _try_lock(file, fcntl.LOCK_SH) and (self.path / "env").exists()
        except OSError:
            return False

    def read_working_directory(self) -> Path:
        return Path(json.loads((self.path / "up.lock").read_text() or '""'))

    def write_env(self, variables: Mapping[str, str]) -> None:
        lines = [f"{name}={shlex.quote(value)}\n" for name, value in sorted(variables.items())]
        write_private_file(self.path / "env", "".join(lines))

    def read_env(self) -> dict[str, str]:
        try:
            assignments = shlex.split((self.path / "env").read_text(encoding="utf-8-sig"), comments=True)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise TidingsError(f"cannot read {self.path}/env, which `tidings up` writes: {reason}") from None
        return {name: value for name, _, value in (assignment.partition("=") for assignment in assignments)}


def list_running_data_dirs() -> list[DataDir]:
    paths = {DEFAULT_PATH.resolve()}
    with suppress(OSError):
        paths.update(link.resolve() for link in _get_registry_directory().iterdir())
    return [data_dir for path in sorted(paths) if (data_dir := DataDir(path)).is_running()]
