import pytest

from tests.support.events import (
    get_event_path,
    get_field_name,
    get_outcomes,
    get_trace,
    list_item_ids,
    send_events,
)
from tests.support.factories import build_message, from_now, generate_id
from tidings.domain import Recipient
from tidings.inbox.counts import count_unread


@pytest.fixture
def service(module_service):
    yield module_service
    module_service.execute_sql("UPDATE tidings.announcements SET message = NULL")


def publish_announcement(inbox, text="Hello", **fields):
    event = build_message(inbox, text, to={"kind": "everyone", "id": inbox.kind}, **fields)
    trace = send_events(inbox.service, event)
    assert (trace["state"], trace["resolution"]) == ("done", "delivered")
    return trace["event_id"]


@pytest.mark.parametrize("kind", ["user", "account", "personal_customer"])
def test_an_announcement_reaches_its_kind_once_and_is_copied_only_into_opened_inboxes(service, kind):
    opened, unopened, new_inbox = (
        service.get_inbox(kind),
        service.get_inbox(kind),
        service.get_inbox(kind, generate_id()),
    )
    send_events(service, build_message(unopened))
    event_id = publish_announcement(opened)
    publish_announcement(opened, event_id=event_id)
    assert service.get_inbox("account" if kind == "user" else "user").get_unread_count() == 0
    assert (opened.get_unread_count(), new_inbox.get_unread_count()) == (1, 1)
    assert get_outcomes(get_trace(service, event_id)) == {opened.id: "delivered", new_inbox.id: "delivered"}
    opened.mark_read(*list_item_ids(opened))
    assert (opened.get_unread_count(), new_inbox.get_unread_count(), unopened.get_unread_count()) == (0, 1, 2)


def test_an_announcement_is_ordered_by_its_timestamp_and_a_bounded_read_all_skips_it(service):
    inbox = service.get_inbox()
    send_events(service, build_message(inbox, "before"))
    version = inbox.get()["version"]
    publish_announcement(inbox, "announced")
    send_events(service, build_message(inbox, "after"))
    assert inbox.send_action("/read-all", upTo=version).json() == {"updated": 1}
    assert [item["body"] for item in inbox.list_items()] == ["after", "announced", "before"]


def test_a_recipient_who_is_also_addressed_directly_gets_one_notification(service):
    inbox = service.get_inbox()
    send_events(service, build_message(inbox, to=[{"kind": "everyone", "id": "user"}, inbox.to]))
    assert inbox.get_unread_count() == 1


def test_an_announcement_uses_the_preferences_at_its_publication(service):
    muted_before, muted_after = service.get_inbox(), service.get_inbox()
    muted_before.send_request("PUT", "/preferences", json={"mutedCategories": ["SYSTEM"]})
    publish_announcement(muted_before)
    muted_before.send_request("PUT", "/preferences", json={})
    muted_after.send_request("PUT", "/preferences", json={"mutedCategories": ["SYSTEM"]})
    assert (muted_before.get_unread_count(), muted_after.get_unread_count()) == (0, 1)


def test_an_announcement_expires(service):
    inbox = service.get_inbox()
    publish_announcement(inbox, "current", expires_at="2099-01-01T00:00:00Z")
    send_events(
        service,
        build_message(
            inbox, "expired", to={"kind": "everyone", "id": "user"}, expires_at=from_now(seconds=-1)
        ),
    )
    assert [(item["body"], item["expiredAt"]) for item in inbox.list_items()] == [
        ("current", "2099-01-01T00:00:00Z")
    ]


def test_a_new_inbox_receives_the_announcements_of_the_last_thirty_days(service):
    existing = service.get_inbox()
    send_events(service, build_message(existing, "personal"))
    service.execute_sql(
        "UPDATE tidings.inboxes SET created_at = now() - interval '1 year' WHERE recipient_id = %s",
        [existing.id],
    )
    for days in (31, 29):
        service.execute_sql(
            "UPDATE tidings.announcements SET created_at = now() - make_interval(days => %s) WHERE event_id = %s",
            [days, publish_announcement(existing, str(days))],
        )
    assert [item["body"] for item in service.get_inbox().list_items()] == ["29"]
    assert [item["body"] for item in existing.list_items()] == ["personal", "29", "31"]


@pytest.mark.parametrize("selector", ["event", "reference"])
def test_a_withdrawal_applies_to_opened_and_unopened_inboxes(service, selector):
    opened, unopened, ref_id = service.get_inbox(), service.get_inbox(), generate_id()
    event_id = publish_announcement(opened, ref={"type": "SYSTEM", "id": ref_id})
    assert opened.get_unread_count() == 1
    if selector == "event":
        service.call_api("DELETE", get_event_path(event_id))
    else:
        service.call_api("POST", f"/api/v1/references/SYSTEM/{ref_id}/withdraw")
    assert (opened.list_items(), unopened.list_items()) == ([], [])


@pytest.mark.parametrize("kind", ["user", "account"])
def test_marking_read_by_reference_applies_to_unopened_inboxes(service, kind):
    opened, unopened, ref_id = service.get_inbox(kind), service.get_inbox(kind), generate_id()
    publish_announcement(opened, ref={"type": "SYSTEM", "id": ref_id})
    [item_id] = list_item_ids(opened)
    service.call_api("POST", f"/api/v1/references/SYSTEM/{ref_id}/read")
    opened.send_action(f"/{item_id}/unread")
    publish_announcement(opened, "another")
    read_states = [
        [item[get_field_name(inbox, "is_read")] for item in inbox.list_items()]
        for inbox in (opened, unopened)
    ]
    assert read_states == [[False, False], [False, True]]


def test_a_republished_event_id_reaches_the_inboxes_without_a_copy(service):
    early, late = service.get_inbox(), service.get_inbox()
    event_id = publish_announcement(early, "old")
    assert early.get_unread_count() == 1
    service.call_api("DELETE", get_event_path(event_id))
    publish_announcement(early, "new", event_id=event_id)
    assert ([item["body"] for item in late.list_items()], early.list_items()) == (["new"], [])
    assert get_outcomes(get_trace(service, event_id)) == {early.id: "withdrawn", late.id: "delivered"}


@pytest.mark.parametrize(
    "variants",
    [
        [{"expires_at": "2020-01-01T00:00:00Z"}],
        [{"expires_at": "2020-01-01T00:00:00Z"}, {}],
        [{}, {"type": "CREDIT_LOW", "args": {}}],
        [{}, {"type": "CREDIT_LOW", "args": {}}, {}],
        [{}, {"args": {"message": "Changed"}}],
    ],
    ids=["expired", "expired then resent", "other type", "other type then the first", "other text"],
)
def test_an_announcement_has_the_same_trace_as_a_direct_event(service, variants):
    def send_variants(is_announcement):
        early, late, event_id = service.get_inbox(), service.get_inbox(), generate_id()
        to = {"kind": "everyone", "id": "user"} if is_announcement else [early.to, late.to]
        for index, fields in enumerate(variants):
            send_events(service, build_message(early, event_id=event_id, to=to) | fields)
            if index == 0:
                early.get_unread_count()
        late_texts = [item["body"] for item in late.list_items()]
        trace = get_trace(service, event_id)
        return (
            trace["state"],
            trace["resolution"],
            [get_outcomes(trace)[inbox.id] for inbox in (early, late)],
            late_texts,
        )

    expected = send_variants(is_announcement=False)
    assert send_variants(is_announcement=True) == expected


@pytest.mark.parametrize("is_one_request", [False, True])
@pytest.mark.parametrize(
    ("fields", "expected_outcome"), [({}, "delivered"), ({"type": "CREDIT_LOW", "args": {}}, "conflict")]
)
def test_an_announcement_uses_its_idempotency_key_in_an_inbox_without_a_copy(
    service, is_one_request, fields, expected_outcome
):
    inbox, event_id = service.get_inbox(), generate_id()
    announcement = build_message(inbox, "announced", event_id=event_id, to={"kind": "everyone", "id": "user"})
    direct_event = build_message(inbox, "direct", event_id=event_id) | fields
    if is_one_request:
        service.publish([announcement, direct_event])
    else:
        send_events(service, announcement)
        service.publish(direct_event)
    send_events(service, build_message(service.get_inbox()))  # is dispatched after both
    assert get_outcomes(get_trace(service, event_id)) == {inbox.id: expected_outcome}
    assert [item["body"] for item in inbox.list_items()] == ["announced"]


def test_server_counts_include_announcements_and_a_disabled_recipient_keeps_them(manual_dispatch):
    everyone = {"kind": "everyone", "id": "user"}
    manual_dispatch.send(build_message(everyone), build_message(everyone, tenant="acme"))
    manual_dispatch.execute_sql(
        "INSERT INTO tidings.recipients (kind, id, enabled) VALUES ('user', 'b', false)"
    )
    recipients = [Recipient("user", name) for name in "aba"]
    with manual_dispatch.db.connect() as conn:
        assert count_unread(conn, recipients, "acme") == [2, 0, 2]
        conn.execute("UPDATE tidings.recipients SET enabled = true")
        assert count_unread(conn, recipients, "acme") == [2, 2, 2]
