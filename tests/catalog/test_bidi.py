"""Names and text arguments cannot reorder the text around them."""

import pytest

from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.catalogs import build_type, load_presets
from tidings.privacy.erase_actor import replace_actor_name

LRE, RLE, PDF, RLO, RLM = "\u202a", "\u202b", "\u202c", "\u202e", "\u200f"
LRM, LRI, RLI, FSI, PDI = "\u200e", "\u2066", "\u2067", "\u2068", "\u2069"
BIDI_TYPE = build_type("""
args.a = {}
title.en = "{actor} 3 times"
body.en = "{a}"
title.he = "{actor} הגיב"
body.he = "{a, select, post {פוסט} other {על {a}}}"
""")
NAMES = [
    ("Trần 提醒 👨‍👩‍👧", "Trần 提醒 👨‍👩‍👧"),
    (f"Ann{RLO}", "Ann"),
    (f"A{RLI}{RLE}nn", "Ann"),
    (f"{PDI}{PDF}Ann", "Ann"),
    (f"Ann{RLO * 200}", "Ann"),
    (f"{RLO}Ann\nLee{PDF}", "Ann\nLee"),
    (f"{RLO}Ann{PDF}", f"{FSI}{RLO}Ann{PDF}{PDI}"),
    (f"{LRI}A{RLO}nn{PDI}{PDF}", f"{FSI}{LRI}Ann{PDI}{PDI}"),
    (f"{LRE}A{RLI}nn{PDF}", "Ann"),
    (f"Ann{RLM}", f"{FSI}Ann{RLM}{PDI}"),
    ("محمد", f"{LRM}{FSI}محمد{PDI}"),
    (f"{RLE}שרה!", f"{LRM}{FSI}שרה!{PDI}"),
    ("שרה\nכהן", f"{LRM}{FSI}שרה{PDI}\n{FSI}כהן{PDI}"),
]


@pytest.mark.parametrize(("name", "expected"), NAMES, ids=lambda value: ascii(value)[:30])
def test_a_name_is_balanced_and_isolated_and_can_still_be_erased(name, expected):
    title, _ = BIDI_TYPE.render_text("en", {"a": "x"}, name, 1)
    assert title == f"{expected} 3 times"
    assert replace_actor_name(load_presets(), title, name).removeprefix(LRM) == "Someone 3 times"


@pytest.mark.parametrize(
    ("name", "expected"), [("שרה", "שרה"), ("Ann", f"{FSI}Ann{PDI}"), ("+84 90", f"{FSI}+84 90{PDI}")]
)
def test_a_right_to_left_template_isolates_other_directions(name, expected):
    mark = RLM if name == "Ann" else ""
    assert BIDI_TYPE.render_text("he", {"a": name}, name, 1) == (f"{mark}{expected} הגיב", f"על {expected}")


def test_chromium_renders_the_text_after_a_name_left_to_right(open_page):  # noqa: F811
    page = open_page()
    page.set_content('<p dir="auto" style="white-space: nowrap">')

    def is_suffix_in_order(text):
        return page.evaluate(
            """text => {
                document.querySelector("p").textContent = text;
                const range = new Range(), node = document.querySelector("p").firstChild;
                const getLeft = (start, end) => {
                    range.setStart(node, start);
                    range.setEnd(node, end);
                    return range.getBoundingClientRect().left;
                };
                const start = text.indexOf("3 times");
                const suffixLefts = [0, 2, 3, 4, 5, 6].map(i => getLeft(start + i, start + i + 1));
                const lefts = [getLeft(0, start - 1), ...suffixLefts];
                return lefts.every((left, index) => !index || left > lefts[index - 1]);
            }""",
            text,
        )

    assert not is_suffix_in_order(f"Ann{RLO} 3 times")
    assert not is_suffix_in_order("محمد 3 times")
    for name, _ in NAMES:
        assert is_suffix_in_order(BIDI_TYPE.render_text("en", {"a": "x"}, name, 1)[0]), ascii(name)


def test_isolation_does_not_affect_select():
    assert BIDI_TYPE.render_text("he", {"a": "post"})[1] == "פוסט"


def test_a_value_that_is_the_whole_text_is_not_isolated():
    assert BIDI_TYPE.render_text("en", {"a": f"שלום!{RLO}"})[1] == "שלום!"
