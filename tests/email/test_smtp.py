import threading

import pytest

from tests.support.certificates import create_certificate
from tests.support.mail_servers import (
    DISCONNECT,
    HANG,
    TRICKLE,
    Mailpit,
    ScriptedSmtpServer,
    get_part,
    parse_email,
)
from tests.support.messages import build_note
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until
from tidings.channels.email.smtp_url import parse_smtp_url
from tidings.channels.interface import SendStatus
from tidings.errors import SettingsError

SENT, RETRY, FAILED, SUPPRESS = (SendStatus[name] for name in ("SENT", "RETRY", "FAILED", "SUPPRESS"))


@pytest.mark.parametrize(
    ("url", "port", "tls_mode"),
    [
        ("smtp://mail.example", 587, "verified"),
        ("smtp://localhost.mail.example:25", 25, "verified"),
        ("smtp://10.0.0.5:25", 25, "verified"),
        ("smtps://mail.example", 465, "verified"),
        ("smtps://127.0.0.1", 465, "verified"),
        ("smtp://localhost:1025", 1025, "optional"),
        ("smtp://[::1]:25/", 25, "optional"),
        ("smtp://mail.example:25?tls=off", 25, "off"),
    ],
)
def test_verified_tls_is_the_default_except_on_loopback(url, port, tls_mode):
    server = parse_smtp_url(url)
    assert (server.port, server.tls_mode) == (port, tls_mode)


@pytest.mark.parametrize(
    "url",
    [
        "http://ann:hunter2@mail.example",
        "smtp://ann:hunter2/x@mail.example",
        "smtp://hunter2:25#x@mail.example",
        "smtp://hunter2:25?x@mail.example",
        "smtp://ann:hunter2@mail.example?tls=no",
        "smtps://ann:hunter2@mail.example?tls=off",
        "smtp://mail.example?password=hunter2",
        "smtp://ann:hunter2é@mail.example",
        "smtp://ann:hunter2@mail.example?timeout=0",
    ],
)
def test_invalid_url_is_reported_without_its_password(url):
    with pytest.raises(SettingsError, match=r"^TIDINGS_SMTP_URL") as caught:
        parse_smtp_url(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "name"), [({"smtp_url": ""}, "TIDINGS_SMTP_URL"), ({"url": ""}, "TIDINGS_URL")]
)
def test_required_settings(create_mailer, settings, name):
    with pytest.raises(SettingsError, match=name):
        create_mailer(**settings)


def test_starttls_and_authentication(create_mailer, tmp_path, monkeypatch):
    certificate, key = create_certificate(tmp_path)
    (passwords := tmp_path / "passwords").write_text("shop:p@ss/word\n")
    options = ["--smtp-tls-cert", certificate, "--smtp-tls-key", key, "--smtp-require-starttls"]
    with Mailpit(tmp_path, *options, "--smtp-auth-file", passwords) as mailpit:
        url = f"smtp://shop:p%40ss%2Fword@127.0.0.1:{mailpit.smtp_port}"
        assert "certificate verification failed" in create_mailer(f"{url}?tls=verified").send().reason
        assert create_mailer(url).send(address="loopback@example.com").status == SENT
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        other_name = create_mailer(f"{url}?tls=verified".replace("127.0.0.1", "localhost"))
        assert "certificate verification failed" in other_name.send().reason
        for rejected_url in (url.replace("word", "wrong"), mailpit.smtp_url, f"{mailpit.smtp_url}?tls=off"):
            result = create_mailer(rejected_url).send()
            assert (result.status, result.pause_seconds) == (RETRY, 60), result
        assert not mailpit.list_messages("ann@example.com")
        assert create_mailer(f"{url}?tls=verified").send().status == SENT
        assert mailpit.wait_for_message("ann@example.com")["Username"] == "shop"


def test_implicit_tls(create_mailer, tmp_path, monkeypatch):
    certificate, key = create_certificate(tmp_path)
    options = ["--smtp-tls-cert", certificate, "--smtp-tls-key", key, "--smtp-require-tls"]
    with Mailpit(tmp_path, *options) as mailpit:
        url = mailpit.smtp_url.replace("smtp:", "smtps:")
        assert "certificate verification failed" in create_mailer(url).send().reason
        assert create_mailer(f"{url}?tls=unverified").send().status == SENT
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert create_mailer(url).send().status == SENT
        assert len(mailpit.list_messages("ann@example.com")) == 2


@pytest.mark.parametrize("mode", ["verified", "unverified"])
def test_nothing_is_sent_if_the_server_does_not_offer_required_tls(create_mailer, smtp_server, mode):
    mailer = create_mailer(f"{smtp_server.url}?tls={mode}")
    for result in (mailer.send(), mailer.send()):
        assert (result.status, result.reason) == (RETRY, "the server does not offer TLS at STARTTLS")
    assert not smtp_server.peers


def test_one_connection_carries_all_messages_including_rejected_ones(create_mailer, smtp_server):
    mailer = create_mailer(smtp_server.url)
    smtp_server.replies = {"RCPT": ["550 5.1.1 Unknown user"], "DATA": ["451 Try later"]}
    statuses = [mailer.send(address="änn@example.com").status for _ in range(4)]
    assert statuses == [SUPPRESS, RETRY, SENT, SENT]
    assert len(smtp_server.peers) == 1


def test_an_idle_connection_is_not_reused(create_mailer, smtp_server, monkeypatch):
    monkeypatch.setattr("tidings.channels.email.smtp.MAX_IDLE_SECONDS", 0)
    mailer = create_mailer(smtp_server.url)
    assert [mailer.send().status, mailer.send().status, len(smtp_server.peers)] == [SENT, SENT, 2]


@pytest.mark.parametrize("reply", [DISCONNECT, "421 4.4.2 Too many messages"])
def test_a_stale_connection_is_replaced_without_a_failure(create_mailer, smtp_server, reply):
    mailer = create_mailer(smtp_server.url)
    smtp_server.replies["MAIL"] = ["250 OK", reply]
    assert [mailer.send().status, mailer.send().status] == [SENT, SENT]
    assert (len(smtp_server.accepted), len(smtp_server.peers)) == (2, 2)


@pytest.mark.parametrize(
    ("command", "reply", "status", "pause_seconds"),
    [
        ("RCPT", "550 5.1.1 <spam@example.com>: Recipient address rejected: User unknown", SUPPRESS, None),
        ("RCPT", "550 No such user spam@example.com", SUPPRESS, None),
        ("RCPT", "550 5.4.1 Recipient address rejected: Access denied", SUPPRESS, None),
        ("RCPT", "553 5.1.3 Bad address syntax", SUPPRESS, None),
        ("RCPT", "450 4.2.0 Greylisted", RETRY, None),
        ("RCPT", "552 5.2.2 Mailbox full", RETRY, None),
        ("RCPT", "554 5.7.1 Relay access denied", RETRY, None),
        ("RCPT", "550 relay not permitted", RETRY, None),
        ("RCPT", "550 Sender verify failed", RETRY, None),
        ("RCPT", "550 5.1.0 Sender address rejected: User unknown", RETRY, None),
        ("RCPT", "553 5.1.8 Domain not found", RETRY, None),
        ("RCPT", "530 Authentication required", RETRY, None),
        ("RCPT", "421 Shutting down", RETRY, 5),
        ("MAIL", "550 5.1.1 Unknown user", RETRY, 60),
        ("MAIL", "451 Try later", RETRY, None),
        ("DATA", "452 Insufficient storage", RETRY, None),
        ("DATA", "554 5.7.1 Rejected as spam", FAILED, None),
        ("DATA", "550 5.1.1 Unknown user", SUPPRESS, None),
        ("DATA", DISCONNECT, RETRY, None),
    ],
)
def test_only_a_rejected_address_is_suppressed(
    create_mailer, smtp_server, command, reply, status, pause_seconds
):
    mailer = create_mailer(smtp_server.url)
    smtp_server.replies[command] = [reply]
    result = mailer.send(address="spam@example.com")
    assert (result.status, result.pause_seconds) == (status, pause_seconds)
    assert command in result.reason
    assert "example.com" not in result.reason
    assert mailer.send().status == SENT
    assert [envelope.rcpt_tos for envelope in smtp_server.accepted] == [["ann@example.com"]]


def test_a_line_with_only_a_period_does_not_end_the_message(create_mailer, smtp_server):
    create_mailer(smtp_server.url).send(build_note("Note", "a\n.\n..b"))
    assert "\na\n.\n..b\n" in get_part(parse_email(smtp_server.accepted[0].content), "plain")


def test_a_retry_has_the_same_message_id(create_mailer, smtp_server):
    smtp_server.replies["DATA"] = ["451 Try later"]
    mailer, other_worker = create_mailer(smtp_server.url), create_mailer(smtp_server.url)
    message = mailer.build_message()
    assert [each.sender.send_message(message).status for each in (mailer, other_worker)] == [RETRY, SENT]
    ids = [parse_email(envelope.content)["Message-ID"] for envelope in smtp_server.attempts]
    assert ids == [f"<{message.id}@shop.example>"] * 2


@pytest.mark.parametrize("smtp_server", ["pipelined"], indirect=True)
@pytest.mark.parametrize("reply", [HANG, TRICKLE])
def test_the_timeout_is_total(create_mailer, smtp_server, reply):
    smtp_server.replies["DATA"] = [reply]
    result = create_mailer(f"{smtp_server.url}?timeout=1").send()
    assert (result.status, result.reason) == (RETRY, "TimeoutError at DATA")


def test_abort_ends_a_hanging_send(create_mailer, smtp_server):
    smtp_server.replies["DATA"] = [HANG]
    mailer, results = create_mailer(f"{smtp_server.url}?timeout=600"), []
    threading.Thread(target=lambda: results.append(mailer.send())).start()
    wait_until(lambda: smtp_server.attempts)
    mailer.sender.abort_message()
    assert wait_until(lambda: results)[0].status == RETRY


def test_an_unreachable_server_pauses_the_channel(create_mailer):
    result = create_mailer(f"smtp://127.0.0.1:{allocate_port()}").send()
    assert (result.status, result.reason, result.pause_seconds) == (
        RETRY,
        "ConnectionRefusedError at connect",
        5,
    )


@pytest.mark.parametrize(
    ("address", "expected", "uses_utf8"),
    [
        ("ann@straße.example", "ann@xn--strae-oqa.example", False),
        ("用户@例子.example", "用户@xn--fsqu00a.example", True),
        ("Ann.O'Neil+tag@Example.com", "Ann.O'Neil+tag@Example.com", False),
    ],
)
def test_international_addresses(create_mailer, smtp_server, address, expected, uses_utf8):
    assert create_mailer(smtp_server.url).send(address=address).status == SENT
    [envelope] = smtp_server.accepted
    assert (envelope.rcpt_tos, "SMTPUTF8" in envelope.mail_options) == ([expected], uses_utf8)
    assert f"\r\nTo: {expected}\r\n".encode() in envelope.content
    assert envelope.content.isascii() != uses_utf8


def test_without_smtputf8_only_an_international_local_part_fails(create_mailer):
    with ScriptedSmtpServer(enable_SMTPUTF8=False) as server:
        mailer = create_mailer(server.url)
        result = mailer.send(address="änn@example.com")
        assert (result.status, "SMTPUTF8" in result.reason) == (FAILED, True)
        assert mailer.send(address="ann@exämple.com").status == SENT


@pytest.mark.parametrize(
    "address",
    [
        "ann",
        "ann@",
        "a@x.example,b@x.example",
        "a@x.example>\r\nRCPT TO:<b@x.example",
        "=?utf-8?q?b?=@x.example",
    ],
)
def test_an_invalid_address_is_not_sent_to(create_mailer, smtp_server, address):
    result = create_mailer(smtp_server.url).send(address=address)
    assert (result.status, smtp_server.peers) == (SendStatus.NO_ADDRESS, set())
