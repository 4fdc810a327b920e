import secrets
from contextlib import ExitStack

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.deployment.proxies import run_pgbouncer
from tests.support.ports import allocate_port


@pytest.fixture
def start_pooler(tmp_path):
    """Starts PgBouncer in front of a URL, with the provided settings, and returns the URL through it."""
    with ExitStack() as stack:

        def start_pooler(url, **settings):
            target, port = conninfo_to_dict(url), allocate_port()
            directory = tmp_path / secrets.token_hex(4)
            directory.mkdir()
            stack.enter_context(
                run_pgbouncer(directory, port, target["port"], target["user"], target["password"], **settings)
            )
            return url.replace(f":{target['port']}/", f":{port}/")

        yield start_pooler
