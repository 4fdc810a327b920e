"""A dedicated service with low limits, an origin allowlist, and accounts in a host table."""

from socket import SO_RCVBUF, SOL_SOCKET

import pytest
import websocket

from tests.support.events import deliver_events, fill_inbox
from tests.support.factories import build_message
from tests.support.sockets import ITEMS, Frame, RawSocket, format_frame
from tests.support.waiting import wait_until
from tidings.domain import KINDS

MAX_SOCKETS = 6
STAFF_IN_HOST_TABLE = """
[recipients.account]
available = "SELECT id FROM public.staff WHERE id = ANY(:ids) AND active"
"""


@pytest.fixture(scope="module")
def service(start_module_service, tmp_path_factory):
    env = {
        "TIDINGS_MAX_SOCKETS": MAX_SOCKETS,
        "TIDINGS_MAX_SOCKETS_PER_RECIPIENT": 2,
        "TIDINGS_CORS_ORIGINS": "https://shop.example",
    }
    service = start_module_service(env=env, process_types=["web", "relay", "dispatch"])
    service.execute_sql("CREATE TABLE public.staff (id text PRIMARY KEY, active boolean DEFAULT true)")
    catalog = tmp_path_factory.mktemp("catalog") / "staff.toml"
    catalog.write_text(STAFF_IN_HOST_TABLE)
    result = service.run_cli("migrate", env={"TIDINGS_CATALOG": f"marketplace,backoffice,{catalog}"})
    assert result.returncode == 0, result.stderr
    return service


def create_staff_inbox(service, kind):
    inbox = service.get_inbox(kind)
    service.execute_sql("INSERT INTO public.staff VALUES (%s)", [inbox.id])
    return inbox


def get_handshake_status(url, **options):
    try:
        RawSocket(url, **options).close()
    except websocket.WebSocketBadStatusException as error:
        return error.status_code
    return 101


def test_max_sockets_rejects_handshakes_but_not_rest_requests(service, open_raw_socket):
    sockets = [open_raw_socket(service.ws_url) for _ in range(MAX_SOCKETS)]

    assert get_handshake_status(service.ws_url) == 503
    assert service.get_inbox().get_unread_count() == 0
    sockets[0].close()
    wait_until(lambda: get_handshake_status(service.ws_url) == 101)


def test_sockets_per_recipient_are_limited(service, connect_socket, open_raw_socket):
    inbox = service.get_inbox()
    first, _, third = connect_socket(inbox), connect_socket(inbox), open_raw_socket(service.ws_url)

    third.connect(inbox.token)

    assert (third.wait_closed(), third.close_code) == ("too_many_sockets", 1013)
    assert connect_socket(service.get_inbox()).is_open
    first.send("DISCONNECT")
    first.wait_closed()
    assert connect_socket(inbox).is_open


def test_handshake_requires_allowed_same_or_absent_origin(service):
    assert get_handshake_status(service.ws_url, origin="https://other.example") == 403
    assert get_handshake_status(service.ws_url, origin="https://shop.example") == 101
    assert get_handshake_status(service.ws_url, origin=service.url) == 101
    assert get_handshake_status(service.ws_url, suppress_origin=True) == 101


def test_slow_reader_is_disconnected_without_blocking_others(service, connect_socket):
    inbox = service.get_inbox()
    stalled = websocket.create_connection(
        service.ws_url,
        timeout=30,
        skip_utf8_validation=True,
        sockopt=[(SOL_SOCKET, SO_RCVBUF, 65_536)],
    )
    stalled.send(format_frame("CONNECT", {"passcode": inbox.token}))
    stalled.send(format_frame("SUBSCRIBE", {"id": 0, "destination": ITEMS, "receipt": 0}))
    assert [stalled.recv().split()[0] for _ in range(2)] == ["CONNECTED", "RECEIPT"]
    active = connect_socket(inbox)

    fill_inbox(inbox, 500, "提" * 2000)

    assert len(active.wait_for_items(500)) == 500
    wait_until(lambda: "slow_reader" in service.read_logs())
    frames = [Frame.from_bytes(text.encode()) for text in iter(stalled.recv, "")]
    stalled.shutdown()
    assert len(frames) < 500
    assert frames[-1].headers["code"] == "slow_reader"
    assert active.is_open


def test_recipient_disabled_in_host_table_is_disconnected_and_rejected(
    service, connect_socket, open_raw_socket
):
    disabled, enabled = (connect_socket(create_staff_inbox(service, "account")) for _ in range(2))

    service.execute_sql("UPDATE public.staff SET active = false WHERE id = %s", [disabled.inbox.id])

    assert disabled.wait_closed() == "forbidden"
    assert open_raw_socket(service.ws_url).connect(disabled.inbox.token).headers["code"] == "forbidden"
    service.publish(build_message(enabled.inbox))
    enabled.wait_for_count(1)


def test_host_query_failure_delays_only_pushes_of_its_kind(service, connect_socket, open_raw_socket):
    account, user = (
        connect_socket(create_staff_inbox(service, "account")),
        connect_socket(service.get_inbox()),
    )

    service.execute_sql("ALTER TABLE public.staff RENAME TO staff_renamed")
    try:
        service.execute_sql(
            "INSERT INTO tidings.notifications (recipient_kind, recipient_id, type, category, title)"
            " VALUES ('account', %s, 'sync.failed', 'sync', 'stored')",
            [account.inbox.id],
        )
        assert open_raw_socket(service.ws_url).connect(account.inbox.token).headers["code"] == "unavailable"
        service.publish(build_message(user.inbox))
        user.wait_for_count(1)
        assert account.items == []
    finally:
        service.execute_sql("ALTER TABLE public.staff_renamed RENAME TO staff")

    assert account.wait_for_items(1) == account.inbox.list_items()


def test_unreadable_row_causes_resync_and_blocks_no_other_inbox(service, connect_socket):
    corrupt, other = connect_socket(service.get_inbox()), connect_socket(service.get_inbox())

    service.execute_sql(
        "INSERT INTO tidings.notifications (recipient_kind, recipient_id, type, category, title, activity_at)"
        " VALUES ('user', %s, 'OLD', 'SYSTEM', 'bad', 'infinity'),"
        " ('user', %s, 'OLD', 'SYSTEM', 'good', now())",
        [corrupt.inbox.id, other.inbox.id],
    )

    assert other.wait_for_items(1) == other.inbox.list_items()
    corrupt.wait_for_change("resync")
    service.publish(build_message(corrupt.inbox, "later"))
    assert "later" in corrupt.wait_for_items(1)[0]["body"]


def test_cleanup_of_unread_row_keeps_list_count_summary_and_socket_consistent(service, connect_socket):
    inbox = create_staff_inbox(service, "account")
    deliver_events(
        service,
        *[{"type": "approval.result", "to": inbox.to, "args": {"subject": "Leave", "approved": True}}] * 2,
    )
    socket = connect_socket(inbox)
    old = inbox.list_items()[0]["id"]
    service.execute_sql(
        "UPDATE tidings.notifications SET activity_at = now() - interval '2 years' WHERE id = %s", [old]
    )

    assert service.run_cli("cleanup").returncode == 0

    assert socket.wait_for_change("removed")["ids"] == [old]
    socket.assert_mirrors_rest()
    assert socket.counts[-1]["count"] == len(inbox.list_items()) == inbox.get("/unread-summary")["total"] == 1


# Last, because every later inbox of this service would contain these announcements.
@pytest.mark.parametrize("kind", KINDS)
def test_an_announcement_reaches_open_sockets_and_can_be_withdrawn(service, connect_socket, kind):
    sockets = [connect_socket(create_staff_inbox(service, kind)) for _ in range(2)]

    event_id = service.publish(build_message(sockets[0].inbox, to={"kind": "everyone", "id": kind}))
    for socket in sockets:
        assert socket.wait_for_items(1) == socket.inbox.list_items()
    service.call_api("DELETE", f"/api/v1/events/{event_id}").raise_for_status()

    for socket in sockets:
        assert socket.wait_for_change("removed")["ids"] == [socket.items[0]["id"]]
        socket.assert_mirrors_rest()
