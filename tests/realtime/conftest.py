from contextlib import ExitStack

import pytest

from tests.support.sockets import RawSocket, Socket


@pytest.fixture
def enter_context():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def connect_socket(enter_context):
    """`Socket`, closed after the test."""
    return lambda *args, **options: enter_context(Socket(*args, **options))


@pytest.fixture
def open_raw_socket(enter_context):
    """`RawSocket`, closed after the test."""
    return lambda *args, **options: enter_context(RawSocket(*args, **options))
