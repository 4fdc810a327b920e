from urllib.parse import unquote

import pytest

from tests.support.events import get_field_errors, send_events
from tests.support.factories import build_like, build_message


@pytest.mark.parametrize(
    ("header", "title"),
    [
        ("zh-CN,en;q=0.8", "支付成功"),
        ("fr, vi;q=0.5", "Thanh toán thành công"),
        (";;;q=x,", "Payment successful"),
        (None, "Payment successful"),
    ],
)
def test_text_follows_accept_language_and_is_stored_in_default_locale(service, header, title):
    inbox = service.get_inbox()
    inbox.send("PAYMENT_SUCCESS", ref={"type": "PAYMENT_ORDER", "id": 1})
    [item] = inbox.list_items(headers={"Accept-Language": header})
    assert item["title"] == title
    stored = service.execute_sql("SELECT title FROM tidings.notifications WHERE id = %s", [item["id"]])
    assert stored == [("Payment successful",)]


@pytest.mark.parametrize("name", ["<b onclick=x>", "{count}", "'{others}' # %s \\", "Trần 提醒 🎉 £9"])
def test_names_and_arguments_are_rendered_literally(service, name):
    inbox = service.get_inbox()
    send_events(service, build_like(inbox, name, args={"listing_title": name}))
    [item] = inbox.list_items()
    assert item["body"] == f"{name} added your listing “{name}” to their favorites."
    assert item["latestActor"] == {"id": name.lower(), "name": name, "avatar": None}


@pytest.mark.parametrize("ref_id", ["//elsewhere.invalid", "a?b", "a#b", "../x", "%2e%2e", "a\\b", "提 醒"])
def test_reference_id_is_one_link_segment(service, ref_id):
    inbox = service.get_inbox()
    inbox.send("LISTING_APPROVED", ref={"type": "LISTING", "id": ref_id})
    [item] = inbox.list_items()
    prefix, _, segment = item["link"].rpartition("/")
    assert (prefix, unquote(segment), item["refId"]) == ("/listings", ref_id, ref_id)
    assert not set(segment) & set("?#\\ ")


@pytest.mark.parametrize("ref_id", [".", ".."])
def test_dot_segment_reference_id_is_rejected(service, ref_id):
    event = build_like(service.get_inbox(), "Ann", ref_id)
    assert list(get_field_errors(service.call_api("POST", "/api/v1/events", json=event))) == ["ref.id"]


def test_long_chinese_text_is_not_truncated(service):
    inbox = service.get_inbox()
    send_events(service, build_message(inbox, "提醒" * 1000))
    assert inbox.list_items()[0]["body"] == "提醒" * 1000


def test_bidi_override_is_removed_from_rendered_and_stored_text(service):
    inbox = service.get_inbox()
    send_events(service, build_like(inbox, "Ann\u202e"))
    [item] = inbox.list_items()
    assert (item["title"], item["latestActor"]["name"]) == ("Ann liked your listing", "Ann")
    service.execute_sql(
        "UPDATE tidings.notifications SET template_key = NULL, title = %s WHERE id = %s",
        ["Ann\u202e replied", item["id"]],
    )
    assert inbox.list_items()[0]["title"] == "Ann replied"
