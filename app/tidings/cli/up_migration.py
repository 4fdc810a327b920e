"""The migration step of `tidings up`. It runs in a child process, so that the supervisor never loads its libraries."""

import multiprocessing
from dataclasses import dataclass
from multiprocessing.connection import Connection

from tidings.devstack.provision import DATABASE
from tidings.devstack.servers import PrivatePostgres
from tidings.domain import USER
from tidings.errors import TidingsError
from tidings.settings import Settings
lazy from tidings.catalog.model import NotificationType
lazy from tidings.cli.database import migrate_database
lazy from tidings.redis_url import create_redis_client


@dataclass(frozen=True, slots=True)
class CatalogSummary:
    secret_names: set[str]  # the variables that contain the webhooks' secrets
    sample_type_name: str | None  # a type that can be published without further fields


def migrate_in_child_process(settings: Settings, private_postgres: PrivatePostgres | None) -> CatalogSummary:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_migrate_and_report, args=(settings, private_postgres, writer))
    child.start()
    writer.close()
    try:
        result: CatalogSummary | str = reader.recv()
    except EOFError:
        result = "the migration process exited unexpectedly"
    child.join()
    if isinstance(result, str):
        raise TidingsError(result)
    return result


def _migrate_and_report(
    settings: Settings, private_postgres: PrivatePostgres | None, writer: Connection
) -> None:
    try:
        create_redis_client(settings.redis_url)  # validates the URL
        if private_postgres:
            private_postgres.ensure_database(DATABASE)
        catalog = migrate_database(settings)
    except TidingsError as error:
        writer.send(str(error))
        return
    sample_type = next(filter(_has_no_required_fields, catalog.get_visible_types(USER)), None)
    secret_names = {webhook.secret_env for webhook in catalog.webhooks.values()}
    writer.send(CatalogSummary(secret_names, sample_type.name if sample_type else None))


def _has_no_required_fields(candidate: NotificationType) -> bool:
    restrictions = (candidate.retired, candidate.requires_actor, candidate.requires_expiry)
    return not (any(restrictions) or candidate.check_args({}) or candidate.variable_links)
