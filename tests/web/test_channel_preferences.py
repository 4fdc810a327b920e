"""The preference keys `channels`, `quietHours` and `timezone`, and the directory's contact fields."""

import json
import re
from contextlib import closing
from datetime import timedelta

import pytest

from tests.support.commands import ROOT
from tests.support.inbox import PATHS
from tidings.auth import mint_token
from tidings.catalog.repository import install_catalog
from tidings.domain import Recipient
from tidings.settings import Settings
from tidings.web.app import create_app
from tidings.web.runtime import RUNTIME_EXTENSION

CATALOG = """
channels.email.from = "no-reply@shop.example"
channels.web_push = { kinds = ["user"], types = ["CREDIT_LOW"] }
"""
PATH = f"{PATHS['user']}/preferences"
DEFAULTS = {"mutedCategories": [], "mutedTypes": [], "frequency": "immediate"}
NIGHT = {"start": "22:00", "end": "07:00"}


@pytest.fixture
def connect_client(db, database_url, tmp_path):
    (path := tmp_path / "channels.toml").write_text(CATALOG)
    install_catalog(db, ["marketplace", "backoffice", str(path)])
    settings = Settings(database_url=database_url, api_key="k", jwt_secret="s" * 32)
    app = create_app(settings)

    def create_client(kind=None, **claims):
        client = app.test_client()
        token = mint_token(settings, Recipient(kind, "7"), timedelta(hours=1), **claims) if kind else "k"
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token}"
        return client

    with closing(app.extensions[RUNTIME_EXTENSION].db):
        yield create_client


def get_type_channels(body, name):
    return next(
        each["channels"]
        for category in body["categories"]
        for each in category["types"]
        if each["type"] == name
    )


def test_put_leaves_omitted_new_keys_unchanged(connect_client):
    client = connect_client("user")
    assert client.get(PATH).json["channels"] == dict.fromkeys(("in_app", "email", "web_push"), DEFAULTS)
    client.put(PATH, json={"channels": {"email": {"frequency": "daily"}}, "quietHours": NIGHT})
    client.put(PATH, json={"channels": {"email": {"mutedTypes": ["CREDIT_LOW"]}}, "timezone": "asia/tokyo"})
    body = client.put(PATH, json={"mutedTypes": ["DAILY_DIGEST"]}).json
    assert body == client.get(PATH).json
    assert body["channels"]["email"] == DEFAULTS | {"mutedTypes": ["CREDIT_LOW"], "frequency": "daily"}
    assert (body["quietHours"], body["timezone"]) == (NIGHT, "Asia/Tokyo")
    assert get_type_channels(body, "CREDIT_LOW") == {
        name: {"muted": name == "email"} for name in body["channels"]
    }
    assert list(get_type_channels(body, "DAILY_DIGEST")) == ["in_app", "email"]
    body = client.put(PATH, json={"quietHours": None, "timezone": None, "channels": body["channels"]}).json
    assert (body["quietHours"], body["timezone"], body["channels"]["email"]["frequency"]) == (
        None,
        None,
        "daily",
    )


def test_back_office_variant_has_snake_case_keys_and_its_own_channels(connect_client):
    client, path = connect_client("account"), f"{PATHS['account']}/preferences"
    connect_client().put("/api/v1/recipients/account/7", json={})
    body = client.put(
        path, json={"channels": {"in_app": {"muted_categories": ["sync"]}}, "quiet_hours": NIGHT}
    ).json
    assert (list(body["channels"]), body["quiet_hours"]) == (["in_app", "email"], NIGHT)
    assert body["channels"]["in_app"]["muted_categories"] == ["sync"]
    assert list(client.put(path, json={"channels": {"web_push": {}}}).json["errors"]) == ["channels.web_push"]


def test_channel_mutes_of_a_tenant_add_to_the_recipients_own(connect_client):
    client = connect_client("user", tenants=["acme"])
    client.put(PATH, json={"channels": {"email": {"mutedTypes": ["CREDIT_LOW"]}}})
    entry = {"mutedTypes": ["DAILY_DIGEST"], "frequency": "weekly"}
    body = client.put(f"{PATH}?tenant=acme", json={"channels": {"email": entry}}).json
    assert body["channels"]["email"] == DEFAULTS | entry
    assert get_type_channels(body, "CREDIT_LOW")["email"] == {"muted": True, "inherited": True}
    assert client.get(PATH).json["channels"]["email"] == DEFAULTS | entry | {"mutedTypes": ["CREDIT_LOW"]}


def test_invalid_preference_names_its_field_and_changes_nothing(connect_client):
    client = connect_client("user")
    expected = client.put(PATH, json={"mutedTypes": ["CREDIT_LOW"]}).json
    for field, body in [
        ("timezone", {"timezone": "../etc/passwd"}),
        ("quietHours", {"quietHours": {"start": "24:00", "end": "07:00"}}),
        ("quietHours", {"quietHours": {"start": "07:00", "end": "07:00"}}),
        ("quietHours", {"quietHours": {"start": "07:00"}}),
        ("channels.sms", {"channels": {"sms": {}}}),
        ("channels.chat", {"channels": {"chat": {}}}),
        ("channels.email.frequency", {"channels": {"email": {"frequency": "often"}}}),
        ("channels.in_app.frequency", {"channels": {"in_app": {"frequency": "daily"}}}),
        ("channels.email.mutedTypes", {"channels": {"email": {"mutedTypes": ["PASSWORD_CHANGED"]}}}),
    ]:
        response = client.put(PATH, json=body)
        assert (response.status_code, list(response.json["errors"])) == (422, [field])
    assert client.get(PATH).json == expected


def test_invalid_contact_field_is_named_and_not_quoted(connect_client):
    client = connect_client()
    for field, value in [
        ("email", "secret@example.com\r\nBcc: eve@example.com"),
        ("email", "Secret <ann@example.com>"),
        ("email", "secret@example.com,eve@example.com"),
        ("email", "=?utf-8?q?secret?=@example.com"),
        ("email", "secret" * 50 + "@example.com"),
        ("timezone", "Mars/Secret"),
        ("chat_url", "secret"),
        ("chat_url", "slack://secret json://other"),
    ]:
        response = client.put("/api/v1/recipients/user/7", json={field: value})
        assert (response.status_code, list(response.json["errors"])) == (422, [field])
        assert "secret" not in response.text.lower()


def test_export_has_contacts_and_preferences_but_no_chat_url(connect_client, manual_dispatch):
    contact = {"email": "o'neil+tag@bücher.example", "timezone": "Europe/Berlin", "chat_url": "slack://t0ken"}
    assert connect_client().put("/api/v1/recipients/user/7", json=contact).status_code == 204
    connect_client("user").put(
        PATH, json={"channels": {"email": {"frequency": "daily"}}, "quietHours": NIGHT}
    )
    manual_dispatch.send({"type": "CREDIT_LOW", "to": {"kind": "user", "id": "7"}, "event_id": "e"})
    exported = manual_dispatch.export_recipient(Recipient("user", "7"))
    assert (exported["directory"]["email"], "t0ken" in str(exported)) == (contact["email"], False)
    assert exported["channel_preferences"]["channels"]["email"]["frequency"] == "daily"
    assert exported["channel_preferences"]["quiet_hours"] == NIGHT
    assert [(each["channel"], each["event_id"]) for each in exported["channel_deliveries"]] == [
        ("email", "e"),
        ("web_push", "e"),
    ]

    manual_dispatch.execute_sql(
        "INSERT INTO tidings.suppressed_addresses SELECT id, 'email', '', 'SMTP 550' FROM tidings.inboxes"
    )
    manual_dispatch.erase_recipient(Recipient("user", "7"))
    texts = (*contact.values(), "daily", "22:00:00", "SMTP 550", "web_push")
    assert manual_dispatch.find_tables_containing(*texts) <= {"catalog"}


def test_documented_request_is_accepted_and_returns_the_documented_cells(connect_client):
    blocks = re.findall(r"```json\n(.*?)```", (ROOT / "docs/preferences.md").read_text(), re.DOTALL)
    request, expected = map(json.loads, blocks)
    body = connect_client("user").put(PATH, json=request).json
    actual = next(each for each in body["categories"] if each["category"] == expected["category"])
    assert actual | {"types": []} == expected | {"types": []}
    assert expected["types"][0] in actual["types"]
