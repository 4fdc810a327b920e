"""pyproject.toml declares every imported package, so that none is installed only as a transitive dependency."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.commands import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SERVER_PACKAGES = {"tidings", "tidings_jobs", "tidings_migrations"}


def find_imports(directories):
    """Map each imported top-level module, except the standard library's, to a file that imports it."""
    imports = {}
    for path in (path for directory in directories for path in (ROOT / directory).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names=aliases):
                    imports |= {alias.name.partition(".")[0]: path for alias in aliases}
                case ast.ImportFrom(module=module, level=0):
                    imports[module.partition(".")[0]] = path
    return {module: path for module, path in imports.items() if module not in sys.stdlib_module_names}


@pytest.mark.parametrize(
    ("directories", "extra_requirements", "local_packages"),
    [
        (["app", "jobs", "migrations"], PROJECT["optional-dependencies"]["opentelemetry"], SERVER_PACKAGES),
        (
            ["tests", "chaos"],
            PROJECT["optional-dependencies"]["dev"],
            SERVER_PACKAGES | {"tidings_client", "tests", "chaos", "bench"},
        ),
    ],
    ids=["runtime", "dev"],
)
def test_imported_packages_are_declared(directories, extra_requirements, local_packages):
    requirements = [*PROJECT["dependencies"], *extra_requirements]
    declared = {canonicalize_name(Requirement(requirement).name) for requirement in requirements}
    available = local_packages | {
        module
        for module, distributions in packages_distributions().items()
        if declared & set(map(canonicalize_name, distributions))
    }
    imports = find_imports(directories)
    assert "psycopg" in imports
    assert {module: str(path) for module, path in imports.items() if module not in available} == {}


@pytest.mark.parametrize("name", ["gunicorn", "rq"])
def test_package_with_overridden_internals_has_upper_bound(name):
    [requirement] = (item for item in map(Requirement, PROJECT["dependencies"]) if item.name == name)
    assert "<" in {specifier.operator for specifier in requirement.specifier}
