"""Every relative link and anchor in the Markdown files resolves."""

import re

import pytest

from tests.support.commands import ROOT

PAGES = sorted(
    path
    for pattern in ("*.md", "docs/**/*.md", "bench/*.md", "clients/*/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
)


def read_prose(path):
    return re.sub(r"^```.*?^```$", "", path.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings of `path`."""
    headings = re.findall(r"^#+ (.+)$", read_prose(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_links(page):
    """Return (path, anchor) for each relative link in `page`."""
    urls = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in urls]


def find_broken_links(page):
    return [
        (path.name, anchor)
        for path, anchor in list_links(page)
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    assert find_broken_links(page) == []


def test_missing_files_and_anchors_are_detected(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `title`\n```sh\n# comment\n```\n[a](#a-title) [b](#comment) [c](missing.md)\n")
    assert find_broken_links(page) == [("page.md", "comment"), ("missing.md", "")]


def test_readme_links_to_every_page():
    linked = {path for path, _ in list_links(ROOT / "README.md")}
    assert set(ROOT.resolve().glob("docs/**/*.md")) - linked == set()
