import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.events import deliver_events, fill_inbox
from tests.support.factories import build_like, build_message
from tests.support.sockets import CHANGES, COUNT, ITEMS
from tidings.domain import KINDS

RESYNC = {"change": "resync"}


def resume_socket(connect_socket, closed, **options):
    return connect_socket(closed.inbox, since=closed.version, client_state=closed.client_state, **options)


def test_resumed_client_equals_rest_after_missing_items_read_and_bump(service, connect_socket):
    inbox = service.get_inbox()
    deliver_events(service, build_message(inbox), build_like(inbox, "An"))
    closed = connect_socket(inbox)
    closed.close()
    for item in inbox.list_items():
        inbox.mark_read(item["id"])
    deliver_events(service, *[build_message(inbox)] * 7, build_like(inbox, "Binh"))

    resumed = resume_socket(connect_socket, closed, queues=[ITEMS, CHANGES, COUNT])

    resumed.assert_mirrors_rest()
    assert (len(resumed.items), [each["change"] for each in resumed.changes]) == (8, ["read"])


@pytest.mark.parametrize("kind", KINDS)
def test_since_replays_only_later_versions(service, connect_socket, kind):
    inbox = service.get_inbox(kind)
    deliver_events(service, build_message(inbox, "old"))
    version = inbox.get()["version"]
    deliver_events(service, build_message(inbox, "new"))

    assert connect_socket(inbox, since=version).items == inbox.list_items()[:1]
    assert connect_socket(inbox, since=version + 1).items == []
    assert connect_socket(inbox).items == []


@pytest.mark.parametrize("pruned_version", [1, 2, 3])
def test_gap_in_change_log_causes_resync(service, connect_socket, pruned_version):
    inbox = service.get_inbox()
    closed = connect_socket(inbox)
    closed.close()
    fill_inbox(inbox, 3)
    service.execute_sql(
        "DELETE FROM tidings.changes USING tidings.inboxes i"
        " WHERE inbox_id = i.id AND recipient_id = %s AND changes.version = %s",
        [inbox.id, pruned_version],
    )

    resumed = resume_socket(connect_socket, closed)

    assert RESYNC in resumed.changes
    resumed.assert_mirrors_rest()


@pytest.mark.parametrize("since", [5, 10**30])
def test_future_version_causes_resync_and_then_live_pushes(service, connect_socket, since):
    inbox = service.get_inbox()
    socket = connect_socket(inbox, since=since)
    service.publish(build_message(inbox))

    assert RESYNC in socket.changes
    assert socket.wait_for_items(1) == inbox.list_items()


def test_up_to_1000_changes_are_replayed_and_more_cause_resync(service, connect_socket):
    inbox = service.get_inbox()
    fill_inbox(inbox, 1001)

    within, beyond = connect_socket(inbox, since=1), connect_socket(inbox, since=0)

    assert (len(within.items), within.changes) == (1000, [])
    assert (beyond.items, beyond.changes[0]) == ([], RESYNC)

    inbox.send_action("/read-all")
    within.wait_for_count(0)
    assert within.changes == [RESYNC]


def test_resync_goes_to_items_without_changes_subscription(service, connect_socket):
    socket = connect_socket(service.get_inbox(), since=9, queues=[ITEMS])

    assert socket.wait_for_items(1) == [RESYNC]


def test_resync_is_deferred_for_changes_subscription_in_flight(service, connect_socket):
    socket = connect_socket(service.get_inbox(), since=9, queues=[ITEMS])
    socket.subscribe([CHANGES, COUNT])

    assert socket.wait_for_change("resync") == RESYNC
    assert socket.items == []


@pytest.mark.parametrize("seed", [1, 2])
def test_client_that_reconnects_during_random_changes_equals_rest(service, connect_socket, seed):
    inbox = service.get_inbox()
    fill_inbox(inbox, 3)
    persistent, reconnecting = connect_socket(inbox), connect_socket(inbox)

    def apply_random_actions(rng):
        for _ in range(40):
            action = rng.choice(["new", "like", "read", "unread", "archive", "unarchive"])
            if action in ("new", "like"):
                deliver_events(
                    service,
                    build_message(inbox) if action == "new" else build_like(inbox, str(rng.random())),
                )
            elif items := inbox.list_items(archived=str(action == "unarchive").lower()):
                inbox.send_action(f"/{rng.choice(items)['id']}/{action}").raise_for_status()

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(apply_random_actions, random.Random(seed * 10 + each)) for each in range(2)]
        while not all(each.done() for each in futures):
            reconnecting.close()
            reconnecting.apply_frames()
            reconnecting = resume_socket(connect_socket, reconnecting)
    for each in futures:
        each.result()

    for socket in (persistent, reconnecting):
        socket.assert_mirrors_rest()
        assert RESYNC not in socket.changes


def insert_notifications(inbox, row_count):
    inbox.service.execute_sql(
        "INSERT INTO tidings.notifications (recipient_kind, recipient_id, type, category, title)"
        " SELECT 'user', %s, 'OLD', 'SYSTEM', 'old' FROM generate_series(1, %s)",
        [inbox.id, row_count],
    )


def test_open_socket_receives_3000_changes_and_resync_above_10000(service, connect_socket):
    socket = connect_socket(service.get_inbox())

    insert_notifications(socket.inbox, 3000)
    socket.wait_for_count(3000)
    assert (len(socket.items), socket.changes) == (3000, [])

    insert_notifications(socket.inbox, 10_001)
    socket.wait_for_count(13_001)
    assert (len(socket.items), socket.changes) == (3000, [RESYNC])
