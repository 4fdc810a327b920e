import time
from contextlib import closing
from datetime import UTC, datetime
from math import inf

import pytest

from tests.support.events import fill_inbox, get_field_errors, get_field_name, list_item_ids, send_events
from tests.support.factories import build_like, build_message, build_system_notice
from tidings.auth import Identity
from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database
from tidings.domain import Recipient, TenantScope
from tidings.inbox.access import revoke_tokens_until
from tidings.inbox.queries import PageRequest, _build_page, _fetch_first_pages, list_notifications


def list_ids_by_cursor(inbox, size, on_page=lambda page: None):
    item_ids, cursor = [], ""
    while cursor is not None:
        page = inbox.get(**{get_field_name(inbox, "page_size"): size, "cursor": cursor})
        item_ids += [item["id"] for item in page["items"]]
        cursor = page[get_field_name(inbox, "next_cursor")]
        on_page(page)
    return item_ids


def test_empty_page_has_variant_keys(inbox):
    numbered = {"total": 0, "page": 1, "page_size": 20, "next_cursor": None}
    assert inbox.get() == {"items": [], "version": 0} | (
        {"nextCursor": None} if inbox.kind == "user" else numbered
    )


def test_shared_query_returns_each_request_its_own_first_page(service):
    user, account, revoked = service.get_inbox(), service.get_inbox("account"), service.get_inbox()
    service.wait_for_trace(service.publish(build_message(user, tenant="acme")))
    for inbox, event_count in (user, 3), (account, 1), (revoked, 1):
        fill_inbox(inbox, event_count)

    def build_identity(inbox, *tenants):
        return Identity(Recipient(inbox.kind, inbox.id), 0.0, inf, TenantScope(tenants))

    requests = [
        (build_identity(revoked), 20),
        (build_identity(user), 2),
        (build_identity(account), 20),
        (build_identity(user, "acme"), 20),
        (build_identity(user), 20),
    ]
    with closing(Database(service.settings)) as db, db.connect() as conn:
        catalog = CatalogCache(db).refresh_catalog(conn)
        expected = [
            list_notifications(conn, catalog, identity, PageRequest(size)) for identity, size in requests
        ]
        revoke_tokens_until(conn, requests[0][0].recipient, time.time())
        results = _fetch_first_pages(conn, requests)
    assert results[0] == []
    pages = [_build_page(rows, size) for rows, (_, size) in zip(results[1:], requests[1:], strict=True)]
    assert pages == expected[1:]
    assert len(pages[0].items) == 2
    assert pages[2].total == pages[3].total + 1


def test_user_item_has_documented_fields(service):
    inbox = service.get_inbox()
    ref = {"type": "PAYMENT_ORDER", "id": 42}
    inbox.send("PAYMENT_SUCCESS", args={"amount": 150000, "currency": "VND"}, ref=ref)
    [item] = inbox.list_items()
    expected = {
        "userId": inbox.id,
        "type": "PAYMENT_SUCCESS",
        "category": "TRANSACTION",
        "priority": "NORMAL",
        "title": "Payment successful",
        "body": "We received your payment of ₫150,000. Thank you!",
        "link": "/wallet/orders/42",
        "refType": "PAYMENT_ORDER",
        "refId": "42",
        "icon": "credit-card",
        "actorCount": 0,
        "latestActor": None,
        "read": False,
        "readAt": None,
        "expiredAt": None,
    }
    assert {name: item[name] for name in expected} == expected
    assert isinstance(item["id"], str)
    assert datetime.fromisoformat(item["createdAt"]).tzinfo == UTC


@pytest.mark.parametrize("kind", ["account", "personal_customer"])
def test_back_office_item_has_documented_fields_and_no_url(service, kind):
    inbox = service.get_inbox(kind)
    inbox.send(
        "package.expiring",
        args={"package_name": "Gold"},
        ref={"type": "asset", "id": 5},
        expires_at="2099-01-31T09:00:00+07:00",
    )
    [item] = inbox.list_items()
    expected = {
        "type": "package.expiring",
        "category": "expiry",
        "priority": "HIGH",
        "title": "Package expiring soon",
        "ref_type": "asset",
        "ref_id": "5",
        "is_read": False,
        "read_at": None,
        "expires_at": "2099-01-31T02:00:00Z",
    }
    assert {name: item[name] for name in expected} == expected
    assert "“Gold”" in item["body"]
    assert not {"link", "url"} & set(item)


def test_pages_are_newest_first_and_numbers_match_cursors(inbox):
    all_ids = fill_inbox(inbox, 45)
    pages = [inbox.list_items(page=number) for number in (1, 2, 3, 4, 10_000)]
    assert [len(page) for page in pages] == [20, 20, 5, 0, 0]
    assert "n44" in pages[0][0]["body"]
    assert [item["id"] for page in pages for item in page] == all_ids == list_ids_by_cursor(inbox, 15)
    if inbox.kind != "user":
        page = inbox.get(page=4, page_size=15)
        assert (page["total"], page["page"], page["page_size"], page["next_cursor"]) == (45, 4, 15, None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("page_size", value) for value in (0, 51, "1.5", "x")],
        *[("page", value) for value in (0, -1, 10_001, "9" * 500)],
        ("cursor", "nonsense"),
        ("archived", "perhaps"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_out_of_range_parameter_is_rejected_by_name(inbox, name, value):
    name = get_field_name(inbox, name)
    assert list(get_field_errors(inbox.send_request("GET", params={name: value}))) == [name]


def test_unknown_parameters_have_no_effect(inbox):
    other = inbox.service.get_inbox(inbox.kind)
    fill_inbox(other, 1)
    assert inbox.list_items(user_id=other.id, userId=other.id, recipient_id=other.id, _="1") == []


def test_rows_with_equal_or_adjacent_timestamps_are_listed_once(inbox):
    item_ids = sorted(map(int, fill_inbox(inbox, 7)))
    inbox.service.execute_sql(
        "UPDATE tidings.notifications SET activity_at = moved.at, created_at = moved.at"
        " FROM (SELECT id, timestamptz '2026-01-01Z' + ticks * interval '1 microsecond' AS at"
        "       FROM unnest(%s::bigint[], ARRAY[2, 1, 0, 0, 0, 0, 0]) AS offsets (id, ticks)) moved"
        " WHERE notifications.id = moved.id",
        [item_ids],
    )
    assert list(map(int, list_ids_by_cursor(inbox, 2))) == item_ids[:2] + item_ids[:1:-1]


def test_cursor_is_stable_under_deletes_and_inserts(inbox):
    before = fill_inbox(inbox, 7)

    def delete_and_insert(page):
        inbox.service.execute_sql(
            "DELETE FROM tidings.notifications WHERE id = %s", [page["items"][-1]["id"]]
        )
        send_events(inbox.service, build_message(inbox))

    assert list_ids_by_cursor(inbox, 2, delete_and_insert) == before


def test_user_filters_combine_and_ignore_case(service):
    inbox = service.get_inbox()
    send_events(
        service, {"type": "CREDIT_LOW", "to": inbox.to}, build_like(inbox, "Ann"), build_message(inbox)
    )
    system, liked, credit = list_item_ids(inbox)
    inbox.mark_read(liked)
    assert list_item_ids(inbox, category="system") == [system]
    assert list_item_ids(inbox, type="credit_low") == [credit]
    assert list_item_ids(inbox, read="TRUE") == [liked]
    assert list_item_ids(inbox, read="false") == [system, credit]
    assert (
        list_item_ids(inbox, category="LISTING", read="false")
        == list_item_ids(inbox, type="NO_SUCH_TYPE")
        == []
    )
    assert list_item_ids(inbox, category="", type="", read="") == [system, liked, credit]
    for name, value in [("category", "approval"), ("category", "%"), ("type", "\0"), ("read", "yes please")]:
        assert list(get_field_errors(inbox.send_request("GET", params={name: value}))) == [name]


def test_account_filters_combine_and_apply_to_total(service):
    inbox = service.get_inbox("account")
    failure = {"type": "sync.failed", "to": inbox.to, "args": {"subject": "Cards"}}
    send_events(service, build_system_notice(inbox.to), failure, failure, build_message(inbox))
    approval, second, first, system = list_item_ids(inbox)
    inbox.mark_read(first)
    for filters, expected in [
        ({"category": "SYSTEM"}, [system]),
        ({"type": "SYNC.FAILED"}, [second, first]),
        ({"priority": "normal"}, [approval, system]),
        ({"priority": "high", "is_read": "false"}, [second]),
        ({"category": "sync", "type": "sync.failed", "priority": "HIGH", "is_read": "true"}, [first]),
        ({"category": "sync", "priority": "LOW"}, []),
    ]:
        assert (list_item_ids(inbox, **filters), inbox.get(**filters)["total"]) == (
            expected,
            len(expected),
        ), filters
    for name, value in [("category", "LISTING"), ("priority", "urgent")]:
        assert list(get_field_errors(inbox.send_request("GET", params={name: value}))) == [name]


def test_customer_list_ignores_filters(service):
    inbox = service.get_inbox("personal_customer")
    assert fill_inbox(inbox, 1) == list_item_ids(
        inbox, category="nonsense", type="x", priority="LOW", is_read="true"
    )
