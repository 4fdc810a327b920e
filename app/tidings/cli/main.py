"""The `tidings` command. The module of a subcommand is imported only when that subcommand runs."""

import atexit
import gc
from importlib import import_module
from typing import cast

import click

from tidings.errors import TidingsError

# By name: the module in tidings.cli that defines `<name>_command`, and the summary for --help.
COMMANDS = {
    "up": ("up", "Run all processes, with a private Postgres and Redis."),
    "migrate": ("database", "Migrate the database and store the catalog."),
    "token": ("token", "Print a token for a recipient."),
    "publish": ("publish", "Publish events from JSON or from options."),
    "explain": ("explain", "Report why an event was or was not delivered."),
    "doctor": ("doctor", "Check the installation and suggest fixes."),
    "catalog": ("catalog", "Validate catalog files, and generate typed event builders."),
    "channels": ("channels", "Send a test message by a channel or webhook."),
    "cleanup": ("database", "Delete old notifications now."),
    "import": ("import_history", "Import old notifications from CSV or JSON Lines."),
    "outbox": ("outbox", "Install an outbox in an application's database."),
    "show": ("show", "Print a role script, the proxy configuration or another deployment file."),
    "web": ("processes", "Process: serve the APIs and the WebSocket."),
    "worker": ("processes", "Process: run all background work, or one queue."),
    "relay": ("processes", "Process: enqueue dispatch and webhook jobs."),
    "scheduler": ("processes", "Process: enqueue scheduled jobs."),
}


def configure_gc() -> None:
    """Call before the large imports. Collections at startup and exit otherwise take a third of a command's time."""
    gc.set_threshold(50_000)  # also above the many acyclic objects that a dispatch batch allocates
    atexit.register(gc.freeze)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"tidings.cli.{COMMANDS[cmd_name][0]}")
        return cast(click.Command, getattr(module, f"{cmd_name}_command"))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        configure_gc()
        try:
            return super().invoke(ctx)
        except TidingsError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=LazyGroup)
@click.version_option(package_name="tidings")
def main() -> None:
    """Tidings, a notification centre on Postgres.

    Commands read TIDINGS_* from the environment, or find a running `tidings up`.
    """
