"""E-mail and chat through a running service: the queue, unsubscribing, `channels test` and `doctor`."""

import string

import pytest
import requests
from playwright.sync_api import expect

from tests.channels.receiver import SECRET, Receiver
from tests.email.conftest import CHANNEL
from tests.support.browser import find_axe_violations
from tests.support.commands import invoke_tidings
from tests.support.factories import build_message
from tests.support.messages import APP_URL
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until
from tidings.devstack.application import choose_public_url


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def service(start_module_service, mailpit, receiver):
    catalog = f'{CHANNEL}on = "delivered"\n[channels.chat]\n'
    catalog += receiver.build_catalog("audit", 'types = ["CREDIT_LOW"]')
    env = {"TIDINGS_SMTP_URL": mailpit.smtp_url, "TIDINGS_APP_URL": APP_URL, "HOOK_SECRET": SECRET}
    return start_module_service(["marketplace", "backoffice", catalog], env)


def create_recipient(service, kind="user", **fields):
    inbox = service.get_inbox(kind)
    inbox.email = f"{inbox.id}@example.com"
    update_contact(service, inbox, **{"email": inbox.email} | fields)
    return inbox


def update_contact(service, inbox, **fields):
    service.call_api("PUT", f"/api/v1/recipients/{inbox.kind}/{inbox.id}", json=fields).raise_for_status()


def send_notification(service, inbox, channel="email"):
    """Return the final state and reason of its delivery."""
    event_id = service.publish(build_message(inbox))
    query = """SELECT state, reason FROM tidings.channel_deliveries
               WHERE event_id = %s AND channel = %s AND state <> 'pending'"""
    return wait_until(lambda: service.execute_sql(query, [event_id, channel]))[0]


def get_unsubscribe_url(service, mailpit, inbox):
    assert send_notification(service, inbox) == ("sent", None)
    return mailpit.wait_for_message(inbox.email)["ListUnsubscribe"]["Links"][0]


def read_channel_preferences(service, inbox):
    query = "SELECT channel_preferences FROM tidings.inboxes WHERE recipient_id = %s"
    return service.execute_sql(query, [inbox.id])[0][0]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("user", {"data": {"List-Unsubscribe": "One-Click"}}),
        ("account", {"files": {"List-Unsubscribe": (None, "One-Click")}}),
        ("personal_customer", {}),
    ],
)
def test_one_click_stops_email_and_nothing_else(service, mailpit, ntfy, kind, body):
    inbox = create_recipient(service, kind, chat_url=f"ntfy://{ntfy.address}/to-{kind}")
    url = get_unsubscribe_url(service, mailpit, inbox)
    for _ in range(2):
        assert requests.post(url, allow_redirects=False, timeout=30, **body).status_code == 200
    assert read_channel_preferences(service, inbox) == {"email": {"frequency": "off"}}
    assert send_notification(service, inbox, "chat") == ("sent", None)
    pending = "SELECT FROM tidings.channel_deliveries WHERE state = 'pending'"
    wait_until(lambda: not service.execute_sql(pending))
    assert (len(mailpit.list_messages(inbox.email)), len(ntfy.list_messages(f"to-{kind}"))) == (1, 2)
    assert url.rpartition("/")[2] not in service.read_logs()
    assert ntfy.address not in service.read_logs()


def test_the_link_asks_for_confirmation_in_the_recipients_language(service, mailpit, open_page):
    inbox = create_recipient(service, locale="de")
    url = get_unsubscribe_url(service, mailpit, inbox)
    assert requests.head(url, timeout=30).ok
    page = open_page(url)
    expect(page.get_by_role("heading")).to_have_text("Keine Benachrichtigungen mehr per E-Mail erhalten?")
    assert find_axe_violations(page) == []
    assert read_channel_preferences(service, inbox) is None
    page.get_by_role("button", name="Abbestellen").click()
    expect(page.get_by_role("heading")).to_have_text("Die E-Mails sind abbestellt")
    assert read_channel_preferences(service, inbox) == {"email": {"frequency": "off"}}


def test_an_altered_token_changes_nothing_and_a_valid_one_opens_no_api(service, mailpit):
    inbox = create_recipient(service)
    token = get_unsubscribe_url(service, mailpit, inbox).rpartition("/")[2]
    altered = {token[:index] + "A" + token[index + 1 :] for index in range(0, len(token), 5)}
    altered |= {token[:-1] + character for character in string.ascii_letters[:20]}
    altered |= {
        token[:-1],
        token + "A",
        token + "=",
        f"{token}.",
        "é",
        "A",
        service.mint_token("user", inbox.id),
    }
    assert {
        service.send_request("POST", f"/unsubscribe/{each}").status_code for each in altered - {token}
    } == {404}
    assert read_channel_preferences(service, inbox) is None
    for path in ("/api/notifications", "/api/v1/events/1"):
        assert (
            service.send_request("GET", path, headers={"Authorization": f"Bearer {token}"}).status_code == 401
        )


def test_erasure_invalidates_the_links_of_earlier_messages_only(service, mailpit):
    inbox = create_recipient(service)
    url = get_unsubscribe_url(service, mailpit, inbox)
    service.call_api("POST", f"/api/v1/recipients/user/{inbox.id}/erase").raise_for_status()
    assert [requests.request(method, url, timeout=30).status_code for method in ("GET", "POST")] == [404, 404]
    assert read_channel_preferences(service, inbox) is None

    inbox.email = f"new-{inbox.email}"
    update_contact(service, inbox, email=inbox.email)
    assert requests.post(get_unsubscribe_url(service, mailpit, inbox), timeout=30).status_code == 200
    assert read_channel_preferences(service, inbox) == {"email": {"frequency": "off"}}


def test_a_rejected_address_is_suppressed_until_it_changes(service):
    inbox = create_recipient(service, email="ann@unknown.example")
    state, reason = send_notification(service, inbox)
    assert (state, reason[:8]) == ("failed", "SMTP 550")
    assert send_notification(service, inbox) == ("skipped", "suppressed")
    update_contact(service, inbox, email=inbox.email)
    assert send_notification(service, inbox) == ("sent", None)


def test_a_chat_url_for_the_local_machine_is_rejected_when_it_is_saved(service):
    response = service.call_api("PUT", "/api/v1/recipients/user/1", json={"chat_url": "syslog://hunter2"})
    assert response.status_code == 422
    assert ("chat_url" in response.text, "hunter2" in response.text) == (True, False)


def test_channels_test_sends_by_each_channel_and_webhook(service, mailpit, ntfy, receiver):
    inbox = create_recipient(service, chat_url=f"ntfy://{ntfy.address}/test")
    for name in ("email", "chat", "audit"):
        result = invoke_tidings("channels", "test", name, "--to", f"user:{inbox.id}", env=service.env)
        assert result.returncode == 0, result.stderr
    assert [message["Subject"] for message in mailpit.list_messages(inbox.email)] == ["Test message"]
    assert [message["title"] for message in ntfy.list_messages("test")] == ["Test message"]
    [call] = receiver.calls
    assert (call.verify_payload()["type"], call.data["recipient"]["id"]) == ("notification.test", inbox.id)


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        ("sms", {}, "does not declare sms; it declares: email, chat, webhook:audit"),
        ("chat", {}, "the recipient has no address"),
        ("email", {"TIDINGS_SMTP_URL": None}, "TIDINGS_SMTP_URL must be set"),
        ("email", {}, "email did not send the message: SMTP 550"),
    ],
)
def test_channels_test_reports_the_cause_of_a_failure(service, name, env, expected):
    inbox = create_recipient(service, email="ann@unknown.example")
    env = service.env | env | {"XDG_STATE_HOME": service.directory}  # so that `up` supplies no setting
    result = invoke_tidings("channels", "test", name, "--to", f"user:{inbox.id}", env=env)
    assert (result.returncode, expected in result.stderr) == (1, True), result.stderr


def test_doctor_checks_each_declared_channel(service):
    def list_results(**env):
        lines = invoke_tidings("doctor", env=service.env | env | {"XDG_STATE_HOME": service.directory}).stdout
        rows = [line.split(maxsplit=2) for line in lines.splitlines()]
        return [tuple(row) for row in rows if row[1] in ("email", "chat")]

    assert [row[:2] for row in list_results()] == [("ok", "email"), ("ok", "chat")]
    port = allocate_port()
    assert list_results(TIDINGS_SMTP_URL=f"smtp://ann:hunter2@127.0.0.1:{port}", TIDINGS_APP_URL=None)[
        :2
    ] == [
        ("FAIL", "email", f"127.0.0.1:{port}: ConnectionRefusedError at connect"),
        ("warn", "email", "a link that is a path cannot be made absolute"),
    ]
    assert list_results(TIDINGS_SMTP_URL=None)[0][0] == "FAIL"


@pytest.mark.parametrize(
    ("provided", "is_kept"),
    [
        ("https://bell.shop.example", True),
        ("http://127.0.0.1:1", False),
        ("http://10.0.0.5:1", False),
        ("", False),
    ],
)
def test_up_keeps_only_a_public_url(provided, is_kept):
    assert (choose_public_url(provided, "http://10.0.0.5:8000") == provided) == is_kept
