"""`tidings up` on a data directory that the old release created."""

from contextlib import closing

from tests.support.service import Service
from tests.upgrade.scenario import FAR_FUTURE, build_message


def test_up_keeps_the_secrets_and_notifications_and_delivers_new_ones(old_release, tmp_path):
    with closing(Service(tmp_path, {})) as old_service:
        old_service.start_up(["--web-workers", "1"], program=old_release.program)
        assert old_service.execute_sql("SELECT version_num FROM tidings.alembic_version") == [("0001",)]
        old_inbox = old_service.get_inbox("user", "7")
        old_inbox.send("CREDIT_LOW")
        old_service.publish(build_message("scheduled", "user:7", deliver_at=FAR_FUTURE))
        expected_page = old_inbox.get()

    with closing(Service(tmp_path, {})) as service:
        service.start_up(["--web-workers", "1", "--demo"])
        inbox = service.get_inbox("user", "7")
        inbox.token = old_inbox.token
        page = inbox.get()
        assert page["version"] == expected_page["version"]
        assert page["items"][0].items() >= expected_page["items"][0].items()
        assert service.env["TIDINGS_API_KEY"] == old_service.env["TIDINGS_API_KEY"]

        result = service.run_cli("publish", "--type", "ACCOUNT_WELCOME", "--to", "user:7")
        assert result.returncode == 0, result.stderr
        inbox.wait_for_count(2)
        assert service.call_api("GET", "/api/v1/events/scheduled").json()["state"] == "scheduled"
        service.send_request("GET", "/demo/").raise_for_status()
