import logging
from pathlib import Path

import click

from tidings.catalog.model import WEBHOOK_KEY_PREFIX, Catalog, Channel
from tidings.catalog.repository import CatalogCache
from tidings.channels.interface import ChannelContext, SendStatus
from tidings.channels.sample import send_sample_message
from tidings.cli.database import open_database
from tidings.cli.explain import parse_recipient_option
from tidings.cli.installation import data_dir_option, find_full_environment
from tidings.domain import Recipient
from tidings.errors import TidingsError
from tidings.settings import Settings


@click.group()
def channels_command() -> None:
    """Work with the channels and webhooks that the catalog declares."""


@channels_command.command("test")
@click.argument("name", metavar="CHANNEL")
@click.option("--to", required=True, type=parse_recipient_option, metavar="KIND:ID", help="The recipient.")
@data_dir_option
def send_test_message(name: str, to: Recipient, data_dir: Path | None) -> None:
    """Send one real message now, from this process. CHANNEL is email, web_push, chat or a webhook's name.

    It ignores the recipient's preferences and creates no notification.
    """
    logging.disable()  # log records would duplicate the result
    environ = find_full_environment(data_dir)
    settings = Settings.from_env(environ)
    with open_database(settings) as db:
        catalog = CatalogCache(db).get_catalog()
        context = ChannelContext(_find_channel(catalog, name), catalog, settings, db, environ)
        result = send_sample_message(context, catalog.normalize_recipient(to))
    if result.status != SendStatus.SENT:
        raise TidingsError(f"{name} did not send the message: {result.reason or result.status}")
    click.echo(f"Sent a test message to {to.kind}:{to.id} by {context.channel.key}.")


def _find_channel(catalog: Catalog, name: str) -> Channel:
    channels = catalog.channels_by_key
    if channel := channels.get(name) or channels.get(f"{WEBHOOK_KEY_PREFIX}{name}"):
        return channel
    raise TidingsError(
        f"the stored catalog does not declare {name}; it declares: {', '.join(channels) or 'none'}"
    )
