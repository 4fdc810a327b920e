import json
import logging
import re
import ssl
import sys
import threading
from zoneinfo import ZoneInfo

import pytest
import requests
from apprise.plugins import N_MGR
from apprise.utils.parse import parse_list

from tests.channels.receiver import Receiver, build_responder, wait_without_response
from tests.chat.conftest import ChatClient
from tests.support.certificates import create_certificate
from tests.support.messages import build_note, build_review
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until
from tidings.addresses import LOCAL_CHAT_SCHEMES, NON_HTTP_CHAT_SCHEMES
from tidings.channels.chat.text import escape_mentions_and_links
from tidings.channels.interface import SendStatus

SECRET = "s3cretT0ken"
SLACK_URL = f"slack://T123/B456/{SECRET}"
DISCORD_URL = f"discord://{'1' * 18}/{SECRET}{'a' * 53}"
TELEGRAM_URL = f"tgram://123456789:{SECRET}_abcdefgh/100"
HOSTILE_TEXT = (
    "@channel @everyone <!here> <@U1> <at>Bob</at> [x](//evil.example) <https://evil.example|x> "
    '<a href="http://10.0.0.1">x</a> www.evil.example mailto:eve@evil.example *bold* &lt;'
)
MENTION_OR_LINK = re.compile(
    r"@\w|<[!@a]|\]\\?\((?!https://shop)|://(?!shop\.example)|evil\\?\.example|10\\?\.0|mailto:\w"
)


def remove_token_breaks(text):
    return text.replace("\u200b", "")


def test_ntfy_receives_the_recipients_locale_and_absolute_links(chat, ntfy):
    result = chat.send(
        f"ntfy://{ntfy.address}/one", build_review(), locale="de", timezone=ZoneInfo("Europe/Vienna")
    )
    assert result.status == SendStatus.SENT
    [received] = ntfy.list_messages("one")
    assert received["title"] == "Bao bittet um eine Prüfung"
    assert received["message"].splitlines() == [
        "Fällig am 16.01.2030, 00:30.",
        "https://shop.example/reviews/1",
        "Prüfung starten: https://shop.example/reviews/1/start",
    ]
    assert "icon" not in received


def test_a_long_digest_drops_whole_items_and_counts_them(chat, ntfy):
    chat.send(f"ntfy://{ntfy.address}/digest", *[build_note("Note", "é" * 400)] * 20, remaining_count=5)
    [received] = ntfy.list_messages("digest")
    assert received["title"] == "25 new notifications"
    assert received["message"].count("Note\n") == 4
    assert received["message"].endswith("https://shop.example/notes/4\n\nand 21 more")


def test_a_long_body_is_shortened_before_its_link(chat, provider):
    chat.send(DISCORD_URL, build_note("Note", "*" * 5000))
    [payload] = provider.list_payloads()
    assert len(payload["content"]) <= 2000
    assert payload["content"].endswith("…  \n[View](https://shop.example/notes/1)")


@pytest.mark.parametrize("query", ["", "?format=markdown"])
def test_slack_receives_escaped_plain_text(chat, provider, query):
    assert chat.send(SLACK_URL + query, build_note("<!channel> & co", "*a* <b>")).status == SendStatus.SENT
    [payload] = provider.list_payloads()
    [attachment] = payload["attachments"]
    assert (provider.calls[0].path, payload["mrkdwn"]) == (f"/services/T123/B456/{SECRET}", False)
    assert remove_token_breaks(attachment["title"]) == "&lt;!channel&gt; &amp; co"
    assert remove_token_breaks(attachment["text"]) == "*a* &lt;b&gt;\nhttps://shop.example/notes/1"


@pytest.mark.parametrize(
    "url",
    [
        SLACK_URL,
        f"{SLACK_URL}?blocks=yes",
        DISCORD_URL,
        TELEGRAM_URL,
        "mmost://{}/token",
        "rocket://a/b@{}",
        "json://{}",
    ],
)
def test_text_cannot_mention_or_link(chat, provider, url):
    url = url.format(provider.address)
    assert chat.send(url, build_note(HOSTILE_TEXT[:50], HOSTILE_TEXT)).status == SendStatus.SENT
    assert chat.send(url, build_review(HOSTILE_TEXT), build_note()).status == SendStatus.SENT
    for payload in provider.list_payloads():
        text = json.dumps(payload, ensure_ascii=False).replace("\\\\", "\\")
        assert "@channel" in remove_token_breaks(text).replace("\\", "")
        assert "https://shop.example/" in text
        assert MENTION_OR_LINK.findall(text) == []


def test_teams_receives_no_mention_entity(chat, tmp_path, monkeypatch):
    certificate, key = create_certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Receiver(tls) as receiver:
        url = f"workflows://127.0.0.1:{receiver.server_port}/flow/{SECRET}"
        assert chat.send(url).reason == "SSLError"
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        chat.send(url, build_note(HOSTILE_TEXT, "<at>Bob</at>"))
    card = json.loads(receiver.calls[0].body)["attachments"][0]["content"]
    [block] = card["body"]
    assert "entities" not in card["msteams"]
    assert MENTION_OR_LINK.findall(block["text"]) == []
    assert block["text"].endswith("[View](https://shop.example/notes/1)")


def test_ordinary_text_is_unchanged():
    text = "Paid $1,200.50 at 09:30 on 16.01.2030. Order #7: done (1 < 2)."
    assert escape_mentions_and_links(text) == text


@pytest.mark.parametrize(
    ("code", "status"),
    [(500, "RETRY"), (408, "RETRY"), (403, "FAILED"), (404, "FAILED"), (307, "FAILED")],
)
def test_failures_are_classified_and_no_redirect_is_followed(chat, provider, code, status):
    provider.responder = build_responder(code, Location=f"{provider.url}/other")
    result = chat.send(f"{SLACK_URL}?redirect=yes&retry=3&optional=yes")
    assert (result.status, result.reason, len(provider.calls)) == (SendStatus[status], f"HTTP {code}", 1)


@pytest.mark.parametrize("url", [SLACK_URL, DISCORD_URL])
def test_429_delays_only_that_url(chat, provider, url):
    provider.responder = build_responder(429, Retry_After=600)
    for result in (chat.send(url), chat.send(url)):
        assert (result.status, result.pause_seconds) == (SendStatus.THROTTLED, None)
        assert 500 < result.retry_after <= 600
    assert len(provider.calls) == 1
    provider.responder = provider.accept_request
    assert chat.send(f"{SLACK_URL}2").status == SendStatus.SENT


def send_endless_header(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
    while not handler.server.stop_requested.wait(0.05):
        handler.wfile.write(b"x")


@pytest.mark.parametrize("responder", [wait_without_response, send_endless_header])
def test_the_timeout_is_total(provider, responder):
    provider.responder = responder
    result = ChatClient(webhook_timeout=1).send(f"json://{provider.address}?rto=600")
    assert (result.status, result.reason) == (SendStatus.RETRY, "TimeoutError")


def test_abort_ends_a_hanging_send_and_other_requests_are_unaffected(provider):
    provider.responder, results = wait_without_response, []
    chat = ChatClient(webhook_timeout=600)
    threading.Thread(target=lambda: results.append(chat.send(SLACK_URL))).start()
    wait_until(lambda: provider.calls)
    provider.responder = build_responder(429)
    assert requests.post(provider.url, "x", timeout=30).status_code == 429
    chat.sender.abort_message()
    assert wait_until(lambda: results)[0].status == SendStatus.RETRY


def test_the_url_reaches_no_log_or_result(chat, provider, caplog, capsys):
    caplog.set_level(1)
    caplog.set_level(logging.DEBUG, "apprise")
    urls = [SLACK_URL, f"ntfy://{provider.address}/{SECRET}", f"ntfy://127.0.0.1:{allocate_port()}/{SECRET}"]
    results = [chat.send(url) for url in (*urls, f"slack://{SECRET}", f"{SECRET}://x")]
    provider.responder = build_responder(500)
    results += map(chat.send, urls)
    assert [result.status for result in results] == [
        "sent",
        "sent",
        "retry",
        "failed",
        "failed",
        *["retry"] * 3,
    ]
    assert SECRET not in f"{results} {caplog.text} {capsys.readouterr()}"


@pytest.mark.parametrize(
    "url",
    [
        "syslog://",
        "DBus://x",
        "mailto://ann@127.0.0.1",
        f"{SLACK_URL}?template={{}}",
        f"{SLACK_URL}?footer=no&%54emplate={{}}",
        f"{SLACK_URL}?footer=no;template+={{}}",
        f"https://hooks.slack.com/services/T123/B456/{SECRET}?template={{}}",
        f"{SLACK_URL} syslog://",
    ],
)
def test_a_url_that_uses_the_local_machine_is_refused(chat, provider, tmp_path, url):
    (template := tmp_path / "template.json").write_text('{"blocks": [{"type": "divider"}]}')
    result = chat.send(url.format(template))
    assert (result.status, result.reason[:13], provider.calls) == (SendStatus.FAILED, "chat_url must", [])


def test_every_allowed_scheme_sends_with_requests_and_opens_no_process():
    """Fails when a new release of Apprise adds a plugin that must be reviewed."""
    refused_schemes = LOCAL_CHAT_SCHEMES | NON_HTTP_CHAT_SCHEMES
    for plugin in N_MGR.plugins():
        if not set(parse_list(plugin.protocol, plugin.secure_protocol)) <= refused_schemes:
            names = {name for base in plugin.__mro__[:2] for name in vars(sys.modules[base.__module__])}
            assert "requests" in names, plugin
            assert not names & {"subprocess", "socket", "ctypes", "smtplib"}, plugin
