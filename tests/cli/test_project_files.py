"""The pinned requirements and the reference pages match the code."""

import json
import re
import tomllib
from dataclasses import fields
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.commands import ROOT
from tidings.cli.main import COMMANDS
from tidings.settings import Settings, get_variable_name


def test_every_dependency_is_pinned_to_allowed_version():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [
        Requirement(text) for text in project["dependencies"] + project["optional-dependencies"]["dev"]
    ]
    seen = set()
    while requirements:
        requirement = requirements.pop()
        name = canonicalize_name(requirement.name)
        if name in ("pip", "setuptools") or str(requirement) in seen:
            continue
        seen.add(str(requirement))
        assert name in pins, f"pin {name} in constraints.txt"
        assert pins[name] in requirement.specifier, f"{requirement} does not allow {pins[name]}"
        for dependency in map(Requirement, requires(name) or []):
            extras = [{"extra": extra} for extra in ("", *requirement.extras)]
            if not dependency.marker or any(map(dependency.marker.evaluate, extras)):
                requirements.append(dependency)


def test_npm_lock_has_no_download_url():
    packages = json.loads((ROOT / "package-lock.json").read_text())["packages"]
    assert [
        name for name, package in packages.items() if "resolved" in package and "link" not in package
    ] == []


def test_every_setting_and_command_is_documented():
    settings, commands = ((ROOT / "docs" / page).read_text() for page in ("settings.md", "commands.md"))
    assert [
        field.name for field in fields(Settings) if f"`{get_variable_name(field.name)}`" not in settings
    ] == []
    assert [name for name in COMMANDS if f"`tidings {name}" not in commands] == []
