"""The commands that run a long-lived process."""

import os
from pathlib import Path

import click

from tidings.cli.installation import data_dir_option, find_environment, find_settings
from tidings.cli.serving import command_line
from tidings.cli.signals import install_stop_handlers
from tidings.devstack.ports import check_port
from tidings.ops.heartbeat import RELAY, SCHEDULER, Heartbeat
from tidings.ops.logs import configure_logging
from tidings.queues import QUEUES, connect_redis
from tidings.settings import Settings

# Lazy, so that each process loads only its own code.
lazy from tidings.cli.database import require_migrated_database
lazy from tidings.dispatch.relay import run_relay
lazy from tidings.web.app import create_app
lazy from tidings_jobs.process import run_worker
lazy from tidings_jobs.schedules import run_scheduler


@click.command()
@command_line.host_option
@command_line.port_option
@click.option("--workers", default=2, show_default=True, type=click.IntRange(1), envvar="WEB_CONCURRENCY")
@data_dir_option
def web_command(host: str, port: int, workers: int, data_dir: Path | None) -> None:
    """Serve the APIs and the WebSocket with gunicorn. Run one or more."""
    environment = find_environment(data_dir, "database_url")
    settings = Settings.from_env(environment)
    configure_logging()
    # Validate here, because gunicorn would report each error once per worker.
    create_app(settings)
    require_migrated_database(settings)
    check_port(host, port)
    # A new interpreter, because gevent must patch before psycopg is imported.
    argv = command_line.build_gunicorn_command(host, port, workers)
    os.chdir(command_line.GUNICORN_DIRECTORY)
    os.execve(argv[0], argv, {**os.environ, **environment})


@click.command()
@click.argument("queue", type=click.Choice(QUEUES), required=False)
@data_dir_option
def worker_command(queue: str | None, data_dir: Path | None) -> None:
    """Run the relay, the scheduler and every queue, or only the jobs of the named queue. Run one or more."""
    settings = find_settings(data_dir, "database_url", "redis_url")
    configure_logging()
    require_migrated_database(settings)
    run_worker(settings, queue, install_stop_handlers())


@click.command()
@data_dir_option
def relay_command(data_dir: Path | None) -> None:
    """Keep one job queued for the dispatch workers and one for the webhook workers. `tidings worker` includes it."""
    redis = connect_redis(find_settings(data_dir, "redis_url"))
    configure_logging()
    Heartbeat(redis, RELAY).start()
    run_relay(redis, install_stop_handlers())


@click.command()
@data_dir_option
def scheduler_command(data_dir: Path | None) -> None:
    """Enqueue expiry, cleanup, pruning and the catalog's sources when they are due. `tidings worker` includes it."""
    redis = connect_redis(find_settings(data_dir, "redis_url"))
    configure_logging()
    Heartbeat(redis, SCHEDULER).start()
    run_scheduler(redis, install_stop_handlers())
