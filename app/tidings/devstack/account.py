"""The account that the private servers run as: the caller's, unless the caller is root."""

import os
import pwd
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class ServerAccount:
    def __init__(self) -> None:
        self._user = None
        if os.geteuid() == 0:
            try:
                self._user = pwd.getpwnam("postgres")
            except KeyError:
                self._user = pwd.getpwnam("nobody")

    def _get_user_options(self) -> dict[str, Any]:
        user = self._user
        return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}

    def _can_access(self, path: Path) -> bool:
        if not self._user:
            return True
        return subprocess.call(["/bin/sh", "-c", 'test -x "$0"', path], **self._get_user_options()) == 0

    def take_ownership(self, directory: Path) -> None:
        """Change the owner of `directory` to this account, recursively."""
        if self._user and directory.stat().st_uid != self._user.pw_uid:
            for path in (*directory.rglob("*"), directory):
                os.lchown(path, self._user.pw_uid, self._user.pw_gid)

    @contextmanager
    def open_directory(self, directory: Path) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield a path to `directory` that this account can use, and the file descriptors to inherit for it.

        A descriptor needs no search permission on parents such as /root, so their modes stay unchanged.
        """
        if self._can_access(directory):
            yield str(directory), ()
            return
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}", (descriptor,)
        finally:
            os.close(descriptor)

    def build_command(self, program: Path, *args: str) -> tuple[Sequence[str], dict[str, Any]]:
        """Return the argv and Popen options that run `program` as this account."""
        # The caller's environment contains secrets, and PG* variables for another server.
        inherited = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        options = {"cwd": "/", "env": {**inherited, "LC_ALL": "C"}}
        if not self._user or self._can_access(program):
            return [str(program), *args], options | self._get_user_options()
        # The dynamic loader opens libraries by their real paths, so a program under an inaccessible
        # directory needs CAP_DAC_READ_SEARCH, which allows reading but not writing.
        setpriv = [
            "setpriv",
            f"--reuid={self._user.pw_uid}",
            f"--regid={self._user.pw_gid}",
            "--clear-groups",
            "--securebits=+no_setuid_fixup",
            "--inh-caps=-all,+dac_read_search",
            "--ambient-caps=+dac_read_search",
        ]
        return [*setpriv, str(program), *args], options
