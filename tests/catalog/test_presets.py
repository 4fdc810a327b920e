import re
from itertools import combinations, product
from pathlib import Path

import pytest

from tests.support.catalogs import load_presets
from tidings.catalog.arguments import Boolean, Currency, Number

PAGE = (Path(__file__).parents[2] / "docs" / "presets.md").read_text("utf-8")
TYPES = load_presets().types


def build_sample_value(argument):
    if isinstance(argument, Number):
        return 3
    return {Boolean: True, Currency: "USD"}.get(type(argument), "Sample")


def generate_argument_combinations(signature):
    optional = [name for name in signature.arguments if name not in signature.required]
    for size in range(len(optional) + 1):
        for chosen in combinations(optional, size):
            yield {
                name: build_sample_value(signature.arguments[name]) for name in (*signature.required, *chosen)
            }


@pytest.mark.parametrize("name", TYPES)
def test_type_renders_in_each_locale_with_any_arguments_and_actors(name):
    notification_type, locales = TYPES[name], load_presets().locales
    for args, actor in product(
        generate_argument_combinations(notification_type.signature), [(None, 0), ("An", 1), (None, 3)]
    ):
        assert notification_type.check_args(args) == []
        rendered = [notification_type.render_text(locale, args, *actor) for locale in locales]
        texts = [text for pair in rendered for text in pair]
        assert len({title for title, _ in rendered}) == 3
        assert len({body for _, body in rendered}) == (1 if "message" in args else 3)
        assert [text for text in texts if re.search(r"^$|^\s|\s$|[{}#]|  | [.,!，。]|“”|（）", text)] == []
        for _, body in rendered:
            assert list(args.values()).count("Sample") <= body.count("Sample") or "name" in args
    assert len({notification_type.get_label(locale) for locale in locales}) == 3
    assert len({notification_type.category.get_label(locale) for locale in locales}) == 3


@pytest.mark.parametrize("name", TYPES)
def test_docs_describe_each_type(name):
    notification_type = TYPES[name]
    row = re.search(rf"^\| `{re.escape(name)}` \|.*", PAGE, re.M)[0]
    assert (
        f"| {notification_type.category.name} | {notification_type.priority} | {notification_type.icon} |"
        in row
    )
    assert all(f"`{argument}`" in row for argument in notification_type.signature.arguments)
    assert notification_type.link in row


def test_each_kind_has_its_own_types_and_categories():
    catalog = load_presets()
    assert catalog.locales == ("en", "vi", "zh")
    assert len(catalog.get_visible_types("user")) == 27
    assert [item.name for item in catalog.get_visible_categories("account")] == [
        "approval",
        "expiry",
        "sync",
        "system",
    ]
    assert [item.name for item in catalog.get_visible_types("personal_customer")] == ["package.expiring"]


@pytest.mark.parametrize(
    ("attribute", "value", "names"),
    [
        (
            "mutable",
            False,
            {"PACKAGE_RENEW_FAILED", "LISTING_BANNED", "PASSWORD_CHANGED", "NEW_DEVICE_LOGIN"},
        ),
        ("aggregates", True, {"LISTING_FAVORITED", "UNLOCK_PHONE", "INQUIRY_RECEIVED"}),
        ("requires_actor", True, {"LISTING_FAVORITED"}),
        ("requires_expiry", True, {"package.expiring"}),
        ("retired", True, {"VIP_FLASH_DEAL"}),
    ],
)
def test_types_with_non_default_flags(attribute, value, names):
    assert {
        name for name, notification_type in TYPES.items() if getattr(notification_type, attribute) == value
    } == names


def test_only_back_office_categories_expire_or_are_deleted():
    days = {
        name: [limit and limit.days for limit in (item.default_expiry, item.max_expiry, item.retention)]
        for name, item in load_presets().categories.items()
    }
    assert {name: limits for name, limits in days.items() if any(limits)} == {
        "approval": [None, None, 365],
        "expiry": [None, None, 180],
        "sync": [30, 30, 180],
        "system": [30, 365, 365],
    }


def test_all_back_office_text_is_strict_and_short():
    for notification_type in load_presets().get_visible_types("account"):
        name = "subject" if "subject" in notification_type.signature.arguments else "package_name"
        for value, message in (("<b>x</b>", "must not contain HTML"), ("x" * 81, "is longer than")):
            assert str(notification_type.check_args({name: value})[0]).startswith(f"args.{name}: {message}")
