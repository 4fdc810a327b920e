"""The Tidings under test: a private Postgres and Redis, and the Procfile's processes."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from chaos.config import Config
from chaos.failover import PatroniCluster, SentinelCluster
from chaos.history import History
from chaos.providers import CATALOG, Providers
from chaos.proxy import Proxy
from chaos.sabotage import apply_sabotage
from chaos.webhook_receiver import SECRET_VARIABLE, WebhookReceiver
from tests.support.commands import invoke_tidings
from tests.support.servers import create_database, execute_sql, start_postgres, start_redis
from tests.support.service import ALL_PROCESSES, Service
from tidings.devstack.process import ChildProcess

ROLE = "application"  # used by both Tidings and the host
COMMIT_LOCK_ID = 1

_ROLE_PASSWORD = secrets.token_hex(16)
# While a fault holds the advisory lock, a worker that has stored a batch cannot commit its delete in the source.
_DELAY_COMMIT_SQL = f"""
    CREATE FUNCTION public.delay_commit() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
    'BEGIN PERFORM pg_advisory_xact_lock_shared({COMMIT_LOCK_ID}); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER delay_commit AFTER DELETE ON tidings.outbox INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION public.delay_commit()
"""


@dataclass(frozen=True, slots=True)
class Cluster:
    service: Service
    listen_proxy: Proxy | None  # every LISTEN connection goes through it
    admin_url: str  # the same database, as a superuser
    admin_outbox_url: str  # the application database with an external outbox, as a superuser

    def list_processes(self, name: str) -> list[ChildProcess]:
        return [process for process in self.service.processes.values() if process.name == name]


def _set_database_owner(admin_url: str) -> str:
    """Return the URL for ROLE, which is not a superuser, so that a CONNECTION LIMIT applies to it."""
    url_parts = urlsplit(admin_url)
    execute_sql(admin_url, f"ALTER DATABASE {url_parts.path[1:]} OWNER TO {ROLE}")
    return url_parts._replace(
        netloc=f"{ROLE}:{_ROLE_PASSWORD}@{url_parts.hostname}:{url_parts.port}"
    ).geturl()


def _start_single_servers(stack: ExitStack, directory: Path) -> Cluster:
    postgres = start_postgres(directory)
    stack.callback(postgres.stop)
    redis = start_redis(directory)
    stack.callback(redis.stop)
    proxy = stack.enter_context(closing(Proxy(postgres.port)))
    execute_sql(postgres.get_url(), f"CREATE ROLE {ROLE} LOGIN PASSWORD '{_ROLE_PASSWORD}'")
    admin_url, admin_outbox_url = create_database(postgres), create_database(postgres)
    url = _set_database_owner(admin_url)
    env = {
        "TIDINGS_DATABASE_URL": url,
        "TIDINGS_LISTEN_URL": url.replace(f":{postgres.port}/", f":{proxy.port}/"),
        "TIDINGS_OUTBOX_URLS": _set_database_owner(admin_outbox_url),
        "TIDINGS_REDIS_URL": redis.url,
    }
    return Cluster(Service(directory, env, postgres, redis), proxy, admin_url, admin_outbox_url)


def _start_replicated_servers(stack: ExitStack, directory: Path) -> Cluster:
    postgres = stack.enter_context(PatroniCluster(directory))
    redis = stack.enter_context(SentinelCluster(directory))
    postgres.start()
    redis.start()
    for name in ("tidings", "shop"):
        execute_sql(postgres.get_url(), f"CREATE DATABASE {name}")
    url, outbox_url = postgres.get_url("tidings"), postgres.get_url("shop")
    env = {"TIDINGS_DATABASE_URL": url, "TIDINGS_OUTBOX_URLS": outbox_url, "TIDINGS_REDIS_URL": redis.url}
    return Cluster(Service(directory, env, postgres, redis), None, url, outbox_url)


def _install_outbox(cluster: Cluster) -> None:
    result = invoke_tidings("outbox", "install", cluster.service.env["TIDINGS_OUTBOX_URLS"])
    if result.returncode:
        raise SystemExit(result.stderr)
    execute_sql(cluster.admin_outbox_url, _DELAY_COMMIT_SQL)


@contextmanager
def run_cluster(config: Config, directory: Path, history: History, providers: Providers) -> Iterator[Cluster]:
    with ExitStack() as stack:
        cluster = (_start_replicated_servers if config.is_failover else _start_single_servers)(
            stack, directory
        )
        catalog = directory / "channels.toml"
        catalog.write_text(stack.enter_context(closing(WebhookReceiver(history))).catalog + CATALOG)
        env = {
            "TIDINGS_CATALOG": f"marketplace,backoffice,{catalog}",
            SECRET_VARIABLE: f"whsec_{secrets.token_hex(20)}",
            **{
                f"TIDINGS_{name}": secrets.token_hex(32) for name in ("API_KEY", "OPS_PASSWORD", "JWT_SECRET")
            },
        }
        service = stack.enter_context(closing(cluster.service))
        service.env |= env | providers.env
        _install_outbox(cluster)
        if (migrated := service.run_cli("migrate")).returncode:
            raise SystemExit(migrated.stderr)
        for name in config.sabotage:
            apply_sabotage(cluster.admin_url, name)
        process_types = ("web", "worker") if config.is_failover else ALL_PROCESSES
        # Web starts last, because only its readiness is awaited.
        for name in sorted([*process_types, *config.replicated_processes], key=lambda name: name == "web"):
            service.start_process(name)
        yield cluster
