"""REST, the socket and webhooks choose the same locale for a type."""

from tests.channels.receiver import SECRET, Receiver
from tests.support.catalogs import ONE_TYPE
from tests.support.waiting import wait_until

TITLES = 'title = { en = "English", zh-CN = "Simplified", zh-TW = "Traditional" }\n'


def test_every_channel_matches_the_locale_per_type(start_service, connect_socket):
    with Receiver() as receiver:
        service = start_service(
            catalog=["marketplace", ONE_TYPE + TITLES + receiver.build_catalog("push")],
            env={"HOOK_SECRET": SECRET},
            process_types=["web", "relay", "dispatch", "webhooks"],
        )
        inbox = service.get_inbox()
        service.call_api(
            "PUT", f"/api/v1/recipients/user/{inbox.id}", json={"locale": "zh_HK.UTF-8"}
        ).raise_for_status()
        socket = connect_socket(inbox, headers={"accept-language": "vi,zh-Hant;q=0.9"})
        inbox.send("T")
        assert socket.wait_for_items(1)[0]["title"] == "Traditional"
        assert inbox.list_items(headers={"Accept-Language": "vi,zh-Hant;q=0.9"})[0]["title"] == "Traditional"
        [call] = wait_until(lambda: receiver.calls)
        assert (call.data["locale"], call.data["notification"]["title"]) == ("zh-TW", "Traditional")
