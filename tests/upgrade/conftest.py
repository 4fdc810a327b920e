"""Databases restored from snapshot/, before and after `tidings migrate`."""

from contextlib import contextmanager

import pytest

from tests.channels.receiver import Receiver
from tests.support.servers import create_database, drop_database, execute_sql, start_nondurable_postgres
from tests.upgrade.installation import RUNTIME, SNAPSHOT_DIRECTORY, create_roles, open_installation, run_psql
from tests.upgrade.old_release import OldRelease

TEMPLATE_DATABASE = "snapshot"
# The host's table that the group "team" of catalog.toml reads.
_CREATE_TEAM = f"""
    CREATE TABLE public.team_members AS SELECT 'a' AS team, 'teammate' AS user_id;
    GRANT SELECT ON public.team_members TO {RUNTIME}
"""


@pytest.fixture(scope="package")
def old_release(tmp_path_factory):
    return OldRelease(tmp_path_factory.mktemp("old_release"))


@pytest.fixture(scope="package")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="package")
def restore_snapshot(tmp_path_factory, receiver):
    """A context manager for an installation at the old revision, with no process running."""
    postgres = start_nondurable_postgres(
        tmp_path_factory.mktemp("postgres")
    )  # roles belong to the whole server

    @contextmanager
    def restore_installation():
        admin_url = create_database(postgres, TEMPLATE_DATABASE)
        with open_installation(tmp_path_factory.mktemp("installation"), admin_url) as service:
            yield service
        drop_database(postgres, admin_url)

    try:
        postgres.ensure_database(TEMPLATE_DATABASE)
        url = postgres.get_url(TEMPLATE_DATABASE)
        create_roles(postgres, url, (SNAPSHOT_DIRECTORY / "roles.sql").read_text())
        execute_sql(url, "DROP SCHEMA tidings")
        dump = (SNAPSHOT_DIRECTORY / "database.dump").read_text(encoding="utf-8")
        run_psql(postgres, url, dump.replace("http://receiver.invalid", receiver.url))
        execute_sql(url, _CREATE_TEAM)
        yield restore_installation
    finally:
        postgres.stop()


@pytest.fixture
def old_service(restore_snapshot):
    with restore_snapshot() as service:
        yield service


@pytest.fixture(scope="module")
def upgraded_service(restore_snapshot):
    """Migrated, with web and workers running. No scheduler runs, because it would prune the old rows."""
    with restore_snapshot() as service:
        service.run_migration()
        for name in ("relay", "dispatch", "webhooks", "web"):
            service.start_process(name)
        yield service
