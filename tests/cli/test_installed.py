"""Tidings installed outside the checkout, from a wheel and from a git URL."""

import json
import shutil
import sys
import sysconfig
from contextlib import closing

import pytest

from tests.support.commands import ROOT
from tests.support.factories import build_message
from tests.support.installing import PIP, create_git_url, run_program
from tests.support.service import Service

OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def build_wheel(source):
    run_program(*PIP, "wheel", *OFFLINE, ".", cwd=source)
    return next(source.glob("*.whl"))


@pytest.mark.parametrize("build_package", [build_wheel, create_git_url])
def test_installed_package_delivers_in_directory_with_own_app_package(build_package, tmp_path):
    source, venv, host = tmp_path / "source", tmp_path / "venv", tmp_path / "host"
    for name in ("app", "jobs", "migrations"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        (host / name).mkdir(parents=True)
        (host / name / "__init__.py").write_text("raise SystemExit('a package of the host was imported')")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    run_program(sys.executable, "-m", "venv", "--without-pip", venv)
    # Reuse the installed libraries. The .pth files in that directory, which point to the checkout, are not read.
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = venv / "bin/python"
    run_program(python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", build_package(source))
    shutil.rmtree(source)
    assert run_program(python, "-c", "import tidings; print(tidings.__file__)", cwd=host).startswith(
        str(venv)
    )

    assert run_program(venv / "bin/tidings", "show", "roles.sql") == (ROOT / "deploy/roles.sql").read_text()

    with closing(Service(host, {})) as service:
        service.start_up(["--web-workers", "1"], program=str(venv / "bin/tidings"))
        inbox = service.get_inbox()
        service.execute_sql("SELECT tidings.publish(%s::text)", [json.dumps(build_message(inbox))])
        inbox.wait_for_count(1)
        assert service.send_request("GET", "/docs").ok
        assert "tidings-inbox" in service.send_request("GET", "/widget/tidings.js").text
