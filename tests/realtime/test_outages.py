"""One web process reaches Postgres through a proxy. The other processes connect directly."""

from contextlib import closing

import pytest

from tests.realtime.proxy import Proxy
from tests.support.events import fill_inbox
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def proxy(service):
    with closing(Proxy(service.env["TIDINGS_DATABASE_URL"])) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def web_process(service, proxy):
    process = service.start_process("web", {"TIDINGS_DATABASE_URL": proxy.url})
    yield process
    process.stop()


def test_open_sockets_receive_changes_made_during_postgres_outage(
    service, proxy, web_process, connect_socket, open_raw_socket
):
    intact, pruned = (connect_socket(service.get_inbox(), url=web_process.ws_url) for _ in range(2))

    proxy.start_outage()
    wait_until(lambda: not web_process.is_ready())
    assert open_raw_socket(web_process.ws_url).connect(intact.inbox.token).headers["code"] == "unavailable"
    for socket in (intact, pruned):
        fill_inbox(socket.inbox, 3)
        socket.inbox.mark_read(socket.inbox.list_items()[0]["id"])
    service.execute_sql(
        "DELETE FROM tidings.changes USING tidings.inboxes i WHERE inbox_id = i.id AND recipient_id = %s",
        [pruned.inbox.id],
    )
    proxy.is_down = False

    for socket in (intact, pruned):
        socket.assert_mirrors_rest()
    assert (len(intact.items), [each["change"] for each in intact.changes]) == (3, ["read"])
    assert (pruned.items, pruned.changes) == ([], [{"change": "resync"}])
    wait_until(web_process.is_ready)


@pytest.mark.parametrize("only_the_listener", [True, False])
def test_unresponsive_connections_lose_no_push(
    service, proxy, web_process, connect_socket, only_the_listener
):
    wait_until(web_process.is_ready)
    socket = connect_socket(service.get_inbox(), url=web_process.ws_url)

    for connection in proxy.connections:
        connection.is_dropping |= connection.is_listener or not only_the_listener
    fill_inbox(socket.inbox, 3)

    assert len(socket.wait_for_items(3)) == 3
    socket.assert_mirrors_rest()
    wait_until(web_process.is_ready)


def test_sigterm_sends_close_frame_and_client_resumes_on_another_process(
    service, connect_socket, open_raw_socket
):
    stopping = service.start_process("web")
    socket, unconnected = (
        connect_socket(service.get_inbox(), url=stopping.ws_url),
        open_raw_socket(stopping.ws_url),
    )

    assert stopping.stop() == 0

    for each in (socket, unconnected):
        assert (each.wait_closed(), each.close_code) == (None, 1001)
    assert "graceful timeout" not in stopping.log_path.read_text()
    fill_inbox(socket.inbox, 2)
    resumed = connect_socket(socket.inbox, since=socket.version, client_state=socket.client_state)
    resumed.assert_mirrors_rest()
    assert len(resumed.items) == 2
