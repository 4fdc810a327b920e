from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from tests.support.events import get_event_path, get_outcomes, list_item_ids, make_column_due, send_events
from tests.support.factories import build_inquiry, build_like, build_message, from_now, generate_id
from tests.support.sockets import Socket


@pytest.fixture
def inbox(service):
    return service.get_inbox()


def list_titles(inbox):
    return [item["title"].removesuffix(" liked your listing") for item in inbox.list_items()]


def test_a_new_actor_bumps_the_aggregate_and_preserves_its_id_and_created_at(service, inbox):
    send_events(service, build_like(inbox, "Ann"), build_message(inbox))
    other, before = inbox.list_items()
    inbox.send_action("/read-all")
    bob = {"id": "2", "name": "Bob", "avatar": "/avatars/2.png"}
    assert get_outcomes(send_events(service, build_like(inbox, "Bob", actor=bob))) == {inbox.id: "merged"}
    after, second = inbox.list_items()
    assert (after["id"], after["createdAt"], second["id"]) == (before["id"], before["createdAt"], other["id"])
    assert (after["actorCount"], after["latestActor"], after["readAt"], inbox.get_unread_count()) == (
        2,
        bob,
        None,
        1,
    )
    assert list_titles(inbox)[0] == "Bob and 1 other"
    send_events(service, build_like(inbox, "Cy"))
    query = service.execute_sql("SELECT title FROM tidings.notifications WHERE id = %s", [after["id"]])
    assert query == [("Cy and 2 others liked your listing",)]


def test_with_once_per_actor_a_known_actor_only_updates_name_and_avatar(service, inbox):
    send_events(service, build_like(inbox, "Ann"), build_like(inbox, "Bob"), build_like(inbox, "Ann"))
    inbox.send_action("/read-all")
    before = inbox.get()
    assert get_outcomes(send_events(service, build_like(inbox, "Bob", args={"listing_title": "New"}))) == {
        inbox.id: "merged"
    }
    assert inbox.get() == before
    robert = {"id": "bob", "name": "Robert", "avatar": "/robert.png"}
    send_events(
        service,
        build_like(inbox, "Bob", actor=robert),
        build_like(inbox, "Ann", actor={"id": "ann", "name": "Anna"}),
    )
    renamed = {name: before["items"][0][name].replace("Bob", "Robert") for name in ("title", "body")}
    assert inbox.list_items() == [before["items"][0] | renamed | {"latestActor": robert}]
    query = "SELECT title, actors -> 1 ->> 'name' FROM tidings.notifications WHERE recipient_id = %s"
    assert service.execute_sql(query, [inbox.id]) == [(renamed["title"], "Anna")]


@pytest.mark.parametrize("is_one_batch", [False, True])
def test_a_new_event_of_a_known_actor_bumps_the_aggregate(service, inbox, is_one_batch):
    send_events(service, build_inquiry(inbox, "Ann", "first"), build_message(inbox))
    inbox.send_action("/read-all")
    events = [
        build_inquiry(inbox, name, text) for name, text in [("Bob", "2"), ("Bob", "3"), ("Ann", "last")]
    ]
    for batch in [events] if is_one_batch else [[event] for event in events]:
        assert get_outcomes(send_events(service, *batch)) == {inbox.id: "merged"}
    first_item, _ = inbox.list_items()
    assert (first_item["title"], first_item["read"], inbox.get_unread_count()) == (
        "Ann and 1 other sent you an inquiry",
        False,
        1,
    )
    assert "“last”" in first_item["body"]
    actor_ids = "SELECT jsonb_path_query_array(actors, '$[*].id') FROM tidings.notifications WHERE id = %s"
    assert service.execute_sql(actor_ids, [first_item["id"]]) == [(["ann", "bob"],)]


@pytest.mark.parametrize("action", [None, "read", "archive"])
@pytest.mark.parametrize("name", ["Ann", "Bao"])
def test_withdrawing_the_latest_event_restores_the_earlier_state(service, inbox, name, action):
    send_events(
        service, build_inquiry(inbox, "Ann", "first", expires_at=from_now(days=1)), build_message(inbox)
    )
    if action:
        inbox.send_action(f"/{list_item_ids(inbox)[1]}/{action}")
    expected = (inbox.list_items(), inbox.list_items(archived=True), inbox.get_unread_count())
    with Socket(inbox) as socket:
        event_id = send_events(service, build_inquiry(inbox, name, "withdrawn"))["event_id"]
        service.call_api("DELETE", get_event_path(event_id))
        assert (inbox.list_items(), inbox.list_items(archived=True), inbox.get_unread_count()) == expected
        socket.assert_mirrors_rest()


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_the_events_of_an_actor_can_be_withdrawn_in_any_order(service, inbox, order):
    events = {
        index: build_inquiry(inbox, "Ann", f"text {index}", event_id=generate_id()) for index in range(3)
    }
    send_events(service, *events.values())
    for index in order[:-1]:
        service.call_api("DELETE", get_event_path(events.pop(index)["event_id"]))
        [item] = inbox.list_items()
        assert (f"“text {max(events)}”" in item["body"], item["actorCount"]) == (True, 1)
        query = (
            "SELECT args ->> 'listing_title' FROM tidings.actor_events WHERE notification_id = %s ORDER BY id"
        )
        assert service.execute_sql(query, [item["id"]]) == [
            (f"text {event_index}",) for event_index in events
        ]
    service.call_api("DELETE", get_event_path(events[order[-1]]["event_id"]))
    assert inbox.list_items() == []


def test_a_withdrawal_preserves_an_unread_event_and_an_explicit_unread(service, inbox):
    send_events(service, build_like(inbox, "Ann"))
    inbox.send_action("/read-all")
    bao, cy, dee = (build_like(inbox, name, event_id=generate_id()) for name in ("Bao", "Cy", "Dee"))
    send_events(service, bao, cy)
    for event, expected_count in [(bao, 1), (cy, 0)]:
        service.call_api("DELETE", get_event_path(event["event_id"]))
        assert inbox.get_unread_count() == expected_count
    send_events(service, dee)
    for action in ("read", "unread"):
        inbox.send_action(f"/{list_item_ids(inbox)[0]}/{action}")
    service.call_api("DELETE", get_event_path(dee["event_id"]))
    assert (list_titles(inbox), inbox.get_unread_count()) == (["Ann"], 1)


def test_an_aggregate_excludes_its_actor_but_a_direct_event_does_not(service, inbox):
    recipient_actor = {"id": inbox.id, "name": "Me"}
    assert get_outcomes(send_events(service, build_like(inbox, "Me", actor=recipient_actor))) == {
        inbox.id: "self"
    }
    for event in (
        build_like(inbox, "Me", actor=recipient_actor | {"kind": "account"}),
        build_message(inbox, actor=recipient_actor),
    ):
        assert get_outcomes(send_events(service, event)) == {inbox.id: "delivered"}
    assert [item["actorCount"] for item in inbox.list_items()] == [1, 1]


def test_events_aggregate_by_type_and_reference_and_only_with_an_actor(service, inbox):
    unlock = build_like(inbox, "Ann", type="UNLOCK_PHONE")
    send_events(
        service,
        build_like(inbox, "Ann"),
        build_like(inbox, "Ann", "2"),
        unlock,
        *[unlock | {"actor": None}] * 2,
    )
    assert [item["actorCount"] for item in inbox.list_items()] == [0, 0, 1, 1, 1]


def test_twenty_concurrent_actors_produce_one_unread_notification(service, inbox):
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda number: send_events(service, build_like(inbox, f"Fan {number}")), range(20)))
    [item] = inbox.list_items()
    assert (item["actorCount"], inbox.get_unread_count()) == (20, 1)
    query = "SELECT count(*) FROM tidings.notification_actors WHERE notification_id = %s"
    assert service.execute_sql(query, [item["id"]]) == [(20,)]


def test_an_actor_concurrent_with_a_bounded_read_all_is_never_marked_read(service, inbox):
    send_events(service, build_like(inbox, "Ann"))
    with ThreadPoolExecutor(1) as pool:
        for number in range(15):
            version = inbox.get()["version"]
            delivery = pool.submit(send_events, service, build_like(inbox, f"Fan {number}"))
            while not delivery.done():
                inbox.send_action("/read-all", upTo=version)
            inbox.send_action("/read-all", upTo=version)
            assert inbox.get_unread_count() == 1


@pytest.mark.parametrize("removal", ["expired", "deleted"])
def test_after_expiry_or_deletion_the_next_actor_starts_a_new_aggregate(service, inbox, removal):
    send_events(service, build_like(inbox, "Ann"), build_like(inbox, "Bob", expires_at=from_now(hours=1)))
    [old_id] = list_item_ids(inbox)
    if removal == "expired":
        make_column_due(service, inbox, "expired_at")
    else:
        service.execute_sql("DELETE FROM tidings.notifications WHERE id = %s", [old_id])
    assert get_outcomes(send_events(service, build_like(inbox, "Ann"))) == {inbox.id: "delivered"}
    assert list_titles(inbox) == ["Ann"]
    assert list_item_ids(inbox) != [old_id]


def test_a_bump_unarchives_renews_the_expiry_and_replaces_the_arguments(service, inbox):
    send_events(
        service, build_like(inbox, "Ann", args={"listing_title": "Bike"}, expires_at=from_now(hours=1))
    )
    inbox.send_action(f"/{list_item_ids(inbox)[0]}/archive")
    send_events(
        service,
        build_like(inbox, "Bob", args={"listing_title": "Red bike"}, expires_at="2099-01-01T00:00:00Z"),
    )
    [item] = inbox.list_items()
    assert (item["expiredAt"], item["archivedAt"]) == ("2099-01-01T00:00:00Z", None)
    assert "“Red bike”" in item["body"]


def test_a_bump_preserves_a_snooze(service, inbox):
    send_events(service, build_like(inbox, "Ann"))
    inbox.send_action(f"/{list_item_ids(inbox)[0]}/snooze", until=from_now(hours=1))
    send_events(service, build_like(inbox, "Bob"))
    assert (inbox.list_items(), inbox.get_unread_count()) == ([], 0)
    make_column_due(service, inbox, "snoozed_until")
    assert list_titles(inbox) == ["Bob and 1 other"]


def test_a_bounded_read_all_skips_an_actor_added_during_a_snooze(service, inbox):
    send_events(service, build_like(inbox, "Ann"))
    [item_id] = list_item_ids(inbox)
    inbox.send_action(f"/{item_id}/snooze", until=from_now(hours=1))
    version = inbox.get()["version"]
    send_events(service, build_like(inbox, "Bob"))
    for action in ("archive", "unarchive"):
        inbox.send_action(f"/{item_id}/{action}")
    assert inbox.send_action("/read-all", upTo=version).json() == {"updated": 0}
    assert inbox.send_action("/read-all", upTo=inbox.get()["version"]).json() == {"updated": 1}


def test_a_withdrawal_removes_only_that_event_from_the_aggregate(service, inbox):
    ann, bob, bob_again = (
        build_like(inbox, name, event_id=generate_id(), args={"listing_title": f"As {name} saw it"})
        for name in ("Ann", "Bob", "Bob")
    )
    send_events(service, ann, bob, bob_again)
    for event, expected_titles in [
        (bob, ["Bob and 1 other"]),
        (bob, ["Bob and 1 other"]),
        (bob_again, ["Ann"]),
    ]:
        service.call_api("DELETE", get_event_path(event["event_id"]))
        assert list_titles(inbox) == expected_titles
    assert "As Ann saw it" in inbox.list_items()[0]["body"]
    service.call_api("DELETE", get_event_path(ann["event_id"]))
    assert (inbox.list_items(), inbox.get_unread_count()) == ([], 0)
