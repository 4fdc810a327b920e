import sys
from pathlib import Path

import click

from tidings.catalog.codegen import GENERATORS
from tidings.catalog.loader import DEFAULT_PRESETS, build_catalog, read_sources
from tidings.catalog.model import Catalog
from tidings.catalog.repository import CatalogCache
from tidings.cli.database import open_database
from tidings.cli.installation import data_dir_option, find_environment, find_settings
from tidings.errors import InvalidError, TidingsError
from tidings.events.json_codec import decode_json
from tidings.events.publisher import validate_events
from tidings.recipients.query_check import check_host_queries
from tidings.settings import Settings


@click.group()
def catalog_command() -> None:
    """Work with catalog files."""


@catalog_command.command("check")
@click.argument("files", nargs=-1)
@data_dir_option
def check_catalog(files: tuple[str, ...], data_dir: Path | None) -> None:
    """Validate FILES (paths and preset names) as one catalog, and run its queries. Stores nothing.

    Without FILES, validates the catalog that would be active after `tidings migrate`.
    """
    catalog = _load_catalog(files, data_dir)
    for warning in catalog.warnings:
        click.echo(f"warning: {warning}", err=True)
    errors, note = _check_queries(data_dir, catalog)
    if errors:
        raise TidingsError("\n".join(errors))
    summary = f"types: {len(catalog.types)}, categories: {len(catalog.categories)}"
    click.echo(f"The catalog is valid ({summary}, locales: {' '.join(catalog.locales)}).\n{note}")


@catalog_command.command("types")
@click.argument("files", nargs=-1)
@click.option("--language", type=click.Choice(list(GENERATORS)), required=True)
@click.option("--output", "-o", default="-", metavar="FILE", help="The file to write. By default stdout.")
@data_dir_option
def generate_types(files: tuple[str, ...], language: str, output: str, data_dir: Path | None) -> None:
    """Generate typed event builders from FILES (paths and preset names).

    Without FILES, uses the catalog that would be active after `tidings migrate`.
    """
    source = GENERATORS[language](_load_catalog(files, data_dir))
    try:
        with click.open_file(output, "wb") as file:
            file.write(source.encode())
    except OSError as error:
        raise TidingsError(f"--output: cannot write {output}: {error.strerror}") from None


@catalog_command.command("check-events")
@click.argument("files", nargs=-1)
@data_dir_option
def check_events(files: tuple[str, ...], data_dir: Path | None) -> None:
    """Validate events from stdin, one JSON object per line, against FILES. Publishes nothing.

    Prints one line per input line: `ok`, or the event's errors. Exits with status 1 if any event is invalid.
    """
    catalog, has_errors = _load_catalog(files, data_dir), False
    for line in sys.stdin.buffer:
        try:
            validate_events(catalog, [decode_json(line, "event")]).raise_if_invalid(is_list=False)
            click.echo("ok")
        except InvalidError as error:
            has_errors = True
            click.echo(" ".join(str(error).splitlines()).encode())
    sys.exit(int(has_errors))


def _load_catalog(files: tuple[str, ...], data_dir: Path | None) -> Catalog:
    if names := tuple(name for entry in files for name in entry.split(",")):
        return build_catalog(read_sources(names))
    settings = Settings.from_env(find_environment(data_dir))
    if settings.catalog or not settings.database_url:
        return build_catalog(read_sources(settings.catalog or DEFAULT_PRESETS))
    with open_database(settings) as db:
        return CatalogCache(db).get_catalog()


def _check_queries(data_dir: Path | None, catalog: Catalog) -> tuple[list[str], str]:
    try:
        with open_database(find_settings(data_dir, "database_url")) as db:
            return check_host_queries(db, catalog), "Its queries run."
    except TidingsError as error:
        return [], f"Its queries were not run: {error}"
