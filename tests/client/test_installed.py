"""The client installed by itself, from a path and from a git URL."""

import os
import shutil
import sys

import pytest

from tests.support.commands import ROOT
from tests.support.installing import PIP, create_git_url, run_program

SCRIPT = """
import importlib.metadata, importlib.resources, importlib.util, sys
from tidings_client import Client, mint_token, user
from tidings_client.testing import capture

assert [package.name for package in importlib.metadata.distributions()] == ["tidings-client"]
assert importlib.util.find_spec("tidings") is None
assert (importlib.resources.files("tidings_client") / "py.typed").is_file()
assert importlib.metadata.entry_points(group="pytest11")
with capture() as published:
    Client().publish("CREDIT_LOW", to=user(sys.argv[1]))
published.assert_once("CREDIT_LOW")
Client().publish("CREDIT_LOW", to=user(sys.argv[1]))
print(mint_token(user(sys.argv[1])))
"""


def get_client_path(source):
    return source / "clients/python"


def create_client_git_url(source):
    return f"{create_git_url(source)}#subdirectory=clients/python"


@pytest.mark.parametrize("get_requirement", [get_client_path, create_client_git_url])
def test_client_works_in_an_empty_environment(get_requirement, service, tmp_path):
    source, python = tmp_path / "source", tmp_path / "venv/bin/python"
    shutil.copytree(
        get_client_path(ROOT), get_client_path(source), ignore=shutil.ignore_patterns("__pycache__")
    )
    # With no index, a dependency would fail these steps.
    run_program(*PIP, "wheel", "--no-index", "--no-build-isolation", get_requirement(source), cwd=tmp_path)
    run_program(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run_program(*PIP, "--python", python, "install", "--no-index", next(tmp_path.glob("*.whl")))

    inbox = service.get_inbox()
    env = {"PATH": os.environ["PATH"], **service.env}
    inbox.token = run_program(python, "-I", "-W", "error", "-c", SCRIPT, inbox.id, env=env).strip()
    inbox.wait_for_count(1)
