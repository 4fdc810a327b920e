from urllib.parse import quote

import pytest

from tests.support.events import get_field_errors
from tests.support.factories import generate_id


def write_directory(service, path, body=None, method="PUT"):
    response = service.call_api(method, f"/api/v1{path}", json=body)
    assert response.status_code == 204, response.text


def read_recipient(service, recipient_id):
    query = "SELECT enabled, deleted, locale, attributes FROM tidings.recipients WHERE id = %s"
    return service.execute_sql(query, [recipient_id])


def read_members(service, group_id):
    return dict(
        service.execute_sql(
            "SELECT member_id, role FROM tidings.group_members WHERE group_id = %s", [group_id]
        )
    )


def test_put_replaces_whole_recipient(service):
    recipient_id = generate_id()
    write_directory(
        service,
        f"/recipients/user/{recipient_id}",
        {"enabled": False, "locale": "vi", "attributes": {"a": [1]}},
    )
    assert read_recipient(service, recipient_id) == [(False, False, "vi", {"a": [1]})]
    write_directory(service, f"/recipients/user/{recipient_id}")
    assert read_recipient(service, recipient_id) == [(True, False, None, {})]


def test_deleted_recipient_is_tombstone_without_memberships(service):
    inbox, group = service.get_inbox(), generate_id()
    write_directory(service, f"/groups/topic/{group}", {"members": [inbox.to]})
    for _ in range(2):
        write_directory(service, f"/recipients/user/{inbox.id}", method="DELETE")
    assert (read_recipient(service, inbox.id), read_members(service, group)) == ([(True, True, None, {})], {})
    get_field_errors(inbox.send_request("GET"), 403)


def test_put_group_keeps_members_unless_provided(service):
    group = generate_id()
    path = f"/groups/shop/{group}"
    write_directory(
        service,
        path,
        {"members": [{"kind": "account", "id": 1, "role": "primary"}, {"kind": "account", "id": 2}]},
    )
    write_directory(service, path, {"enabled": False})
    assert read_members(service, group) == {"1": "primary", "2": None}
    changes = {
        "add": [{"kind": "account", "id": 2, "role": "clerk"}],
        "remove": [{"kind": "account", "id": 1}],
    }
    for _ in range(2):
        write_directory(service, f"{path}/members", changes, "POST")
    assert read_members(service, group) == {"2": "clerk"}
    assert service.execute_sql("SELECT enabled FROM tidings.groups WHERE id = %s", [group]) == [(False,)]
    write_directory(service, path, {"members": []})
    assert read_members(service, group) == {}


@pytest.mark.parametrize("prefix", ["a/b", "a%2Fb", "50%", "a b+c", "提醒?#", "/"])
def test_path_id_is_opaque(service, prefix):
    recipient_id = prefix + generate_id()
    write_directory(service, f"/recipients/user/{quote(recipient_id, safe='')}")
    assert read_recipient(service, recipient_id)


@pytest.mark.parametrize(
    ("table", "key", "body"),
    [
        ("recipients", {"kind": "account"}, {"locale": "zh"}),
        ("groups", {"kind": "shop"}, {"members": [{"kind": "account", "id": 1}]}),
        ("resources", {"type": "refund"}, {"group": {"kind": "shop", "id": 9}}),
    ],
)
def test_bulk_write_is_atomic_and_accepts_duplicates(service, table, key, body):
    id_prefix = generate_id()
    keys = [key | {"id": f"{id_prefix}-{number % 300}"} for number in range(400)]
    entries = [entry_key | body for entry_key in keys]

    def count_rows():
        condition = "AND NOT deleted" if table == "recipients" else ""
        return service.execute_sql(
            f"SELECT count(*) FROM tidings.{table} WHERE id ^@ %s {condition}", [id_prefix]
        )[0][0]

    assert list(get_field_errors(service.call_api("PUT", f"/api/v1/{table}", json=[*entries, key]))) == [
        "[400].id"
    ]
    assert count_rows() == 0
    write_directory(service, f"/{table}", entries)
    assert count_rows() == 300
    write_directory(service, f"/{table}", keys, "DELETE")
    assert count_rows() == 0


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/recipients/admin/1", {}, "kind"),
        (f"/recipients/user/{'x' * 129}", {}, "id"),
        ("/recipients/user/a%00", {}, "id"),
        ("/recipients/user/1", {"enabled": "false"}, "enabled"),
        ("/recipients/user/1", {"name": "Ann"}, "name"),
        ("/recipients/user/1", {"locale": "not a locale"}, "locale"),
        ("/recipients/user/1", {"attributes": {"a": "\0"}}, "attributes"),
        ("/recipients/user/1", {"attributes": {"a": "\ud83d"}}, "attributes"),
        ("/recipients/user/1", {"attributes": {"a": "x" * 9000}}, "attributes"),
        ("/recipients/user/1", {"\ud83d": 1}, "\ufffd"),
        ("/recipients", {"kind": "user", "id": 1}, "body"),
        ("/recipients", [{"kind": "user", "id": 1}] * 10_001, "body"),
        ("/groups/shop/1", {"members": [{"kind": "shop", "id": 1}]}, "members"),
        ("/groups/shop/1", {"members": ["1"]}, "members"),
        ("/resources/refund/1", {"group": {"kind": "shop"}}, "group.id"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_invalid_entry_is_rejected_by_field(service, path, body, field):
    assert list(get_field_errors(service.call_api("PUT", f"/api/v1{path}", json=body))) == [field]


def test_deeply_nested_attributes_are_stored_or_rejected(service):
    for depth in (10, 250, 251, 252, 253, 254, 255, 256, 900, 3000):
        body = '{"attributes": {"a": ' + "[" * depth + "]" * depth + "}}"
        response = service.call_api("PUT", f"/api/v1/recipients/user/{generate_id()}", data=body)
        assert response.status_code in (204, 422), depth
