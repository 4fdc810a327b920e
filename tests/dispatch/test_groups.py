import pytest

from tests.support.events import get_outcomes, send_events
from tests.support.factories import build_message, build_system_notice, generate_id
from tidings.dispatch.recipient_resolver import CHUNK_SIZE


def create_account(service, **entry):
    inbox = service.get_inbox("account", generate_id())
    assert service.call_api("PUT", f"/api/v1/recipients/account/{inbox.id}", json=entry).ok
    return inbox


def create_group(service, kind, members, **entry):
    address = {"kind": kind, "id": generate_id()}
    assert service.call_api("PUT", "/api/v1/groups", json=[address | {"members": members, **entry}]).ok
    return address


def test_a_role_reaches_its_available_platform_accounts(service):
    admin, staff, agent = (
        create_account(service, attributes={"account_type": name})
        for name in ("super_admin", "platform", "agent")
    )
    disabled = create_account(service, enabled=False, attributes={"account_type": "platform"})
    members = [inbox.to for inbox in (admin, staff, agent, disabled, service.get_inbox())]
    trace = send_events(service, build_system_notice(create_group(service, "platform_role", members)))
    assert get_outcomes(trace) == {admin.id: "delivered", staff.id: "delivered", disabled.id: "unavailable"}
    assert (admin.get_unread_count(), agent.get_unread_count()) == (1, 0)
    trace = send_events(
        service, build_system_notice(create_group(service, "platform_role", members, enabled=False))
    )
    assert (trace["state"], trace["resolution"], trace["recipients"]) == ("done", "no_recipient", [])


def test_a_shop_reaches_only_its_own_primary_and_salesperson_members(service):
    roles = {role: create_account(service) for role in ("primary", "salesperson", "clerk", None)}
    shop = create_group(service, "shop", [inbox.to | {"role": role} for role, inbox in roles.items()])
    create_group(service, "shop", [create_account(service).to | {"role": "primary"}])
    assert set(get_outcomes(send_events(service, build_system_notice(shop)))) == {
        roles["primary"].id,
        roles["salesperson"].id,
    }


def test_members_get_one_notification_each_in_id_order_regardless_of_later_changes(service):
    inboxes = sorted((create_account(service) for _ in range(5)), key=lambda inbox: inbox.id)
    members = [inbox.to | {"role": "primary"} for inbox in reversed(inboxes)]
    shop, overlapping = create_group(service, "shop", members), create_group(service, "shop", members[:2])
    send_events(service, build_system_notice([shop, overlapping, inboxes[0].to]))
    new_member = create_account(service)
    service.call_api(
        "PUT", f"/api/v1/groups/shop/{shop['id']}", json={"members": [new_member.to | {"role": "primary"}]}
    )
    item_ids = [int(item["id"]) for inbox in inboxes for item in inbox.list_items()]
    assert (len(item_ids), new_member.list_items()) == (5, [])
    assert item_ids == sorted(set(item_ids))


def test_a_deleted_or_unknown_group_has_no_recipient_and_is_logged(service):
    shop = create_group(service, "shop", [create_account(service).to | {"role": "primary"}])
    service.call_api("DELETE", f"/api/v1/groups/shop/{shop['id']}")
    trace = send_events(service, build_system_notice([shop, {"kind": "platform_role", "id": generate_id()}]))
    assert (trace["state"], trace["resolution"]) == ("done", "no_recipient")
    assert any("no_recipient" in line and shop["id"] in line for line in service.read_logs().splitlines())


@pytest.mark.parametrize("kind", ["user", "account", "personal_customer"])
@pytest.mark.parametrize("entry", [None, {"enabled": False}, {"deleted": True}], ids=str)
def test_disabled_and_deleted_recipients_and_unknown_accounts_are_skipped_and_logged(service, kind, entry):
    inbox = service.get_inbox(kind, generate_id())
    if entry:
        service.call_api("PUT", f"/api/v1/recipients/{kind}/{inbox.id}", json=entry)
    is_skipped = bool(entry) or kind == "account"
    assert get_outcomes(send_events(service, build_message(inbox))) == {
        inbox.id: "unavailable" if is_skipped else "delivered"
    }
    skip_lines = [line for line in service.read_logs().splitlines() if "skipped" in line]
    assert any(f"{kind}:{inbox.id}" in line for line in skip_lines) == is_skipped


def test_a_topic_excludes_the_actor_and_kinds_that_the_type_does_not_allow(service):
    writer, follower, account = service.get_inbox(), service.get_inbox(), create_account(service)
    topic = create_group(service, "topic", [writer.to, follower.to, account.to])
    event = build_message(follower, to=topic, actor={"id": writer.id, "name": "Ann"})
    expected = {writer.id: "self", follower.id: "delivered", account.id: "unavailable"}
    assert get_outcomes(send_events(service, event)) == expected
    assert get_outcomes(send_events(service, event | {"to": [topic, writer.to]})) == expected | {
        writer.id: "delivered"
    }


@pytest.mark.parametrize("member_count", [2, CHUNK_SIZE + 1])
def test_a_topic_excludes_its_actor_in_a_chunk_and_when_disabled(manual_dispatch, member_count):
    topic = manual_dispatch.add_topic("t", [str(index) for index in range(member_count)])
    manual_dispatch.execute_sql(
        "INSERT INTO tidings.recipients (kind, id, enabled) VALUES ('user', '0', false)"
    )
    manual_dispatch.send(
        *(build_message(topic, actor={"id": actor_id}, event_id=actor_id) for actor_id in "01")
    )
    query = "SELECT event_id, recipient_id, outcome FROM tidings.deliveries WHERE outcome <> 'delivered'"
    expected = [("0", "0", "self"), ("1", "0", "unavailable"), ("1", "1", "self")]
    assert sorted(manual_dispatch.execute_sql(query)) == expected
