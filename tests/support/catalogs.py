"""Catalogs built from TOML written in a test."""

from functools import cache

import pytest

from tidings.catalog.loader import DEFAULT_PRESETS, CatalogError, CatalogSource, build_catalog, read_sources

ONE_TYPE = '[categories.c]\n[types.T]\ncategory = "c"\n'


@cache
def load_presets():
    return build_catalog(read_sources(DEFAULT_PRESETS))


def build_test_catalog(text, over=()):
    """The catalog of a file named own.toml, merged over the presets in `over`."""
    return build_catalog([*read_sources(over), CatalogSource("own.toml", text)])


def build_type(keys):
    """A type `T` with these keys."""
    return build_test_catalog(ONE_TYPE + keys).types["T"]


def list_problems(text, over=()):
    with pytest.raises(CatalogError) as caught:
        build_test_catalog(text, over)
    return [str(problem) for problem in caught.value.problems]
