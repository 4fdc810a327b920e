import re
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.catalogs import ONE_TYPE, list_problems
from tests.support.mail_servers import get_part, parse_email
from tests.support.messages import build_note, build_review
from tidings.addresses import Mailbox
from tidings.channels.email.mime import build_mime_message, format_mailbox, format_subject
from tidings.channels.labels import _localize_labels

HOSTILE_TEXT = 'Hi\r\nBcc: eve@example.com\r\n\r\n.\r\n<a href="//evil.example">{{ 7 * 7 }}</a> =?utf-8?q?x?='


def test_a_message_in_the_recipients_locale_and_time_zone(create_mailer, mailpit):
    catalog = (
        '[channels.email]\nfrom = \'"Müller, Söhne" <info@shop.example>\'\nreply_to = "help@shop.example"'
    )
    mailer = create_mailer(mailpit.smtp_url, catalog)
    mailer.send(
        build_review("Jürgen"), address="de@example.com", locale="de-AT", timezone=ZoneInfo("Europe/Vienna")
    )
    received = mailpit.wait_for_message("de@example.com")
    assert received["From"] == {"Name": "Müller, Söhne", "Address": "info@shop.example"}
    assert received["ReplyTo"][0]["Address"] == "help@shop.example"
    assert received["Subject"] == "Jürgen bittet um eine Prüfung"
    [unsubscribe_url] = received["ListUnsubscribe"]["Links"]
    assert unsubscribe_url.startswith("https://notifications.shop.example/unsubscribe/")
    assert received["ListUnsubscribe"]["HeaderPost"] == "List-Unsubscribe=One-Click"
    assert received["email"]["Auto-Submitted"] == "auto-generated"
    for part in (received["Text"], received["HTML"]):
        for expected in (
            "Fällig am 16.01.2030, 00:30",
            "10.01.2030, 10:05",
            "Prüfung starten",
            "Abbestellen",
        ):
            assert expected in part
        assert "Decline" not in part  # it has no link
        assert set(re.findall(r'https://[^\s"]+', part)) == {
            "https://shop.example/reviews/1",
            "https://shop.example/reviews/1/start",
            unsubscribe_url,
        }


def test_a_digest_lists_its_items_and_counts_the_rest(create_mailer):
    email = create_mailer().compose_email(
        *(build_note(f"Note {number}") for number in range(20)), remaining_count=1200
    )
    assert email.subject == "1,220 new notifications"
    for part in (email.text, email.html.partition("<h1")[2]):
        assert re.findall(r"Note (\d+)", part) == [str(number) for number in range(20)]
        assert "and 1,200 more" in part
    assert len(email.html) < 100_000  # Gmail clips a larger message


def test_arguments_and_names_stay_text(create_mailer, smtp_server):
    mailer = create_mailer(smtp_server.url)
    mailer.send(build_note(HOSTILE_TEXT, HOSTILE_TEXT))
    mailer.send(build_review(HOSTILE_TEXT), build_note(HOSTILE_TEXT, HOSTILE_TEXT))
    assert [envelope.rcpt_tos for envelope in smtp_server.accepted] == [["ann@example.com"]] * 2
    single, digest = (parse_email(envelope.content) for envelope in smtp_server.accepted)
    assert single["Subject"].split() == HOSTILE_TEXT.split()
    for email in (single, digest):
        assert "Bcc" not in email
        assert '<a href="//evil.example">{{ 7 * 7 }}</a>' in get_part(email, "plain")
        assert "&lt;a href=&#34;//evil.example&#34;&gt;{{ 7 * 7 }}" in get_part(email, "html")
        assert '"//evil' not in get_part(email, "html")


_FRAGMENTS = [
    "\r",
    "\n",
    "\r\n",
    ".",
    " ",
    "\t",
    "=?",
    "?=",
    "--=_alternative",
    "x" * 75,
    "é",
    "\u2028",
    "\x85",
]
_TEXT = st.lists(st.sampled_from(_FRAGMENTS) | st.text(st.characters(codec="utf-8"), max_size=5)).map("".join)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(_TEXT)
def test_the_standard_parser_reads_back_any_text(text):
    data = build_mime_message({"Subject": format_subject(f"A{text}"[:199] + "Z")}, text, text)
    lines = data.split(b"\r\n")
    assert all(len(line) <= 998 and line.isascii() and not re.search(b"[\r\n\0]", line) for line in lines)
    email = parse_email(data)
    assert list(email) == ["Subject", "MIME-Version", "Content-Type"]
    assert not [defect for part in email.walk() for defect in part.defects]
    assert email["Subject"] == re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", f"A{text}"[:199] + "Z")
    assert get_part(email, "plain") == get_part(email, "html") == re.sub("\r\n?", "\n", text)


@pytest.mark.parametrize("name", ["", "Shop", 'A "B", C', "Cửa hàng <x>"])
def test_the_standard_parser_reads_back_a_sender(name):
    header = format_mailbox(Mailbox(name, "a@shop.example"))
    [mailbox] = parse_email(build_mime_message({"From": header}, "", ""))["From"].addresses
    assert (mailbox.display_name, mailbox.addr_spec) == (name, "a@shop.example")


@pytest.mark.parametrize(
    "sender",
    ["Shop", "Shop, Inc <a@x.example>", "a@x.example, b@x.example", r"a@x.example\nBcc: b@x.example", "a@"],
)
def test_an_invalid_sender_is_a_catalog_error(sender):
    [problem] = list_problems(f'{ONE_TYPE}title.en = "T"\n[channels.email]\nfrom = "{sender}"')
    assert "channels.email.from: must be one address" in problem


def test_a_message_that_unsubscribing_would_not_stop_does_not_offer_it(create_mailer, smtp_server):
    create_mailer(smtp_server.url).send({"type": "alert"})
    assert b"nsubscribe" not in smtp_server.accepted[0].content


def test_without_an_app_url_a_path_is_not_linked(create_mailer):
    email = create_mailer(app_url="").compose_email(build_review())
    assert "/reviews/" not in email.text + email.html


@pytest.mark.parametrize(
    ("locale", "expected"), [("zh-HK", "2 則新通知"), ("ru", "2 новых "), ("sw", "2 new")]
)
def test_the_layout_uses_the_nearest_language(create_mailer, locale, expected):
    assert (
        create_mailer().compose_email(build_note(), build_note(), locale=locale).subject.startswith(expected)
    )


def test_every_language_formats_its_counts():
    all_labels = _localize_labels("en")
    for labels in (all_labels[locale] for locale in all_labels.locales):
        for text in (labels.format_digest_title(25), labels.format_more(25)):
            assert re.search("25|٢٥", text), labels.locale
