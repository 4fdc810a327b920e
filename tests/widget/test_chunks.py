"""What loads on demand: the panel, the preferences and the labels."""

import gzip
import json
import re

from playwright.sync_api import expect

from tests.support.browser import find_axe_violations
from tests.support.commands import ROOT
from tests.support.installing import run_program
from tests.widget.events import send_messages
from tidings.web.widget import PACKAGE_DIRECTORY

READ_LABELS = """
    import { LABEL_CHUNKS } from "./chunks.js";
    import { CHUNK_LABELS, FIRST_LOAD_LABELS } from "./labels/en.js";
    const labels = { en: { ...FIRST_LOAD_LABELS, ...CHUNK_LABELS } };
    for (const name in LABEL_CHUNKS) labels[name] = (await LABEL_CHUNKS[name]()).default;
    console.log(JSON.stringify(labels));
"""


def test_the_first_load_is_at_most_15_kb_gzipped_in_every_language(show_widget, inbox):
    responses = []
    widget = show_widget(
        inbox,
        "toasts",
        html_attributes='lang="de"',
        prepare_page=lambda page: page.on("response", lambda response: responses.append(response)),
    )

    def list_scripts():
        scripts = [response for response in responses if "/widget/" in response.url]
        assert {response.headers["content-encoding"] for response in scripts} == {"gzip"}
        return [response.url.partition("/widget/")[2] for response in scripts]

    def get_size(path):
        return len(gzip.compress(path.read_bytes()))

    expect(widget.button).to_have_accessible_name("Benachrichtigungen")
    assert list_scripts() == ["tidings.js", "labels/de.js"]
    max_label_size = max(map(get_size, (PACKAGE_DIRECTORY / "labels").iterdir()))
    assert get_size(PACKAGE_DIRECTORY / "tidings.js") + max_label_size <= 15_000
    widget.open_panel().click_button("Einstellungen")
    expect(widget.get_part("category").first).to_be_visible()
    assert list_scripts()[2:] == ["panel.js", "preferences.js"]


def test_a_failed_chunk_is_reported_and_can_be_retried(show_widget, inbox):
    def retry_chunk(pattern):
        expect(widget.get_part("error")).to_contain_text("Couldn’t load notifications")
        assert find_axe_violations(widget.page) == []
        widget.page.unroute(pattern)
        widget.click_button("Try again")

    def block_chunks(page):
        for pattern in ("**/panel.js", "**/preferences.js", "**/labels/*"):
            page.route(pattern, lambda route: route.abort())

    send_messages(inbox, "Hello")
    widget = show_widget(inbox, html_attributes='lang="de"', prepare_page=block_chunks)
    expect(widget.badge).to_have_text("1")
    widget.button.click()
    retry_chunk("**/panel.js")
    expect(widget.rows).to_have_count(1)
    widget.click_button("Preferences")
    widget.page.unroute("**/labels/*")
    retry_chunk("**/preferences.js")
    expect(widget.get_part("category").first).to_be_visible()
    expect(widget.get_part("heading")).to_have_text("Einstellungen")


def test_a_locale_selects_labels_by_language_and_likely_script(show_widget, inbox):
    widget = show_widget(inbox).open_panel()
    labels = {
        "zh-TW": "未讀",
        "zh": "未读",
        "zh-HK": "未讀",
        "pt-BR": "Não lidas",
        "sw": "Unread",
        "ja": "未読",
    }
    for locale, label in labels.items():
        widget.element.evaluate("(e, locale) => e.lang = locale", locale)
        expect(widget.get_part("tab").nth(1)).to_have_text(label)


def test_every_language_has_every_label_with_its_placeholder():
    source_url = (ROOT / "clients/js/src").as_uri()
    script = READ_LABELS.replace('"./', f'"{source_url}/')
    languages = json.loads(run_program("node", "--no-warnings", "--input-type=module", "-e", script))

    def get_placeholders(labels):
        return {name: re.findall(r"{\w+}", text) for name, text in labels.items() if text}

    assert set(languages) == {"en", *(path.stem for path in (PACKAGE_DIRECTORY / "labels").iterdir())}
    for language, labels in languages.items():
        assert get_placeholders(labels) == get_placeholders(languages["en"]), language
    types = (PACKAGE_DIRECTORY / "tidings.d.ts").read_text()
    assert [name for name in languages["en"] if f'"{name}"' not in types] == []
