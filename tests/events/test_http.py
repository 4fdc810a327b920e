import json

import pytest

from tests.support.events import get_event_path, get_field_errors, get_outcomes, send_events
from tests.support.factories import build_message, build_system_notice, generate_id

USER = {"kind": "user", "id": "7"}
VALID_EVENT = {"type": "ACCOUNT_WELCOME", "to": USER}
ACCOUNT, SHOP = {"kind": "account", "id": "nobody"}, {"kind": "shop", "id": "none"}
CUSTOMER = {"kind": "personal_customer", "id": "7"}


def post_events(service, query="", **body):
    return service.call_api("POST", f"/api/v1/events{query}", **body)


def test_ids_are_returned_as_strings_in_order_and_are_generated_when_absent(service):
    inbox, number = service.get_inbox(), int(generate_id(), 16) * 10**6
    provided, generated = service.publish([build_message(inbox, event_id=number), build_message(inbox)])
    assert provided == str(number)
    assert (
        get_outcomes(service.wait_for_trace(provided))
        == get_outcomes(service.wait_for_trace(generated))
        == {inbox.id: "delivered"}
    )


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"type": None}, "type"),
        ({"type": "account_welcome"}, "type"),
        ({"type": "VIP_FLASH_DEAL"}, "type"),
        ({"type": ["ACCOUNT_WELCOME"]}, "type"),
        ({"to": None}, "to"),
        ({"to": []}, "to"),
        ({"to": [USER] * 1001}, "to"),
        ({"to": "7"}, "to"),
        ({"to": {"id": 7}}, "to.kind"),
        ({"to": ACCOUNT}, "to.kind"),
        ({"to": SHOP}, "to.kind"),
        ({"to": {"kind": "everyone", "id": "all"}}, "to.id"),
        ({"to": [USER, {"kind": "user", "id": 7.0}]}, "to[1].id"),
        ({"to": {"kind": "user", "id": "x" * 129}}, "to.id"),
        ({"event_id": True}, "event_id"),
        ({"title": "Hello"}, "title"),
        ({"url": "/"}, "url"),
        ({"args": '{"name": "Ann"}'}, "args"),
        ({"args": {"nickname": "Ann"}}, "args.nickname"),
        ({"ref": {"type": "refund", "id": 1}}, "ref.type"),
        ({"type": "LISTING_APPROVED"}, "ref"),
        ({"type": "LISTING_FAVORITED", "ref": {"type": "LISTING", "id": 1}}, "actor"),
        ({"actor": {"name": "Ann"}}, "actor.id"),
        ({"actor": {"id": 1, "name": "Ann", "kind": "shop"}}, "actor.kind"),
        ({"expires_at": "2099-01-01T00:00:00"}, "expires_at"),
        ({"expires_at": "2099-02-30T00:00:00Z"}, "expires_at"),
        ({"deliver_at": 4070908800}, "deliver_at"),
        ({"deliver_at": "2099-01-02T00:00:00Z", "expires_at": "2099-01-01T00:00:00Z"}, "expires_at"),
        ({"type": "package.expiring", "to": CUSTOMER, "args": {"package_name": "Gold"}}, "expires_at"),
        ({"type": "sync.failed", "to": CUSTOMER, "args": {"subject": "Cards"}}, "to.kind"),
        ({"version": 2}, "version"),
        ({"version": True}, "version"),
        ({"event_type": "notification.admin.direct.requested"}, "event_type"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_an_invalid_event_is_rejected_with_the_field_name(service, change, field):
    assert list(get_field_errors(post_events(service, json=VALID_EVENT | change))) == [field]


@pytest.mark.parametrize(
    ("to", "provided", "derived"),
    [
        (CUSTOMER, None, "personal_customer.direct"),
        (ACCOUNT, None, "admin.direct"),
        (ACCOUNT, "notification.admin.dynamic.requested", "admin.dynamic"),
        ([SHOP, ACCOUNT], None, "admin.dynamic"),
        ([CUSTOMER, ACCOUNT], "notification.mixed.requested", "mixed"),
    ],
)
def test_the_event_type_is_derived_from_to(service, to, provided, derived):
    event = build_message(service.get_inbox("personal_customer"), to=to, event_type=provided, version=1)
    assert send_events(service, event)["event_type"] == f"notification.{derived}.requested"


def build_mixed_events(inbox):
    return [build_message(inbox, text, event_id=generate_id()) for text in ("valid", 1, ["a"], "also valid")]


def test_a_list_with_an_invalid_event_names_index_and_field_and_stores_nothing(service):
    events = build_mixed_events(service.get_inbox())
    assert list(get_field_errors(post_events(service, json=events))) == [
        "events[1].args.message",
        "events[2].args.message",
    ]
    get_field_errors(service.call_api("GET", get_event_path(events[0]["event_id"])), 404)


def test_a_partial_request_stores_the_valid_events_and_lists_the_invalid(service):
    inbox = service.get_inbox()
    events = build_mixed_events(inbox)
    response = post_events(service, "?partial=true", json=events)
    assert response.status_code == 202
    assert response.json()["event_ids"] == [events[0]["event_id"], events[3]["event_id"]]
    rejected = [(entry["index"], *entry["errors"]) for entry in response.json()["rejected"]]
    assert rejected == [(1, "args.message"), (2, "args.message")]
    inbox.wait_for_count(2)
    assert post_events(service, "?partial=true", json=[7]).json()["event_ids"] == []


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (b"", "must be a JSON object"),
        (b"[]", "between 1 and 1,000"),
        (json.dumps([VALID_EVENT] * 1001).encode(), "between 1 and 1,000"),
        (json.dumps(json.dumps(VALID_EVENT)).encode(), "encoded again"),
        (b'{"type": }', "line 1, column 10"),
        (b'{"type": "\xe9"}', "not UTF-8"),
        (b"[" * 500_000, "nested too deeply"),
        (b"9" * 100_000, "too many digits"),
        (b'{"type": "CREDIT_LOW", "to": {"kind": "user", "id": NaN}}', "to.id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_without_events_is_rejected_with_the_cause(service, body, expected_message):
    response = post_events(service, data=body)
    get_field_errors(response)
    assert expected_message in response.json()["message"]


def test_an_argument_nested_to_any_depth_is_rejected(service):
    text = json.dumps(build_system_notice(ACCOUNT, args={"subject": "HERE"}))
    for depth in [*range(900, 1000, 4), *range(1000, 30_000, 500)]:
        assert (
            post_events(service, data=text.replace('"HERE"', "[" * depth + "]" * depth)).status_code == 422
        ), depth


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_with_a_bom_and_crlf_line_breaks_is_accepted(service, encoding):
    inbox = service.get_inbox()
    text = json.dumps(build_message(inbox, "Trần 🎉"), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    service.wait_for_trace(*post_events(service, data=f"{text}\r\n\r\n".encode(encoding)).json()["event_ids"])
    assert inbox.list_items()[0]["body"] == "Trần 🎉"


def test_an_event_is_at_most_64_kib(service):
    recipients = [{"kind": "user", "id": f"{number:0100}"} for number in range(1000)]
    assert get_field_errors(post_events(service, json=VALID_EVENT | {"to": recipients})) == {
        "event": ["is larger than 64 KiB"]
    }


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_request_is_at_most_4_mib(service, is_chunked):
    def post_padded(size):
        body = json.dumps(build_message(service.get_inbox())).encode().ljust(size)
        return post_events(service, data=iter([body]) if is_chunked else body)

    assert post_padded(4 * 2**20).status_code == 202
    get_field_errors(post_padded(4 * 2**20 + 1), 413)
