import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.events import deliver_events, fill_inbox
from tests.support.factories import build_like, build_message, from_now
from tests.support.sockets import COUNT, ITEMS
from tidings.domain import KINDS

every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
def test_pushed_notification_and_count_equal_rest_responses(service, connect_socket, kind):
    inbox = service.get_inbox(kind)
    socket = connect_socket(inbox)
    assert socket.counts == [inbox.get("/unread-count")]

    service.publish(build_message(inbox))

    socket.wait_for_count(1)
    page = inbox.get()
    assert socket.items == page["items"]
    assert socket.counts[-1] == inbox.get("/unread-count")
    assert socket.list_messages(ITEMS)[0].headers["inbox-version"] == str(page["version"])


def test_same_id_of_another_kind_receives_nothing(service, connect_socket):
    account = service.get_inbox("account")
    customer = service.get_inbox("personal_customer", account.id)
    socket = connect_socket(customer)

    deliver_events(service, build_message(account, "theirs"))
    service.publish(build_message(customer, "mine"))

    [item] = socket.wait_for_items(1)
    assert [item] == customer.list_items()


@every_kind
def test_reading_last_unread_notification_pushes_count_zero(service, connect_socket, kind):
    inbox = service.get_inbox(kind)
    deliver_events(service, build_message(inbox))
    socket = connect_socket(inbox)
    [item] = inbox.list_items()

    inbox.mark_read(item["id"])

    socket.wait_for_count(0)
    assert socket.changes == [{"change": "read", "ids": [item["id"]]}]


def test_concurrent_duplicate_reads_decrement_count_once(service, connect_socket):
    inbox = service.get_inbox()
    fill_inbox(inbox, 3)
    sockets = [connect_socket(inbox), connect_socket(inbox)]

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(inbox.mark_read, [inbox.list_items()[0]["id"]] * 2))

    assert inbox.get_unread_count() == 2
    for socket in sockets:
        socket.assert_mirrors_rest()
        assert [each["count"] for each in socket.counts] == [3, 2]


@every_kind
def test_every_action_is_synchronized_to_another_client(service, connect_socket, kind):
    inbox = service.get_inbox(kind)
    fill_inbox(inbox, 3)
    socket = connect_socket(inbox)
    one, two, _ = (item["id"] for item in inbox.list_items())

    for path in (
        f"/{one}/read",
        f"/{one}/unread",
        f"/{two}/archive",
        f"/{two}/unarchive",
        "/seen",
        "/read-all",
    ):
        inbox.send_action(path).raise_for_status()
        socket.assert_mirrors_rest()
    inbox.send_action("/archive-read").raise_for_status()
    inbox.send_request("PUT", "/preferences", json={}).raise_for_status()
    socket.assert_mirrors_rest()

    change_types = [each["change"] for each in socket.changes if each["change"] != "preferences"]
    assert change_types == ["read", "unread", "archived", "unarchived", "read", "archived"]


def test_a_bump_pushes_the_same_id_again_with_a_higher_version(service, connect_socket):
    inbox = service.get_inbox()
    socket = connect_socket(inbox)
    service.publish(build_like(inbox, "An"))
    socket.wait_for_items(1)

    service.publish(build_like(inbox, "Binh"))

    first, second = socket.wait_for_items(2)
    assert (second["id"], second["actorCount"]) == (first["id"], 2)
    older, newer = (int(frame.headers["inbox-version"]) for frame in socket.list_messages(ITEMS))
    assert older < newer
    socket.assert_mirrors_rest()


def test_withdrawal_removes_a_notification_and_shrinks_an_aggregate(service, connect_socket):
    inbox = service.get_inbox()
    plain, _, liked = deliver_events(
        service, build_message(inbox), build_like(inbox, "An"), build_like(inbox, "Binh")
    )
    socket = connect_socket(inbox)

    for event_id in (plain, liked):
        service.call_api("DELETE", f"/api/v1/events/{event_id}").raise_for_status()

    socket.assert_mirrors_rest()
    assert len(socket.wait_for_change("removed")["ids"]) == 1
    assert socket.wait_for_change("updated")["items"][0]["actorCount"] == 1


def test_expiry_and_snooze_end_are_pushed_without_request(service, connect_socket):
    snoozed_inbox = service.get_inbox()
    deliver_events(service, build_message(snoozed_inbox))
    [item] = snoozed_inbox.list_items()
    snoozed_socket = connect_socket(snoozed_inbox)
    sockets = [connect_socket(service.get_inbox(kind)) for kind in KINDS]

    service.publish([build_message(each.inbox, expires_at=from_now(seconds=4)) for each in sockets])
    snoozed_inbox.send_action(f"/{item['id']}/snooze", until=from_now(seconds=3)).raise_for_status()

    for socket in sockets:
        assert socket.wait_for_change("removed")["ids"] == [socket.items[0]["id"]]
        socket.wait_for_count(0)
    assert snoozed_socket.wait_for_items(1)[0]["id"] == item["id"]
    snoozed_socket.assert_mirrors_rest()
    assert [each["count"] for each in snoozed_socket.counts] == [1, 0, 1]


def test_stored_notification_of_hidden_type_is_not_pushed(service, connect_socket):
    inbox = service.get_inbox("personal_customer")
    socket = connect_socket(inbox)
    service.execute_sql(
        "INSERT INTO tidings.notifications (recipient_kind, recipient_id, type, category, title)"
        " VALUES ('personal_customer', %s, 'sync.failed', 'sync', 'internal')",
        [inbox.id],
    )
    service.publish(build_message(inbox))

    socket.wait_for_count(1)
    for each in (socket, connect_socket(inbox, since=0)):
        assert [item["type"] for item in each.items] == ["package.expiring"]
        assert each.changes == []


def test_content_length_counts_bytes_and_the_next_frame_parses(service, connect_socket):
    inbox = service.get_inbox()
    socket = connect_socket(inbox)
    texts = ["Trần 提醒 🎉 £9", "提" * 2000, "after"]

    service.publish([build_message(inbox, text) for text in texts])

    assert all(text in item["body"] for text, item in zip(texts, socket.wait_for_items(3), strict=True))


def test_a_fan_out_to_a_thousand_uuids_is_pushed(service, connect_socket):
    inboxes = [service.get_inbox("user", str(uuid.uuid4())) for _ in range(1000)]
    sockets = [connect_socket(inbox) for inbox in inboxes[::111]]

    service.publish(build_message(inboxes[0], to=[inbox.to for inbox in inboxes]))

    assert [len(socket.wait_for_items(1)) for socket in sockets] == [1] * 10


def test_burst_is_pushed_completely_with_coalesced_counts(service, connect_socket):
    inbox = service.get_inbox()
    socket = connect_socket(inbox)

    service.publish([build_message(inbox, f"{number} {'提' * 1000}") for number in range(500)])

    socket.wait_for_count(500)
    assert len(socket.items) == 500
    assert len(socket.counts) < 100
    assert socket.changes == []
    versions = [int(frame.headers["inbox-version"]) for frame in socket.list_frames("MESSAGE")]
    assert versions == sorted(versions)
    socket.assert_mirrors_rest()


def test_language_of_connect_overrides_handshake(service, connect_socket):
    inbox = service.get_inbox()
    handshake = ["Accept-Language: zh-CN,en;q=0.8"]
    sockets = {
        "en": connect_socket(inbox),
        "zh": connect_socket(inbox, header=handshake),
        "vi": connect_socket(inbox, header=handshake, headers={"accept-language": "vi"}),
    }

    service.publish({"type": "CREDIT_LOW", "to": inbox.to})

    for locale, socket in sockets.items():
        assert socket.wait_for_items(1) == inbox.list_items(headers={"Accept-Language": locale})
    assert len({socket.items[0]["title"] for socket in sockets.values()}) == 3


def test_unsubscribe_stops_messages(service, connect_socket):
    inbox = service.get_inbox()
    socket = connect_socket(inbox, queues=[ITEMS, COUNT])
    socket.send("UNSUBSCRIBE", {"id": ITEMS, "receipt": "unsubscribed"})
    socket.wait_until(lambda: socket.frames[-1].headers.get("receipt-id") == "unsubscribed")

    service.publish(build_message(inbox))

    socket.wait_for_count(1)
    assert socket.items == []
