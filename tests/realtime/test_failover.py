"""A failover to an asynchronous standby that lacks the latest commits."""

import shutil
from contextlib import ExitStack, closing

from tests.support.commands import invoke_tidings
from tests.support.factories import build_message
from tests.support.ports import allocate_port
from tests.support.servers import execute_sql, start_postgres
from tests.support.service import Service
from tests.support.sockets import Socket
from tests.support.waiting import wait_until
from tidings.devstack.servers import PrivatePostgres


def test_open_and_resuming_clients_resync_although_their_version_is_reused(service, tmp_path):
    with ExitStack() as stack:
        primary = start_postgres(tmp_path)
        stack.callback(primary.stop)
        standby_port, password = allocate_port(), primary.get_url().split(":")[2].partition("@")[0]
        url = primary.get_url().replace("@", f"@127.0.0.1:{standby_port},")
        env = service.env | {"TIDINGS_DATABASE_URL": url, "TIDINGS_REDIS_URL": None}
        node = stack.enter_context(closing(Service(tmp_path, env)))
        assert invoke_tidings("migrate", env=node.env).returncode == 0
        node.start_up(["--web-workers", "1"])
        inbox = node.get_inbox()
        node.wait_for_trace(node.publish(build_message(inbox, "kept")))

        # A standby that has everything up to here, and never receives more.
        primary.stop()
        shutil.copytree(primary.data_directory, tmp_path / "standby")
        (tmp_path / "standby/standby.signal").touch()
        standby = PrivatePostgres(tmp_path / "standby", tmp_path / "standby.log", standby_port, password)
        stack.callback(standby.stop)
        standby.start()
        primary.start()
        wait_until(lambda: inbox.send_request("GET").ok)
        node.wait_until_ready()

        client = stack.enter_context(Socket(inbox))
        node.publish(build_message(inbox, "lost"))
        client.wait_for_items(1)
        client.assert_mirrors_rest()
        lost_version = client.version

        primary.kill()
        execute_sql(standby.get_url(), "SELECT pg_promote()")
        wait_until(lambda: node.call_api("POST", "/api/v1/events", json=build_message(inbox, "new")).ok)
        inbox.wait_for_count(2)
        wait_until(lambda: {"change": "resync"} in client.changes)
        client.assert_mirrors_rest()
        assert [item["body"] for item in client.client_state.list_items()] == ["new", "kept"]
        wait_until(lambda: inbox.get()["version"] > lost_version + 1000)
        with Socket(inbox, since=lost_version) as resumed:
            assert {"change": "resync"} in resumed.changes
