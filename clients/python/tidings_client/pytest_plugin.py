"""The `published` fixture, which pytest loads through the `pytest11` entry point."""

from collections.abc import Iterator

import pytest

from tidings_client.testing import Published, capture


def pytest_addoption(parser: pytest.Parser) -> None:
    description = "Catalog files and preset names against which the `published` fixture validates events."
    parser.addini("tidings_catalog", description, type="args")


@pytest.fixture
def published(pytestconfig: pytest.Config) -> Iterator[Published]:
    """Record the events that the test publishes instead of sending them. No server is needed."""
    root, names = pytestconfig.rootpath, pytestconfig.getini("tidings_catalog")
    with capture([root / name if (root / name).is_file() else name for name in names]) as events:
        yield events
