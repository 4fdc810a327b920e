import pytest

from tests.support.commands import invoke_tidings
from tests.support.servers import create_database, drop_database


@pytest.fixture(scope="module")
def create_source(postgres_server):
    """Creates an application database with an outbox, and returns its URL."""
    urls = []

    def create_source():
        urls.append(url := create_database(postgres_server))
        result = invoke_tidings("outbox", "install", url)
        assert result.returncode == 0, result.stderr
        return url

    yield create_source
    for url in urls:
        drop_database(postgres_server, url)
