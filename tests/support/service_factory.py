"""Builds services for the fixtures `service` and `start_service`, and stops them."""

import secrets
from contextlib import ExitStack, closing
from functools import cache

from tests.support.commands import ROOT, invoke_tidings
from tests.support.servers import create_database, drop_database, start_postgres, start_redis
from tests.support.service import Service
from tidings.db.database import Database
from tidings.db.migrate import upgrade_schema
from tidings.settings import Settings


class ServiceFactory(ExitStack):
    def __init__(self, tmp_path_factory, postgres_server):
        super().__init__()
        self._tmp_path_factory = tmp_path_factory
        self._shared_postgres = postgres_server

    def start_service(self, catalog=None, env=None, args=(), process_types=None, own_postgres=False):
        """Start a Tidings with a database and a Redis of its own.

        catalog: TOML text, a path, a preset's name, or a list of those.
        env: more variables; None unsets one, so that `up` runs that server or generates that secret itself.
        args: for `tidings up`, which has one web worker by default.
        process_types: migrate, and run these processes instead of `tidings up`.
        own_postgres: a whole server instead of a database, for tests that stop it or need fsync=on.
        """
        directory = self._tmp_path_factory.mktemp("service")
        postgres = self._shared_postgres
        if own_postgres:
            postgres = start_postgres(directory)
            self.callback(postgres.stop)
        template = "template1" if own_postgres else _create_schema_template(postgres)
        database_url = create_database(postgres, template)
        if not own_postgres:
            self.callback(drop_database, postgres, database_url)
        redis = start_redis(directory)
        self.callback(redis.stop)
        defaults = {
            "TIDINGS_DATABASE_URL": database_url,
            "TIDINGS_REDIS_URL": redis.url,
            "TIDINGS_CATALOG": _build_catalog_setting(catalog, directory),
            "TIDINGS_RATE_LIMIT": "0",
            **{
                f"TIDINGS_{name}": secrets.token_hex(32) for name in ("API_KEY", "OPS_PASSWORD", "JWT_SECRET")
            },
        }
        service = Service(directory, defaults | (env or {}), postgres, redis)
        self.callback(service.close)
        if process_types is None:
            service.start_up(["--web-workers", "1", *args])
            return service

        release = invoke_tidings("migrate", env=service.env, cwd=ROOT)
        assert release.returncode == 0, release.stderr
        # Web starts last, because only its readiness is awaited.
        for name in sorted(process_types, key=lambda name: name == "web"):
            service.start_process(name)
        return service


@cache
def _create_schema_template(postgres):
    """A database with the schema and no catalog. Copying it is ten times as fast as migrating."""
    postgres.ensure_database("schema_only")
    with closing(Database(Settings(database_url=postgres.get_url("schema_only")))) as db:
        upgrade_schema(db)
    return "schema_only"


def _build_catalog_setting(catalog, directory):
    if catalog is None:
        return None
    names = []
    for number, entry in enumerate(catalog if isinstance(catalog, list | tuple) else [catalog]):
        if "\n" in str(entry):
            path = directory / f"catalog-{number}.toml"
            path.write_text(entry, encoding="utf-8")
            entry = path
        names.append(str(entry))
    return ",".join(names)
