"""Checks and selects TCP ports."""

import errno
import random
import socket

from tidings.errors import TidingsError

LOOPBACK = "127.0.0.1"
# Below the ephemeral port range, so that no outgoing connection takes a port while its server is down.
PRIVATE_PORTS = range(15_000, 32_000)


def check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise TidingsError(
                f"port {port} on {host} is already in use; choose another with --port"
            ) from None
        raise TidingsError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def find_free_port(preferred: int | None = None) -> int:
    """Return `preferred` if it is free on the loopback address, otherwise a random free port."""
    candidates = random.SystemRandom().sample(PRIVATE_PORTS, 100)
    for port in [preferred, *candidates] if preferred else candidates:
        try:
            check_port(LOOPBACK, port)
        except TidingsError:
            continue
        return port
    raise TidingsError(f"found no free port on {LOOPBACK}")
