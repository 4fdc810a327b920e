"""The gunicorn command line behind `tidings web` and `tidings up`."""

import sys

import click

# -P excludes the working directory, which may contain the host application's modules, from sys.path.
PYTHON_MODULE = (sys.executable, "-P", "-m")
# gunicorn adds its initial working directory to sys.path regardless, even with --chdir.
GUNICORN_DIRECTORY = "/"

host_option = click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
port_option = click.option("--port", default=8000, show_default=True, type=click.IntRange(1, 65_535))


def format_bind_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def build_gunicorn_command(host: str, port: int, workers: int) -> list[str]:
    return [
        *PYTHON_MODULE,
        "gunicorn",
        "--config=python:tidings.cli.serving.config",
        f"--bind={format_bind_address(host, port)}",
        f"--workers={workers}",
        "tidings.cli.serving.wsgi:app",
    ]
