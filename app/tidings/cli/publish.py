import re
import sys
from pathlib import Path
from typing import Any

import click

from tidings.catalog.arguments import convert_argument_text
from tidings.catalog.model import Catalog
from tidings.cli.database import open_installation
from tidings.cli.installation import data_dir_option
from tidings.errors import InvalidError, TidingsError
from tidings.events.json_codec import decode_json
from tidings.events.publisher import publish_events

MAX_INPUT_BYTES = 4 << 20


@click.command()
@click.argument("source", required=False, metavar="[FILE | - | JSON]")
@click.option("--type", metavar="TYPE", help="A type in the catalog.")
@click.option("--to", multiple=True, metavar="KIND:ID", help="A recipient or group; may be repeated.")
@click.option("--tenant", metavar="ID", help="The tenant that the notifications belong to.")
@click.option("--arg", multiple=True, metavar="NAME=VALUE", help="An argument; may be repeated.")
@click.option("--ref", metavar="TYPE:ID", help="The resource that the event refers to.")
@click.option("--actor", metavar="ID:NAME", help="The actor who caused the event.")
@click.option("--actor-name", metavar="NAME", help="If set, the whole value of --actor is the id.")
@click.option("--actor-avatar", metavar="URL")
@click.option("--actor-kind", metavar="KIND")
@click.option("--event-id", metavar="ID", help="The idempotency key.")
@click.option("--expires-at", metavar="TIMESTAMP", help="A timestamp with an offset or time zone.")
@data_dir_option
def publish_command(source: str | None, data_dir: Path | None, **options: Any) -> None:
    """Publish one event or a list, and print their ids. If one is invalid, none is stored.

    Provide JSON in a file, on standard input or inline, or describe one event with --type and --to.
    """
    has_options = any(options.values())
    if has_options and source:
        raise click.UsageError("provide the event as JSON or as options, not both")
    events = [] if has_options else _read_events(source)
    with open_installation(data_dir) as (db, catalog), db.transaction() as conn:
        accepted = publish_events(conn, catalog, events or [_build_event(catalog, options)])
    click.echo("\n".join(accepted.event_ids))


def _read_events(source: str | None) -> list[object]:
    name, content = _read_source(source)
    if len(content) > MAX_INPUT_BYTES:
        raise TidingsError(f"{name} is larger than {MAX_INPUT_BYTES >> 20} MiB; split it")
    try:
        # Given bytes, json.loads detects UTF-8 with or without a BOM, and the UTF-16 that PowerShell writes.
        parsed = decode_json(content, "") if content.strip() else []
    except InvalidError as error:
        is_json_lines = re.match(rb"[^\n]*}\r?\n{", content)
        hint = "; `jq -s .` converts JSON Lines to a list" if is_json_lines else ""
        raise TidingsError(f"{name} {error}{hint}") from None
    if parsed == []:
        raise TidingsError(f"{name} contains no event")
    return parsed if isinstance(parsed, list) else [parsed]


def _read_source(source: str | None) -> tuple[str, bytes]:
    if source is None and sys.stdin.isatty():
        raise click.UsageError("provide a JSON file, inline JSON, or --type and --to")
    if source is None or source == "-":
        return "standard input", sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if source.lstrip().startswith(("{", "[")):
        return "the argument", source.encode(errors="surrogateescape")
    try:
        with Path(source).open("rb") as file:
            return source, file.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise TidingsError(f"cannot read {source}: {error.strerror}") from None


def _build_event(catalog: Catalog, options: dict[str, Any]) -> dict[str, Any]:
    if not options["type"] or not options["to"]:
        raise click.UsageError("an event requires --type and --to")
    notification_type = catalog.types.get(options["type"])
    declared_arguments = notification_type.signature.arguments if notification_type else {}
    args = (_split_option(text, "=", "--arg NAME=VALUE") for text in options["arg"])
    to = [_parse_pair(text, "--to", "kind") for text in options["to"]]
    event = {
        "event_id": options["event_id"],
        "type": options["type"],
        "to": to if len(to) > 1 else to[0],
        "tenant": options["tenant"],
        "args": {name: convert_argument_text(text, declared_arguments.get(name)) for name, text in args},
        "actor": _build_actor(options) or None,
        "expires_at": options["expires_at"],
        "ref": None if options["ref"] is None else _parse_pair(options["ref"], "--ref", "type"),
    }
    return _drop_none(event)


def _build_actor(options: dict[str, Any]) -> dict[str, Any]:
    actor_id, name = options["actor"], options["actor_name"]
    if actor_id is not None and name is None:
        actor_id, _, name = actor_id.partition(":")
    return _drop_none(
        {"id": actor_id, "name": name, "avatar": options["actor_avatar"], "kind": options["actor_kind"]}
    )


def _drop_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _parse_pair(text: str, option: str, first_key: str) -> dict[str, str]:
    first, second = _split_option(text, ":", f"{option} {first_key.upper()}:ID")
    return {first_key: first, "id": second}


def _split_option(text: str, separator: str, syntax: str) -> tuple[str, str]:
    left, separator_found, right = text.partition(separator)
    if not separator_found:
        raise click.UsageError(f"expected {syntax}")
    return left, right
