import os
import signal
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import click

from tidings.cli.installation import read_tidings_environment
from tidings.cli.serving import command_line
from tidings.cli.signals import install_stop_handlers
from tidings.cli.up_migration import migrate_in_child_process
from tidings.devstack import application
from tidings.devstack.data_dir import DEFAULT_PATH, DataDir
from tidings.devstack.ports import check_port
from tidings.devstack.process import ChildProcess
from tidings.devstack.provision import Stack, prepare_stack, sync_webhook_secrets
from tidings.devstack.supervisor import Supervisor
from tidings.settings import Settings

# Omitted from the env file, so that a shell that loads it does not implicitly store a catalog or enable the demo.
UNEXPORTED_VARIABLES = ("TIDINGS_CATALOG", "TIDINGS_DEMO")


@click.command()
@click.option(
    "--data-dir",
    "path",
    default=DEFAULT_PATH,
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory for data, settings and logs.",
)
@command_line.host_option
@command_line.port_option
@click.option("--web-workers", default=1, show_default=True, type=click.IntRange(1))
@click.option("--demo", is_flag=True, help="Also serve the demo page at /demo/.")
def up_command(path: Path, host: str, port: int, web_workers: int, demo: bool) -> None:
    """Run all of Tidings in the foreground, until SIGINT or SIGTERM.

    Starts a private Postgres and Redis unless TIDINGS_DATABASE_URL and TIDINGS_REDIS_URL are set,
    and generates the secrets that are not set.
    """
    url = f"http://{command_line.format_bind_address(application.get_client_host(host), port)}"
    environ = read_tidings_environment() | ({"TIDINGS_DEMO": "on"} if demo else {})
    environ["TIDINGS_URL"] = application.choose_public_url(environ.get("TIDINGS_URL", ""), url)
    Settings.from_env(environ)  # validate the settings before creating any file
    # Under nohup, SIGHUP is ignored and must remain ignored.
    extra_signals = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    should_stop = install_stop_handlers(*extra_signals)
    data_dir = DataDir(path)
    with data_dir.acquire_lock() as lock_fd, closing(Supervisor(data_dir.path / "pids.json")) as supervisor:
        check_port(host, port)
        stack = prepare_stack(data_dir, environ, (lock_fd,))
        settings = Settings.from_env(stack.environment)
        _start_servers(supervisor, stack, should_stop)
        if should_stop():
            return
        catalog = migrate_in_child_process(settings, stack.postgres)
        environment = sync_webhook_secrets(data_dir, catalog.secret_names, os.environ) | stack.environment
        data_dir.write_env(
            {name: value for name, value in environment.items() if name not in UNEXPORTED_VARIABLES}
        )

        options = {"env": {**os.environ, **environment}, "pass_fds": (lock_fd,)}
        web_argv = command_line.build_gunicorn_command(host, port, web_workers)
        worker_argv = [*command_line.PYTHON_MODULE, "tidings.cli", "worker"]
        web = application.WebProcess(
            web_argv, host, port, data_dir.logs, cwd=command_line.GUNICORN_DIRECTORY, **options
        )
        supervisor.start(web, ChildProcess("worker", worker_argv, data_dir.logs / "worker.log", **options))

        def should_stop_waiting() -> bool:
            supervisor.report_errors()  # so that a startup error is printed immediately
            return should_stop()

        web.wait_until_ready(should_stop_waiting)
        if not should_stop():
            click.echo(
                application.format_ready_message(url, data_dir, catalog.sample_type_name, settings.demo)
            )
        supervisor.supervise_processes(should_stop)


def _start_servers(supervisor: Supervisor, stack: Stack, should_stop: Callable[[], bool]) -> None:
    servers = [server for server in (stack.redis, stack.postgres) if server]
    supervisor.start(*servers)
    for server in servers:
        server.wait_until_ready(should_stop)
