from urllib.parse import unquote, urljoin, urlsplit

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.catalogs import ONE_TYPE, build_type, list_problems, load_presets
from tidings.domain import Ref

ARGUMENTS = """
title.en = "x"
args.a = {}
args.b = { required = false }
args.target = { type = "path", required = false }
"""
LINK_FRAGMENTS = ("/", "\\", ".", "%", "2e", "2F", "?", "#", "@", ":", "\t", "\n", " ", "{a}", "é", "host")
link_values = st.lists(st.sampled_from(LINK_FRAGMENTS), max_size=5).map("".join)


def build_link_type(pattern):
    return build_type(f"{ARGUMENTS}link = '{pattern}'")


def list_invalid_fields(type_name, ref):
    notification_type = load_presets().types[type_name]
    problems = notification_type.check_ref(ref) + notification_type.check_links(ref, None, {})
    return [problem.field for problem in problems]


@pytest.mark.parametrize(
    ("ref_id", "segment"),
    [
        ("42", "42"),
        ("//elsewhere.invalid", "%2F%2Felsewhere.invalid"),
        ("a?b#c", "a%3Fb%23c"),
        ("%2e%2e", "%252e%252e"),
        ("\\é{id}", "%5C%C3%A9%7Bid%7D"),
    ],
)
def test_id_is_encoded_as_one_path_segment(ref_id, segment):
    assert list_invalid_fields("LISTING_APPROVED", Ref("LISTING", ref_id)) == []
    assert load_presets().types["LISTING_APPROVED"].build_link("LISTING", ref_id) == f"/listings/{segment}"


@pytest.mark.parametrize(
    ("ref", "field"),
    [
        (None, "ref"),
        (Ref("WALLET", "1"), "ref.type"),
        (Ref("LISTING", ".."), "ref.id"),
        (Ref("LISTING", "."), "ref.id"),
    ],
)
def test_invalid_reference_is_rejected_and_has_no_link(ref, field):
    assert list_invalid_fields("LISTING_APPROVED", ref) == [field]
    assert load_presets().types["LISTING_APPROVED"].build_link(ref and ref.type, ref and ref.id) is None


def test_a_reference_is_optional_where_the_link_has_no_id():
    assert (
        list_invalid_fields("CREDIT_LOW", None)
        == list_invalid_fields("CREDIT_LOW", Ref("WALLET", ".."))
        == []
    )
    assert list_invalid_fields("sync.failed", Ref("anything", "1")) == []
    assert (
        list_invalid_fields("CREDIT_LOW", Ref("refund", "1"))
        == list_invalid_fields("package.expiring", Ref("x", "1"))
        == ["ref.type"]
    )
    assert build_type('title.en = "x"\nrefs = []').check_ref(Ref("a", "1"))[0].field == "ref"


def test_link_may_be_an_absolute_url():
    notification_type = build_type('title.en = "x"\nlink = "https://shop.example:8443/o?id={id}"')
    assert notification_type.build_link("any", "a&b") == "https://shop.example:8443/o?id=a%26b"


@pytest.mark.parametrize(
    "pattern",
    [
        "orders/{id}",
        "{id}",
        "//x/{id}",
        "/\\x",
        "/a b",
        "/{ref}",
        "/{id",
        "javascript:x",
        "https://x{id}/",
        "https://",
        "{a}",
        "{tenant}/x",
        "https://{a}/x",
        "https://shop.example{target}",
        "/app/{target}",
        "{target}?x=1",
        "/{a, number}",
        "/{a.upper}",
        "/{{a}}",
    ],
)
def test_invalid_pattern_is_rejected(pattern):
    (problem,) = list_problems(f"{ONE_TYPE}{ARGUMENTS}link = '{pattern}'")
    assert problem.startswith("own.toml: types.T.link: ")


def test_unknown_placeholder_is_named_with_a_suggestion():
    assert list_problems(f"{ONE_TYPE}{ARGUMENTS}link = '/{{tenat}}'") == [
        "own.toml: types.T.link: {tenat} is not a declared argument; did you mean tenant?"
    ]


def test_tenant_placeholder_cannot_be_an_argument():
    (problem,) = list_problems(f"{ONE_TYPE}{ARGUMENTS}args.tenant = {{}}\nlink = '/{{tenant}}'")
    assert "rename the argument tenant" in problem


def test_id_is_the_reference_even_if_an_argument_has_that_name():
    notification_type = build_type('title.en = "x"\nargs.id = {}\nlink = "/{id}"')
    assert notification_type.build_link("r", "1", None, {"id": "2"}) == "/1"


@pytest.mark.parametrize(
    ("argument_type", "value", "expected"),
    [
        ("integer", 1234567, "1234567"),
        ("integer", 3.0, "3"),
        ("number", 1e-7, "0.0000001"),
        ("money", "1200.50", "1200.50"),
        ("boolean", False, "false"),
        ("date", "2030-01-31", "2030-01-31"),
        ("datetime", "2030-01-31 09:00+07", "2030-01-31T09%3A00%3A00%2B07%3A00"),
        ("text", "שלום a/b", "%D7%A9%D7%9C%D7%95%D7%9D%20a%2Fb"),
    ],
)
def test_argument_is_unformatted_and_encoded(argument_type, value, expected):
    notification_type = build_type(f'title.en = "x"\nargs.a.type = "{argument_type}"\nlink = "/x/{{a}}"')
    assert notification_type.build_link(None, None, None, {"a": value}) == f"/x/{expected}"


@pytest.mark.parametrize(
    ("pattern", "tenant", "args", "field"),
    [
        ("/{a}/x", None, {"a": ".."}, "args.a"),
        ("/x/{a}{b}", None, {"a": ".", "b": "."}, "args.a"),
        ("/x/.{a}", None, {"a": "."}, "args.a"),
        ("/x/%{a}", None, {"a": "2E"}, "args.a"),
        ("/{tenant}/x", "..", {}, "tenant"),
        ("/{tenant}/x", None, {}, "tenant"),
    ],
)
def test_value_that_would_remove_a_segment_is_rejected_and_has_no_link(pattern, tenant, args, field):
    notification_type = build_link_type(pattern)
    assert [problem.field for problem in notification_type.check_links(None, tenant, args)] == [field]
    assert notification_type.build_link(None, None, tenant, args) is None


@pytest.mark.parametrize("args", [{}, {"b": ""}, {"b": None}, {"b": 7}])
def test_absent_or_mistyped_value_gives_no_link(args):
    assert build_link_type("/{b}/host").build_link(None, None, None, args) is None


@settings(max_examples=150, derandomize=True, deadline=None)
@given(link_values, link_values)
@example("/", "host")
def test_no_value_changes_the_origin_or_the_segments(tenant, value):
    link = build_link_type("/{tenant}/{a}/x?q={a}").build_link(None, None, tenant, {"a": value})
    if {tenant, value} & {"", ".", ".."}:
        assert link is None
        return
    url = urlsplit(urljoin("https://app.example/base/", link.replace("\\", "/")))
    assert (url.netloc, url.fragment, unquote(url.query)) == ("app.example", "", f"q={value}")
    assert [*map(unquote, url.path.split("/"))] == ["", tenant, value, "x"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [("/", "/"), ("/a/b?c=../d#e", "/a/b?c=../d#e"), ("/é x/%20", "/%C3%A9%20x/%20"), ("/{a}", "/%7Ba%7D")],
)
def test_path_argument_is_the_whole_link(path, expected):
    notification_type, args = build_link_type("{target}"), {"a": "x", "target": path}
    assert notification_type.check_args(args) == []
    assert notification_type.build_link(None, None, None, args) == expected


def test_path_argument_is_encoded_in_a_query():
    link = build_link_type("/login?next={target}").build_link(None, None, None, {"target": "/a?b=c"})
    assert link == "/login?next=%2Fa%3Fb%3Dc"


@pytest.mark.parametrize(
    "path",
    [
        "//host",
        "/\\host",
        "/\t/host",
        "https://host/",
        "javascript:x",
        "a",
        "/a/../b",
        "/%2E%2e//host",
        "/.",
        7,
        "/" + "a" * 2000,
    ],
)
def test_invalid_path_is_rejected_and_has_no_link(path):
    notification_type, args = build_link_type("{target}"), {"a": "x", "target": path}
    assert [problem.field for problem in notification_type.check_args(args)] == ["args.target"]
    assert notification_type.build_link(None, None, None, args) is None
