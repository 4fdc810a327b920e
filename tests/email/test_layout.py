from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.email.conftest import CHANNEL
from tests.support.browser import find_axe_violations
from tests.support.messages import build_note, build_review
from tidings.catalog.loader import CatalogError, build_catalog, read_sources
from tidings.catalog.repository import CatalogCache, install_catalog
from tidings.channels.email.composer import EmailComposer

LONG_WORD = "W" * 120


def write_catalog(directory, layout):
    (directory / "brand.html").write_text(layout)
    (path := directory / "catalog.toml").write_text(f'{CHANNEL}layout = "brand.html"')
    return ["marketplace", str(path)]


@pytest.mark.parametrize(("locale", "direction"), [("en", "ltr"), ("ar", "rtl")])
@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_the_default_layout_fits_a_phone_and_is_accessible(
    create_mailer, open_page, color_scheme, locale, direction
):
    mailer = create_mailer()
    page = open_page(viewport={"width": 320, "height": 640}, color_scheme=color_scheme)
    for items in ([build_review(LONG_WORD)], [build_review(), build_note(LONG_WORD, LONG_WORD)]):
        email = mailer.compose_email(*items, locale=locale, address=f"{LONG_WORD[:60]}@example.com")
        page.set_content(email.html)
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        expect(page.locator(".card")).to_have_css("direction", direction)
        background = "rgb(255, 255, 255)" if color_scheme == "light" else "rgb(26, 27, 33)"
        expect(page.locator(".card")).to_have_css("background-color", background)
        assert [violation for violation in find_axe_violations(page) if violation[0] != "region"] == []


def test_a_custom_layout_reaches_workers_through_the_database(create_mailer, db, tmp_path):
    layout = "<style>b { color: red }</style><table>{% for item in items %}<tr><td><b>{{ item.title }}</b>{% endfor %}"
    install_catalog(
        db, write_catalog(tmp_path, layout + '</table><a href="{{ unsubscribe_url }}">é\\😀\x7f</a>')
    )
    (tmp_path / "brand.html").unlink()
    install_catalog(db, [])
    mailer = create_mailer()
    composer = EmailComposer(
        replace(mailer.context, channel=CatalogCache(db).get_catalog().channels["email"])
    )
    email = composer.compose_email(mailer.build_message(build_note("<i>"), build_note("Two")))
    for expected in (
        '<b style="color:red">&lt;i&gt;</b>',
        ">Two</b>",
        f'href="{email.unsubscribe_url}">é\\😀',
    ):
        assert expected in email.html


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("\n{% for item in items %}", "is not a valid Jinja template: .* \\(line 2\\)"),
        ("{{ subject | shout }}", "No filter named 'shout'"),
        ("{{ subjet }}", "unknown variable subjet.*subject"),
        ("{% include 'footer.html' %}", "must be one file"),
    ],
)
def test_an_invalid_layout_is_a_catalog_error(tmp_path, layout, expected):
    with pytest.raises(CatalogError, match=f"brand.html: .*{expected}"):
        build_catalog(read_sources(write_catalog(tmp_path, layout)))


def test_a_missing_layout_is_a_catalog_error(tmp_path):
    names = write_catalog(tmp_path, "")
    (tmp_path / "brand.html").unlink()
    with pytest.raises(CatalogError, match=r"channels\.email\.layout: .*brand\.html cannot be read"):
        read_sources(names)


@pytest.mark.parametrize("expression", ["items[0].titel", "labels.__class__.__mro__"])
def test_the_check_reports_a_layout_that_fails_to_render(create_mailer, smtp_server, expression):
    mailer = create_mailer(smtp_server.url, f'{CHANNEL}layout_text = "{{{{ {expression} }}}}"')
    [failure] = [check for check in mailer.transport.check_channel() if check.remediation]
    assert failure.message.startswith("the layout does not render")
