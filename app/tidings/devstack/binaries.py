"""Finds the Postgres and Redis executables. As a script, exits with status 1 if the named server is missing."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tidings.domain import MIN_POSTGRES_VERSION
from tidings.errors import TidingsError

_PACKAGE_DIRECTORIES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "opt/homebrew/bin",
)


def _find_programs(name: str) -> Iterator[Path]:
    package_directories = [
        directory
        for pattern in _PACKAGE_DIRECTORIES
        for directory in sorted(Path("/").glob(pattern), reverse=True)
    ]
    # `make` puts conda-forge's builds in .tools/NAME, beside the checkout's virtual environment.
    conda_directories = sorted(Path(sys.prefix).parent.glob(".tools/*/bin"))
    for directory in (*map(Path, os.get_exec_path()), *package_directories, *conda_directories):
        if os.access(directory / name, os.X_OK):
            yield (directory / name).absolute()


def _read_major_version(postgres: Path) -> int:
    result = subprocess.run([postgres, "--version"], capture_output=True, text=True, check=False)
    return int(match[1]) if (match := re.search(r"\) (\d+)", result.stdout)) else 0


def find_postgres(major: int | None = None) -> Path:
    """Return the directory of `initdb` and `postgres` for version `major`, or by default any supported version."""
    configured_directory = os.environ.get("POSTGRES_BIN")
    candidates = [Path(configured_directory, "initdb")] if configured_directory else _find_programs("initdb")
    for initdb in candidates:
        directory = initdb.resolve().parent
        if os.access(directory / "postgres", os.X_OK):
            version = _read_major_version(directory / "postgres")
            if version == major or (major is None and version >= MIN_POSTGRES_VERSION):
                return directory
    if configured_directory:
        expected = major or f"{MIN_POSTGRES_VERSION} or newer"
        raise TidingsError(f"POSTGRES_BIN: {configured_directory} contains no Postgres {expected}")
    if major:
        raise TidingsError(
            f"the data directory requires Postgres {major}; install it and put its bin on PATH"
        )
    raise TidingsError(
        f"found no Postgres {MIN_POSTGRES_VERSION} or newer: run `sudo apt-get install postgresql` or "
        "`brew install postgresql@17`, or set TIDINGS_DATABASE_URL"
    )


def find_redis() -> Path:
    # Not resolved: Debian's redis-server is a symlink to a program whose behavior depends on argv[0].
    for program in (*_find_programs("redis-server"), *_find_programs("valkey-server")):
        return program
    raise TidingsError(
        "found no redis-server or valkey-server: run `sudo apt-get install redis-server` or "
        "`brew install redis`, or set TIDINGS_REDIS_URL"
    )


if __name__ == "__main__":
    try:
        {"postgres": find_postgres, "redis": find_redis}[sys.argv[1]]()
    except TidingsError:
        # Installing would not fix an invalid POSTGRES_BIN. The error is reported when the server starts.
        sys.exit(0 if sys.argv[1] == "postgres" and os.environ.get("POSTGRES_BIN") else 1)
