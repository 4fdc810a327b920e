import pytest

from tests.support.catalogs import ONE_TYPE, build_test_catalog, build_type, list_problems, load_presets
from tidings.catalog.templates import RenderError

ARGS = 'args.item = {}\nargs.n = { type = "integer", required = false }\nargs.ok = { type = "boolean" }\n'


def build_title_keys(template):
    return f'{ARGS}title.en = """{template}"""'


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{item", "is not valid ICU MessageFormat"),
        ("item}", "has a } with no {"),
        ("{ok, select, true {a} other {b", "never closed"),
        ("{ok, select, true {a}}", "needs an other"),
        ("{others, number, ::nonsense}", "is not valid ICU MessageFormat"),
        ("{itme}", "{itme} is not a declared argument; did you mean item?"),
        ("l'{item}", "escapes the {"),
        ("see '{item}' now", "escapes the {"),
        ("{ok, select, true {the users'} other {x}}", "escapes the }"),
        ("{others, plural, other {d'# amis}}", "escapes the #"),
        ("{n}", "{n} is optional"),
        ("{has_n, select, true {} other {{n}}}", "{n} is optional"),
        ("{has_item, select, true {a} other {b}}", "is not a declared argument"),
        ("{has_n, select, yes {a} other {b}}", "never selects the branch yes"),
        ("{others, plural, single {a} other {b}}", "never selects the branch single"),
        ("{item, plural, other {#}}", "is not supported by the argument's type"),
        pytest.param("{ok, select, other {" * 100 + "}}" * 100, "nested too deeply", id="deep"),
    ],
)
def test_invalid_template_is_rejected(template, expected):
    (problem,) = list_problems(ONE_TYPE + build_title_keys(template))
    assert problem.startswith("own.toml: types.T.title.en: ")
    assert expected in problem


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("l''{item} isn't '{'x'}'", "l'pen isn't {x}"),
        ("it''s plain", "it's plain"),
        ("{has_n, select, false {none} other {{n, number}}}", "1,200"),
        ("{has_n, select, true {{n, plural, offset:1 =0 {} other {# more}}} other {}}", "1,199 more"),
        ("{ok, select, true {yes} other {no}} {has_actor} {actor_count} {others}", "no false 0 0"),
    ],
)
def test_valid_template_renders(template, expected):
    assert (
        build_type(build_title_keys(template)).render_text("en", {"item": "pen", "n": 1200, "ok": False})[0]
        == expected
    )


def test_russian_plurals_follow_cldr():
    notification_type = build_type(
        'title.en = "x"\ntitle.ru = "{others, plural, one {one} few {few} many {many} other {}}"'
    )
    forms = [notification_type.render_text("ru", {}, "Аня", others + 1)[0] for others in (1, 2, 5, 11, 21)]
    assert forms == ["one", "few", "many", "many", "one"]


@pytest.mark.parametrize("text", ["<b onclick=x>", "{count}", "l'{a} # %s {0}", " Trần 提醒 🎉 £9 "])
def test_names_and_arguments_render_literally(text):
    _, body = load_presets().types["LISTING_FAVORITED"].render_text("en", {"listing_title": text}, text, 3)
    assert body == f"{text} and 2 others added your listing “{text}” to their favorites."


def test_actor_without_a_name_uses_the_someone_key():
    catalog = build_test_catalog('someone.en = "A buyer"', over=["marketplace"])
    liked = catalog.types["LISTING_FAVORITED"]
    assert liked.render_text("en", {}, None, 2)[0] == "A buyer and 1 other liked your listing"
    assert liked.render_text("vi", {}, None, 1)[0] == "Ai đó đã thích tin đăng của bạn"


def test_locale_fallback_includes_number_format_and_anonymous_actor():
    notification_type = build_type(
        'args.a = { type = "money" }\ntitle.en = "{actor} paid {a}"\ntitle.pt = "{actor} pagou {a}"'
    )
    assert notification_type.render_text("vi", {"a": 1500})[0] == "Someone paid 1,500"
    assert notification_type.render_text("pt-BR", {"a": 1500})[0] == "Alguém pagou 1.500"


@pytest.mark.parametrize(
    "args",
    [
        {"ok": True},
        {"item": "x", "ok": True, "old_name": 1},
        {"item": 5, "ok": True},
        {"item": "x", "ok": "y"},
    ],
)
def test_invalid_stored_arguments_raise_render_error(args):
    with pytest.raises(RenderError):
        build_type(build_title_keys("Fixed")).render_text("en", args)


def test_limits_do_not_apply_to_stored_arguments():
    notification_type = build_type('args.a = { max_length = 3, strict = true }\ntitle.en = "{a}"')
    assert notification_type.render_text("en", {"a": "<b>long</b>"})[0] == "<b>long</b>"
