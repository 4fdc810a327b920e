"""Allocates TCP ports.

A port is unbound until its server has started, and while that server is stopped. A check that it is free therefore
does not prevent another test from selecting it, so each pytest-xdist worker has its own ports.
"""

import os
import random
from itertools import cycle

from tidings.devstack.ports import LOOPBACK, PRIVATE_PORTS, check_port
from tidings.errors import TidingsError

# Above 10080, which browsers block, and below the ports that `tidings up` selects.
_TEST_PORTS = range(10_100, PRIVATE_PORTS.start)
_WORKER_INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WORKER_COUNT = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
_WORKER_PORTS = _TEST_PORTS[_WORKER_INDEX % _WORKER_COUNT :: _WORKER_COUNT]
# Shuffled, so that two concurrent test runs do not select the same sequence.
_candidates = cycle(random.SystemRandom().sample(_WORKER_PORTS, len(_WORKER_PORTS)))


def allocate_port():
    """Return a free loopback port. It is not returned again until all of this worker's ports have been."""
    for _ in _WORKER_PORTS:
        port = next(_candidates)
        try:
            check_port(LOOPBACK, port)
        except TidingsError:
            continue
        return port
    raise AssertionError(f"no port in {_WORKER_PORTS} is free")
