from contextlib import closing
from datetime import timedelta

import pytest

from tests.support.events import fill_inbox, get_field_errors, get_field_name, get_outcomes, send_events
from tests.support.factories import build_message, generate_id
from tests.support.inbox import PATHS
from tests.support.servers import execute_sql
from tidings.auth import mint_token
from tidings.domain import Recipient
from tidings.settings import Settings
from tidings.web.app import create_app
from tidings.web.runtime import RUNTIME_EXTENSION


def put_preferences(inbox, **lists):
    return inbox.send_request(
        "PUT", "/preferences", json={get_field_name(inbox, name): value for name, value in lists.items()}
    )


def get_type_options(body):
    return {value["type"]: value for category in body["categories"] for value in category["types"]}


@pytest.mark.parametrize("key", ["type", "category"])
def test_muted_event_is_not_delivered_and_consumes_event_id(inbox, key):
    fill_inbox(inbox, 1)
    [item] = inbox.list_items()
    body = put_preferences(
        inbox, **{"muted_types" if key == "type" else "muted_categories": [item[key]]}
    ).json()
    assert body == inbox.get("/preferences")
    assert get_type_options(body)[item["type"]]["muted"]
    event = build_message(inbox, event_id=generate_id())
    assert get_outcomes(send_events(inbox.service, event)) == {inbox.id: "muted"}

    assert not get_type_options(put_preferences(inbox).json())[item["type"]]["muted"]
    assert get_outcomes(send_events(inbox.service, event)) == {inbox.id: "muted"}
    assert get_outcomes(send_events(inbox.service, build_message(inbox))) == {inbox.id: "delivered"}
    assert inbox.get_unread_count() == 2


def test_immutable_types_bypass_muted_category(service):
    inbox = service.get_inbox()
    body = put_preferences(inbox, muted_categories=["ACCOUNT"]).json()
    immutable = {name for name, value in get_type_options(body).items() if not value["mutable"]}
    assert immutable == {"PACKAGE_RENEW_FAILED", "LISTING_BANNED", "PASSWORD_CHANGED", "NEW_DEVICE_LOGIN"}
    assert get_outcomes(inbox.send("ACCOUNT_WELCOME")) == {inbox.id: "muted"}
    assert get_outcomes(inbox.send("PASSWORD_CHANGED")) == {inbox.id: "delivered"}


@pytest.mark.parametrize(
    "lists",
    [
        {"muted_types": ["PASSWORD_CHANGED"]},
        {"muted_types": ["sync.failed"]},
        {"muted_categories": ["nonsense"]},
    ],
)
def test_muting_unknown_or_immutable_name_is_rejected(service, lists):
    inbox = service.get_inbox()
    put_preferences(inbox, muted_types=["CREDIT_LOW"])
    assert list(get_field_errors(put_preferences(inbox, **lists))) == [get_field_name(inbox, *lists)]
    assert inbox.get("/preferences")["mutedTypes"] == ["CREDIT_LOW"]


def test_options_are_localized_and_limited_to_kind(service):
    body = service.get_inbox("personal_customer").get("/preferences", headers={"Accept-Language": "zh"})
    assert [(value["category"], value["label"]) for value in body["categories"]] == [("expiry", "到期提醒")]
    assert get_type_options(body)["package.expiring"]["label"] == "套餐即将到期"
    assert "VIP_FLASH_DEAL" not in get_type_options(service.get_inbox().get("/preferences"))


def test_save_is_rolled_back_if_change_log_write_fails(database_url):
    settings = Settings(database_url=database_url, api_key="k", jwt_secret="s" * 32)
    app, path = create_app(settings), f"{PATHS['user']}/preferences"
    client = app.test_client()
    token = mint_token(settings, Recipient("user", "7"), timedelta(hours=1))
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token}"
    with closing(app.extensions[RUNTIME_EXTENSION].db):
        assert client.put(path, json={"mutedTypes": ["CREDIT_LOW"]}).status_code == 200
        # The next version now exists, so the insert into the change log fails.
        execute_sql(
            database_url,
            "INSERT INTO tidings.changes (inbox_id, version, change)"
            " SELECT id, version + 1, 'resync' FROM tidings.inboxes",
        )
        response = client.put(path, json={})
        assert (response.status_code, response.json["code"], response.json["errors"]) == (500, 500, {})
        assert response.json["message"]
        assert client.get(path).json["mutedTypes"] == ["CREDIT_LOW"]
