import json
from contextlib import suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.catalogs import ONE_TYPE, build_test_catalog, build_type
from tidings.catalog.loader import CatalogError, CatalogSource, build_catalog

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=300)

BASE = """
default_locale = "en"
someone.en = "Somebody"
categories.c.retention = "1d"
categories.c.closed_to = []
types.T.category = "c"
types.T.link = "/t/{id}"
types.T.refs = ["t"]
types.T.args.a.type = "money"
types.T.args.a.min = 0
types.T.args.a.currency = "USD"
types.T.title.en = "{a}"
recipients.user.available = "SELECT :ids"
groups.g.members = "SELECT :id"
groups.g.timeout = "1s"
targets.t.check = "SELECT 1"
sources.s.cron = "0 8 * * *"
sources.s.query = "SELECT 1"
webhooks.w.url = "https://shop.example/hook"
webhooks.w.secret_env = "S"
webhooks.w.types = ["T"]
"""
TEMPLATE_ARGS = "args.a = {}\nargs.n.type = 'integer'\n"
PATHS = [line.partition(" = ")[0].split(".") for line in BASE.strip().splitlines()]


def join_fragments(*fragments):
    return st.lists(st.sampled_from(fragments), max_size=10).map("".join)


def format_toml(value):
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{format_toml(key)} = {format_toml(item)}" for key, item in value.items()) + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(format_toml, value))}]"
    return str(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


words = st.text(max_size=12) | join_fragments(
    "en", "-", "_", "@", ".", "9999", "d", "http://", "[", ":", "/", "{id}"
)
cron_expressions = st.lists(join_fragments(*"*/-,#0159LWRH?", "31", "mon"), min_size=5, max_size=5).map(
    " ".join
)
leaves = words | st.booleans() | st.integers() | st.floats()
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=4)

ALL_ARGUMENT_TYPES = build_type(
    "".join(
        f"args.{name} = {{ type = '{name}', required = false }}\n"
        for name in ("text", "integer", "number", "boolean", "money", "currency", "date", "datetime")
    )
    + 'args.strict = { strict = true, required = false }\ntitle.en = "x"'
)


def test_the_fuzzed_inputs_are_valid_before_mutation():
    """The tests below tolerate CatalogError, so they would pass if every input were rejected."""
    assert build_test_catalog(BASE).types
    assert (
        build_type(f"{TEMPLATE_ARGS}title.en = '{{a}} {{n}}'").render_text("en", {"a": "A", "n": 2})[0]
        == "A 2"
    )


@deterministic
@given(st.sampled_from(PATHS), st.integers(1, 5), values)
@example(["sources", "s", "cron"], 3, "0 8 * * *")
def test_any_value_at_any_key_loads_or_is_reported_with_its_file(path, depth, value):
    override = CatalogSource("own", f"{'.'.join(path[:depth])} = {format_toml(value)}")
    try:
        assert (
            build_catalog([CatalogSource("base", BASE), override]).types["T"].render_text("en", {"a": 1})[0]
        )
        problems = ()
    except CatalogError as error:
        problems = error.problems
    assert all(problem.field.startswith(("base", "own")) for problem in problems)


@deterministic
@given(st.text() | cron_expressions.map(lambda line: BASE.replace("0 8 * * *", line)))
def test_any_text_loads_or_raises_catalog_error(text):
    with suppress(CatalogError):
        assert build_test_catalog(text).types


@deterministic
@given(
    join_fragments(
        "{", "}", "'", "''", "#", " ", "{a}", "{n}", "{n, plural, other {", "{a, select, other {", "}}"
    )
)
@example("'{'{a}'}'")
def test_accepted_template_substitutes_every_placeholder(template):
    with suppress(CatalogError):
        catalog = build_test_catalog(f"{ONE_TYPE}{TEMPLATE_ARGS}title.en = {format_toml(template)}")
        title, _ = catalog.types["T"].render_text("en", {"a": "A", "n": 2})
        assert title.count("A") == template.count("{a}")


@deterministic
@given(
    st.dictionaries(st.sampled_from([*ALL_ARGUMENT_TYPES.signature.arguments, "other"]), values, max_size=2)
)
def test_valid_arguments_can_be_rendered(args):
    valid_args, problems = ALL_ARGUMENT_TYPES.validate_args(args)
    assert {problem.field for problem in problems} <= {f"args.{name}" for name in args}
    assert problems or ALL_ARGUMENT_TYPES.render_text("en", valid_args) == ("x", "")
