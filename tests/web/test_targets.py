import pytest

from tests.support.events import list_item_ids, make_column_due, send_events
from tests.support.factories import build_system_notice, generate_id

UNAVAILABLE_TARGET = {"target_type": None, "target_id": None, "target_key": None, "available": False}
STAFF = {"super_admin", "platform"}
ALL_ACCOUNTS = {*STAFF, "member", "stranger"}


@pytest.fixture
def shop_accounts(service):
    """Four accounts by role, and the id of the shop that "member" belongs to."""
    accounts, shop = {name: service.get_inbox("account") for name in ALL_ACCOUNTS}, generate_id()
    entries = [accounts[name].to | {"attributes": {"account_type": name}} for name in STAFF]
    assert service.call_api("PUT", "/api/v1/recipients", json=entries).ok
    assert service.call_api(
        "PUT", f"/api/v1/groups/shop/{shop}", json={"members": [accounts["member"].to]}
    ).ok
    return accounts, shop


def get_target(inbox):
    return inbox.get(f"/{list_item_ids(inbox)[0]}/target")


@pytest.mark.parametrize(
    ("ref_type", "resource", "target_type", "id_key", "allowed"),
    [
        *[
            (name, name, name, "target_id", {*STAFF, "member"})
            for name in ("refund", "iot_card", "device", "agent_recharge", "wecom_approval")
        ],
        ("shop_fund", None, "shop_fund_summary", "target_id", {*STAFF, "member"}),
        ("package", None, "expiring_assets", None, ALL_ACCOUNTS),
        ("asset", None, "expiring_assets", None, ALL_ACCOUNTS),
        ("integration", "integration", "integration", "target_key", STAFF),
        ("card_sync", "integration", "integration", "target_key", STAFF),
        ("system_config", "system_config", "system_config", "target_key", {"super_admin"}),
        ("undeclared", "undeclared", None, None, set()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_preset_grants_access_by_account_type_and_membership(
    service, shop_accounts, ref_type, resource, target_type, id_key, allowed
):
    accounts, shop = shop_accounts
    if resource:
        service.call_api(
            "PUT", f"/api/v1/resources/{resource}/{shop}", json={"group": {"kind": "shop", "id": shop}}
        )
    send_events(
        service,
        build_system_notice([inbox.to for inbox in accounts.values()], ref={"type": ref_type, "id": shop}),
    )
    available_target = (
        UNAVAILABLE_TARGET
        | {"target_type": target_type, "available": True}
        | ({id_key: shop} if id_key else {})
    )
    assert {name: get_target(inbox) for name, inbox in accounts.items()} == {
        name: available_target if name in allowed else UNAVAILABLE_TARGET for name in accounts
    }


def test_existence_and_permission_are_checked_on_request(service, shop_accounts):
    accounts, shop = shop_accounts
    member, admin, resource = accounts["member"], accounts["super_admin"], f"/api/v1/resources/refund/{shop}"
    send_events(service, build_system_notice([member.to, admin.to], ref={"type": "refund", "id": shop}))
    assert get_target(admin) == UNAVAILABLE_TARGET
    service.call_api("PUT", resource, json={"group": {"kind": "shop", "id": shop}})
    assert get_target(member)["available"]
    service.call_api("POST", f"/api/v1/groups/shop/{shop}/members", json={"remove": [member.to]})
    assert get_target(member) == UNAVAILABLE_TARGET
    assert get_target(admin)["available"]
    service.call_api("DELETE", resource)
    assert get_target(admin) == UNAVAILABLE_TARGET


def test_all_denials_have_same_response(service):
    owner, other = service.get_inbox("account"), service.get_inbox("account")
    send_events(
        service,
        build_system_notice(owner.to),
        build_system_notice(owner.to, ref={"type": "package", "id": 1}),
    )
    with_ref, without_ref = list_item_ids(owner)
    assert owner.get(f"/{with_ref}/target")["available"]
    assert other.get(f"/{with_ref}/target") == UNAVAILABLE_TARGET
    make_column_due(service, owner, "expired_at", with_ref)
    for item_id in (with_ref, without_ref, "0", "nonsense"):
        assert owner.get(f"/{item_id}/target") == UNAVAILABLE_TARGET
