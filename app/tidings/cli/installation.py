"""Finds a command's settings: in the environment, or in the data directory of a running `tidings up`."""

import os
from pathlib import Path

import click

from tidings.devstack.data_dir import DEFAULT_PATH, DataDir, list_running_data_dirs
from tidings.errors import SettingsError
from tidings.settings import Settings, get_variable_name

# An `up` that differs from the environment in any of these is another installation.
IDENTIFYING_SETTINGS = (
    "database_url",
    "listen_url",
    "redis_url",
    "api_key",
    "ops_password",
    "jwt_secret",
    "jwt_public_key",
    "jwt_jwks_url",
    "url",
)

data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Use the `tidings up` with this data directory.",
)


def read_tidings_environment() -> dict[str, str]:
    return {
        name: value.strip()
        for name, value in os.environ.items()
        if name.startswith("TIDINGS_") and value.strip()
    }


def find_environment(data_dir: Path | None, *required: str) -> dict[str, str]:
    """Return the effective TIDINGS_* variables. `required` lists the settings that the command needs."""
    provided = read_tidings_environment()
    identity = {
        name: provided[name] for name in map(get_variable_name, IDENTIFYING_SETTINGS) if name in provided
    }
    if data_dir:
        overrides = {name: value for name, value in provided.items() if name not in identity}
        return DataDir(data_dir).read_env() | overrides

    matching_dirs = [
        directory
        for directory in list_running_data_dirs()
        if identity.items() <= directory.read_env().items()
    ]
    default_dirs = [directory for directory in matching_dirs if directory.path == DEFAULT_PATH.resolve()]
    cwd_dirs = [directory for directory in matching_dirs if directory.read_working_directory() == Path.cwd()]
    candidates = default_dirs or cwd_dirs or matching_dirs
    if len(candidates) == 1:
        return candidates[0].read_env() | provided

    if missing := [name for name in map(get_variable_name, required) if name not in provided]:
        if candidates:
            paths = ", ".join(str(directory.path) for directory in candidates)
            raise SettingsError(f"several `tidings up` are running; choose with --data-dir: {paths}")
        qualifier = " with the TIDINGS_* settings of this environment" if identity else ""
        raise SettingsError(f"{' and '.join(missing)} must be set: no `tidings up` is running{qualifier}")
    return provided


def find_full_environment(data_dir: Path | None) -> dict[str, str]:
    """Add the other variables of this process, because a webhook's secret_env may name any of them."""
    other_variables = {name: value for name, value in os.environ.items() if not name.startswith("TIDINGS_")}
    return other_variables | find_environment(data_dir, "database_url")


def find_settings(data_dir: Path | None, *required: str) -> Settings:
    settings = Settings.from_env(find_environment(data_dir, *required))
    settings.require_values(*required)
    return settings
