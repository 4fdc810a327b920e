"""Fixtures for real servers, databases and running services."""

import os
from contextlib import closing

import pytest

from tests.support.commands import invoke_tidings
from tests.support.manual_dispatch import ManualDispatch
from tests.support.servers import create_database, drop_database, start_nondurable_postgres, start_redis
from tests.support.service_factory import ServiceFactory
from tidings.cli.main import configure_gc
from tidings.db.database import Database
from tidings.settings import Settings

# Each of these packages shares an expensive fixture, so one pytest-xdist worker runs all of it.
GROUPED_PACKAGES = ("content", "deployment", "recipients", "upgrade")
# These start first, so that no worker is left with a long file at the end.
SLOW_PACKAGES = (
    "chaos",
    *GROUPED_PACKAGES,
    "widget",
    "examples",
    "cli",
    "model",
    "db",
    "ops",
    "web",
    "client",
)


def pytest_xdist_auto_num_workers():
    """Two more than the cores, because tests spend part of their time waiting for timeouts and heartbeats."""
    return min(os.process_cpu_count() + 2, 8)


def pytest_configure():
    configure_gc()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    tracker_paths = {item.path for item in items if "tracker" in item.fixturenames}
    for item in items:
        package = item.path.parent.name
        if package in GROUPED_PACKAGES:
            group = package
        elif item.path in tracker_paths:  # so that only one worker starts that service
            group = f"{package}.tracker"
        else:
            group = f"{package}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
    ranks = {package: index for index, package in enumerate(SLOW_PACKAGES)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


@pytest.fixture(scope="session", autouse=True)
def _isolated_registry(tmp_path_factory):
    """Commands under test and a developer's own `tidings up` must not find each other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    server = start_nondurable_postgres(tmp_path_factory.mktemp("postgres"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = start_redis(tmp_path_factory.mktemp("redis"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def migrated_template(postgres_server):
    postgres_server.ensure_database("migrated")
    result = invoke_tidings("migrate", env={"TIDINGS_DATABASE_URL": postgres_server.get_url("migrated")})
    assert result.returncode == 0, result.stderr
    return "migrated"


@pytest.fixture
def empty_database_url(postgres_server):
    url = create_database(postgres_server)
    yield url
    drop_database(postgres_server, url)


@pytest.fixture
def database_url(postgres_server, migrated_template):
    """A fresh database, migrated, with both presets."""
    url = create_database(postgres_server, migrated_template)
    yield url
    drop_database(postgres_server, url)


@pytest.fixture
def db(database_url):
    with closing(Database(Settings(database_url=database_url))) as database:
        yield database


@pytest.fixture
def manual_dispatch(db, database_url):
    """A fresh database whose dispatcher runs only when the test calls it."""
    with closing(ManualDispatch(db, database_url)) as dispatch:
        yield dispatch


@pytest.fixture(scope="session")
def service(tmp_path_factory, postgres_server):
    """One `tidings up` with both presets, shared by all tests. Use new recipients, and stop no process."""
    with ServiceFactory(tmp_path_factory, postgres_server) as factory:
        yield factory.start_service()


@pytest.fixture
def start_service(tmp_path_factory, postgres_server):
    """`ServiceFactory.start_service`, for services that last one test."""
    with ServiceFactory(tmp_path_factory, postgres_server) as factory:
        yield factory.start_service


@pytest.fixture(scope="module")
def start_module_service(tmp_path_factory, postgres_server):
    """`ServiceFactory.start_service`, for a module-scoped fixture."""
    with ServiceFactory(tmp_path_factory, postgres_server) as factory:
        yield factory.start_service
