"""Placeholders of other template languages, and missing translations."""

import pytest
from psycopg.types.json import Jsonb

from tests.support.catalogs import ONE_TYPE, build_test_catalog, list_problems, load_presets
from tests.support.commands import invoke_tidings
from tests.support.dispatching import execute_query
from tidings.catalog.repository import CatalogCache

TYPE_WITH_ARGS = ONE_TYPE + 'args.item = {}\nargs.n.type = "integer"\n'


@pytest.mark.parametrize(
    "syntax",
    [
        *("%(actor)s", "%(n)05d", "%s", "%1$s", "%@", "%.2f", "%{item}", "%<item>s", "%item%", "<%= item %>"),
        *("{{ actor }}", "{{actor}}", "{% if n %}", "${actor}", "#{actor}", "$actor", ":actor"),
    ],
)
def test_a_placeholder_of_another_template_language_is_an_error(syntax):
    (problem,) = list_problems(f'{TYPE_WITH_ARGS}title.en = "Hi"\nbody.en = "From {syntax} today"')
    assert problem.startswith("own.toml: types.T.body.en: ")
    assert "write {name}" in problem


@pytest.mark.parametrize(
    "template",
    [
        "${n} for #{item}",
        "%{n} indirim",
        "50% off, 100%sure, {n}%d'avoir",
        "Note:item (5%) :)",
        "{n, number, ::%}",
    ],
)
def test_similar_ordinary_text_is_accepted(template):
    assert build_test_catalog(f'{TYPE_WITH_ARGS}title.en = "{template}"').warnings == ()


def test_a_catalog_stored_by_an_earlier_release_still_loads(db, database_url, tmp_path):
    text = f'{ONE_TYPE}title.en = "%(actor)s replied"'
    execute_query(
        db, "UPDATE tidings.catalog SET sources = %s", [Jsonb([{"name": "own.toml", "text": text}])]
    )
    env = {"TIDINGS_DATABASE_URL": database_url}
    assert invoke_tidings("migrate", env=env).returncode == 0
    [warning] = CatalogCache(db).get_catalog().warnings
    assert warning.startswith("types.T.title.en: %(actor)s is not")

    (path := tmp_path / "own.toml").write_text(text)
    result = invoke_tidings("migrate", env=env | {"TIDINGS_CATALOG": str(path)})
    assert (result.returncode, "%(actor)s" in result.stderr) == (1, True)


def test_check_lists_missing_translations_and_succeeds(tmp_path):
    (path := tmp_path / "own.toml").write_text("""
        categories.c.label = { en = "a", pt = "a", zh = "a" }
        types.A = { category = "c", title = { en = "a", pt-BR = "a", zh-CN = "a", zh-TW = "a", eu = "{actor}" } }
        types.B = { category = "c", title = { en = "b", pt = "b", zh = "b", eu = "b" }, label.en = "b" }
    """)
    result = invoke_tidings("catalog", "check", str(path))
    assert result.returncode == 0
    assert result.stderr.splitlines() == [
        "warning: locale eu is missing from: categories.c.label, types.B.label, someone",
        *(f"warning: locale {tag} is missing from: types.B.label" for tag in ("pt", "pt-BR", "zh", "zh-CN")),
        "warning: locale zh-TW is missing from: categories.c.label, types.B.label, types.B.title",
    ]


def test_the_presets_are_fully_translated():
    assert load_presets().warnings == ()
