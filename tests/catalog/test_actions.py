"""The catalog keys `actions` and `data`."""

import pytest

from tests.support.catalogs import ONE_TYPE, build_test_catalog, build_type, list_problems
from tests.support.pages import Page

ACTION_WEBHOOK = '[webhooks.w]\nurl = "https://a.example"\nsecret_env = "S"\non = "action"\n'
TYPE_KEYS = 'title.en = "x"\nargs.project = {}\n'


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('data = ["projetc"]', "data: projetc is not a declared argument; did you mean project?"),
        ('data = "project"', "data: must be a list"),
        ("data = [7]", "data: item 1: must be"),
        ('actions = ["ok"]', "actions: must be a table"),
        ('actions.ok = "OK"', "actions.ok: must be a table"),
        ("actions.ok = {}", "actions.ok.label.en: is required"),
        ('actions.ok.label = "OK"', "actions.ok.label: must be a table"),
        ('actions.ok.label.de = "Ja"', "actions.ok.label.en: is required"),
        ('actions.ok.label.en = " "', "actions.ok.label.en: must not be blank"),
        ('actions.ok.label.en = "Join {project}"', "actions.ok.label.en: is plain text"),
        ('actions."a/b".label.en = "OK"', 'actions."a/b": this name must be'),
        ('actions.ok = { label.en = "OK", style = "big" }', "actions.ok.style: must be one of primary"),
        ('actions.ok = { label.en = "OK", url = "/" }', "actions.ok.url: is not a known key"),
        (
            'actions.ok = { label.en = "OK", link = "/{x}" }',
            "actions.ok.link: {x} is not a declared argument",
        ),
        ('actions.ok = { label.en = "OK", link = "//host" }', "actions.ok.link: must be a path"),
        ('refs = []\nactions.ok = { label.en = "OK", link = "/{id}" }', "refs: must not be empty"),
        ("".join(f'actions.{key}.label.en = "x"\n' for key in "abcd"), "actions.d: exceeds the limit of 3"),
    ],
)
def test_invalid_entry_is_named(keys, expected):
    assert list_problems(ONE_TYPE + TYPE_KEYS + keys)[0].startswith(f"own.toml: types.T.{expected}")


def test_link_of_an_action_requires_its_reference():
    notification_type = build_type(TYPE_KEYS + 'actions.open = { label.en = "Open", link = "/{id}" }')
    assert [str(problem) for problem in notification_type.check_ref(None)] == ["ref: is required"]


def test_untranslated_label_is_a_warning():
    catalog = build_test_catalog(ONE_TYPE + TYPE_KEYS + 'title.de = "y"\nactions.ok.label.en = "OK"')
    assert catalog.warnings == ("locale de is missing from: types.T.actions.ok.label",)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('[channels.chat]\non = "action"', "channels.chat.on: must be one of delivered, unread"),
        (f'{ACTION_WEBHOOK}digest = "1h"', 'webhooks.w.digest: is not allowed with on = "action"'),
        (f'{ACTION_WEBHOOK}after = "1h"', 'webhooks.w.after: is allowed only with on = "unread"'),
    ],
)
def test_action_trigger_is_only_for_immediate_webhooks(table, expected):
    assert list_problems(ONE_TYPE + TYPE_KEYS + table) == [f"own.toml: {expected}"]


def test_example_in_the_docs_is_valid():
    catalog = build_test_catalog(Page("guides/actions.md").get_block("toml", "review_requested"))
    assert list(catalog.types["review_requested"].actions) == ["approve", "decline", "view"]
