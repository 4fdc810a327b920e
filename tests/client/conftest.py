import pytest

from tests.support.node import create_node_project
from tests.support.servers import create_database, drop_database
from tidings_client import Client


@pytest.fixture(scope="module")
def unmigrated_url(postgres_server):
    """A database without the Tidings schema."""
    url = create_database(postgres_server)
    yield url
    drop_database(postgres_server, url)


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    return create_node_project(tmp_path_factory.mktemp("node"), "node-client.md")


@pytest.fixture
def client(service):
    return Client(service.url, service.env["TIDINGS_API_KEY"])
