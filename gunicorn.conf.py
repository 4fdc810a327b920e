"""gunicorn reads this file by itself. The settings are in the package, which `tidings web` uses too."""

from tidings.cli.serving.config import *  # noqa: F403
