"""Installs a copy of the checkout, as a user would."""

import subprocess
import sys

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
_GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]


def run_program(*argv, **options):
    """Run a program that must succeed. Returns its output."""
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def create_git_url(source):
    """Commit the directory `source` to a new repository, and return its URL for pip."""
    for step in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        run_program(*_GIT, *step, cwd=source)
    return f"git+{source.as_uri()}"
