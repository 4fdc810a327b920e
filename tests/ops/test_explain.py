"""/ops/explain and `tidings explain`."""

import secrets

import pytest

from tests.support.commands import invoke_tidings
from tests.support.events import deliver_events
from tests.support.factories import ANN, FAR_FUTURE, build_like, build_message, build_user
from tests.support.operator import publish_by_sql
from tidings.dispatch.withdrawal import withdraw_event
from tidings.privacy.erase_tenant import erase_tenant
from tidings.privacy.subject_rows import Tenant
from tidings.retention.pruning import prune_records


@pytest.fixture
def explain(operator):
    def get_explanation(inbox=None, event_id=None):
        return operator.get_text("/explain", event_id=event_id, **(inbox.to if inbox else {}))

    return get_explanation


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("seen_at = now()", "It is unread."),
        ("read_at = now()", "It was read at"),
        ("archived_at = now()", "It was archived at"),
        ("snoozed_until = '2100-01-01Z'", "It is snoozed until 2100-01-01 00:00:00 UTC."),
        ("expired_at = now()", "It has since expired"),
    ],
)
def test_current_state_of_delivered_notification_is_reported(service, explain, assignment, expected):
    inbox = service.get_inbox()
    event_id = inbox.send("CREDIT_LOW")["event_id"]
    service.execute_sql(f"UPDATE tidings.notifications SET {assignment} WHERE recipient_id = %s", [inbox.id])
    for text in (explain(inbox), explain(event_id=event_id), explain(inbox, event_id)):
        assert expected in text


def test_each_skip_reason_is_reported(service, explain):
    inbox = service.get_inbox()
    assert "No event was dispatched to the recipient" in explain(inbox)
    service.wait_for_trace(service.publish(build_like(inbox, {"id": inbox.id, "name": "Self"})))
    inbox.send("CREDIT_LOW", expires_at="2001-01-01T00:00:00Z")
    inbox.send_request("PUT", "/preferences", json={"mutedCategories": ["MARKETING"]}).raise_for_status()
    inbox.send("UPGRADE_PROMPT")
    reused = inbox.send("CREDIT_LOW")["event_id"]
    inbox.send("ACCOUNT_WELCOME", event_id=reused)
    service.call_api("DELETE", f"/api/v1/events/{inbox.send('CREDIT_LOW')['event_id']}").raise_for_status()
    service.call_api("PUT", f"/api/v1/recipients/user/{inbox.id}", json={"enabled": False}).raise_for_status()
    inbox.send("CREDIT_LOW")
    text = explain(inbox)
    for expected in (
        "The recipient was its actor",
        "expired before it was dispatched",
        "The recipient has muted MARKETING.",
        "The recipient had muted its type",
        "rejected as a conflict",
        "It was withdrawn",
        "it is disabled in the directory",
        "the same event id can be published again",
    ):
        assert expected in text


@pytest.mark.parametrize("convert_id", [str, int, 'Trần (.*) "{}\\'.format])
def test_events_without_delivery_are_found_by_recipient(service, explain, convert_id):
    recipient_id = convert_id(secrets.randbelow(10**12))
    inbox, to = service.get_inbox("user", str(recipient_id)), build_user(recipient_id)
    publish_by_sql(service, type="PAYMENT_SUCCESS", to=[to])
    unrelated = publish_by_sql(service, type="UNKNOWN", to={**to, "kind": "account"})
    later = service.publish(build_message(to, deliver_at="2100-01-01T00:00:00Z"))
    text = explain(inbox)
    assert "It was rejected (ref: is required" in text
    assert later in text
    assert unrelated not in text


def test_non_member_and_other_kind_are_reported(service, explain):
    member, non_member, shop = (
        service.get_inbox("account"),
        service.get_inbox("account"),
        secrets.token_hex(8),
    )
    event = {"type": "sync.failed", "to": {"kind": "shop", "id": shop}, "args": {"subject": "Cards"}}
    assert "unknown, disabled or empty" in explain(event_id=publish_by_sql(service, **event))
    service.call_api(
        "PUT", f"/api/v1/groups/shop/{shop}", json={"members": [{**member.to, "role": "primary"}]}
    )
    event_id = publish_by_sql(service, **event)
    assert "It was delivered to the inbox" in explain(member, event_id)
    assert f"was not found in shop:{shop}" in explain(non_member, event_id)

    direct = member.send("sync.failed", args=event["args"])["event_id"]
    assert "is another recipient: check the kind" in explain(service.get_inbox("user", member.id), direct)


def test_command_accepts_event_recipient_or_both(service):
    inbox = service.get_inbox()
    event_id = f"user:\x1b[2J{inbox.id}"
    inbox.send("CREDIT_LOW", event_id=event_id)
    for args in ([event_id], [f"user:{inbox.id}"], ["--event", event_id, "--kind", "user", "--id", inbox.id]):
        result = invoke_tidings("explain", *args, env=service.env)
        assert result.returncode == 0, result.stderr
        assert f"delivered: user:\\x1b[2J{inbox.id} to user:{inbox.id}" in result.stdout


@pytest.mark.parametrize(
    ("args", "status", "expected"),
    [
        ([], 2, "provide an event id"),
        (["--to", "7"], 2, "must be KIND:ID"),
        (["--id", "7"], 2, "both --kind and --id"),
        (["--kind", "user", "--id", "7" * 200], 2, "longer than 128"),
        (["user:" + "7" * 200], 1, "longer than 128"),
        (["never-sent"], 1, "its transaction rolled back"),
    ],
)
def test_command_reports_invalid_arguments(service, args, status, expected):
    result = invoke_tidings("explain", *args, env=service.env)
    assert result.returncode == status
    assert expected in result.stderr
    assert "Traceback" not in result.stderr


def test_command_resolves_bare_id_and_pages(service):
    inbox = service.get_inbox()
    event_ids = deliver_events(service, *[build_message(inbox)] * 51)
    first, second = (
        invoke_tidings("explain", f"{inbox.id} ", "--page", page, env=service.env).stdout for page in (1, 2)
    )
    assert "add --page 2" in first
    assert [event_id in second for event_id in event_ids] == [True] + [False] * 50
    service.get_inbox("personal_customer", inbox.id).get_unread_count()
    service.call_api("PUT", f"/api/v1/recipients/account/{inbox.id}", json={}).raise_for_status()
    assert "specify the kind" in invoke_tidings("explain", inbox.id, env=service.env).stderr


def test_cancelled_addresses_are_exported_erased_and_pruned(manual_dispatch):
    db, catalog = manual_dispatch.db, manual_dispatch.get_catalog()
    manual_dispatch.send(
        build_message([build_user(ANN.id), build_user("bob")], event_id="scheduled", deliver_at=FAR_FUTURE)
    )
    manual_dispatch.publish(build_message(ANN.id, event_id="queued"))
    for event_id in ("scheduled", "queued"):
        withdraw_event(db, catalog, event_id)
    exported = [(each["event_id"], each["state"]) for each in manual_dispatch.export_recipient()["events"]]
    assert exported == [("scheduled", "cancelled"), ("queued", "cancelled")]
    manual_dispatch.erase_recipient()
    assert manual_dispatch.find_tables_containing(ANN.id) == set()
    assert manual_dispatch.execute_sql(
        "UPDATE tidings.cancelled_addresses SET created_at = '2001-01-01' RETURNING id"
    ) == [("bob",)]
    prune_records(db, catalog)
    assert manual_dispatch.find_tables_containing("bob") == set()


def test_tenant_deletion_leaves_no_cancelled_address(manual_dispatch):
    manual_dispatch.send(build_message(ANN.id, tenant="acme", deliver_at=FAR_FUTURE))
    erase_tenant(manual_dispatch.db, manual_dispatch.get_catalog(), Tenant("acme"))
    assert manual_dispatch.find_tables_containing(ANN.id) == set()
