"""Links, `data` and time zones in lists and frames."""

from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from tests.content.reviews import send_review
from tests.support.catalogs import build_test_catalog
from tests.support.commands import build_environment
from tests.support.events import get_field_errors
from tests.support.pages import Page, run_shell
from tests.support.sockets import RawSocket, Socket
from tidings.inbox.notifications import NotificationRecord
from tidings.inbox.timezones import find_timezones

CATALOG_PATH = Path(__file__).with_name("catalog.toml")
STARTS_AT = {"starts_at": "2030-07-01T02:30:00+07:00"}
WITH_OFFSET = "Jul 1, 2030, 2:30\u202fAM GMT+07:00"
IN_NEW_YORK = "Jun 30, 2030, 3:30\u202fPM"


def test_item_has_its_data_and_localized_actions(inbox):
    with Socket(inbox, headers={"accept-language": "de"}) as socket:
        send_review(inbox, {"diff": "/diff?a=1"})
        [item] = inbox.get(headers={"Accept-Language": "de"})["items"]
        assert socket.wait_for_items(1) == [item]
    assert item["data"] == {"project_key": "core/api", "number": 1234}
    assert item["actions"] == [
        {"key": "approve", "label": "Genehmigen", "style": "primary", "link": None},
        {"key": "decline", "label": "Ablehnen", "style": "secondary", "link": None},
        {"key": "view_diff", "label": "Ansehen", "style": "secondary", "link": "/diff?a=1"},
    ]


def test_action_is_omitted_without_the_value_of_its_link(service):
    assert [action["key"] for action in send_review(service.get_inbox())["actions"]] == ["approve", "decline"]


def test_aggregate_links_with_its_latest_arguments(service):
    inbox = service.get_inbox()
    first = send_review(inbox, actor={"id": "ann", "name": "Ann"})
    assert first["link"] == "/core%2Fapi/issues/1234?ref=9"
    second = send_review(inbox, {"number": 5}, actor={"id": "bob", "name": "Bob"})
    assert (second["id"], second["link"]) == (first["id"], "/core%2Fapi/issues/5?ref=9")


def test_link_has_the_tenant(service):
    inbox = service.get_inbox()
    inbox.token = service.mint_token("user", inbox.id, tenant="a/b")
    inbox.send("invited", tenant="a/b")
    assert [item["link"] for item in inbox.list_items()] == ["/a%2Fb/welcome"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"type": "invited"}, "tenant"),
        ({"type": "invited", "tenant": ".."}, "tenant"),
        ({"args": {"project_key": "..", "number": 1}}, "args.project_key"),
        ({"args": {"project_key": "a", "number": 1, "diff": "//host"}}, "args.diff"),
    ],
)
def test_event_with_an_invalid_link_value_is_rejected(service, fields, field):
    event = {"type": "review_requested", "to": service.get_inbox().to, "ref": {"type": "issue", "id": 1}}
    assert list(get_field_errors(service.call_api("POST", "/api/v1/events", json=event | fields))) == [field]


def test_datetime_is_shown_in_the_requested_time_zone(inbox):
    with Socket(inbox, headers={"timezone": "America/New_York"}) as zoned, Socket(inbox) as plain:
        inbox.send("meeting", args=STARTS_AT)
        assert [socket.wait_for_items(1)[0]["title"] for socket in (zoned, plain)] == [
            IN_NEW_YORK,
            WITH_OFFSET,
        ]
    assert inbox.list_items(timezone="america/new_york")[0]["title"] == IN_NEW_YORK
    assert inbox.list_items(timezone="")[0]["title"] == WITH_OFFSET


def test_datetime_beyond_the_calendar_keeps_its_offset(service):
    inbox = service.get_inbox()
    inbox.send("meeting", args={"starts_at": "9999-12-31T23:00:00Z"})
    assert inbox.list_items(timezone="Asia/Tokyo")[0]["title"] == "Dec 31, 9999, 11:00\u202fPM UTC"


@pytest.mark.parametrize("name", ["Mars/Olympus", "../../etc/passwd"])
def test_unknown_time_zone_is_an_error(service, name):
    inbox = service.get_inbox()
    assert list(get_field_errors(inbox.send_request("GET", params={"timezone": name}))) == ["timezone"]
    with RawSocket(service.ws_url) as socket:
        response = socket.connect(inbox.token, {"timezone": name})
    assert response.command == "ERROR"
    assert "timezone must name a time zone" in response.headers["message"]


def test_recipient_setting_is_the_default_time_zone(inbox):
    contact = {"timezone": "Europe/Berlin"}
    inbox.service.call_api(
        "PUT", f"/api/v1/recipients/{inbox.kind}/{inbox.id}", json=contact
    ).raise_for_status()
    with Socket(inbox) as socket:
        inbox.send("meeting", args=STARTS_AT)
        assert (
            socket.wait_for_items(1)[0]["title"]
            == inbox.list_items()[0]["title"]
            == "Jun 30, 2030, 9:30\u202fPM"
        )
        inbox.send_request("PUT", "/preferences", json={"timezone": "America/New_York"}).raise_for_status()
        inbox.send("meeting", args=STARTS_AT)
        assert socket.wait_for_items(2)[1]["title"] == inbox.list_items()[0]["title"] == IN_NEW_YORK
    assert inbox.list_items(timezone="UTC")[0]["title"] == "Jun 30, 2030, 7:30\u202fPM"


def test_ad_hoc_message_of_the_docs(service, tmp_path):
    inbox = service.get_inbox("user", "7")
    run_shell(
        Page("guides/ad-hoc-messages.md").get_block("sh", "publish"), tmp_path, build_environment(service.env)
    )
    inbox.wait_for_count(1)
    inbox.send("message", args={"title": "{body} <b>"})
    assert [(item["title"], item["body"], item["link"]) for item in inbox.list_items()] == [
        ("{body} <b>", "", None),
        ("Your export is ready", "It is available for 7 days.", "/exports/42?download=1"),
    ]


def test_time_zone_comes_from_the_host_query(db):
    available = "SELECT id, 'Asia/Tokyo' AS timezone FROM unnest(CAST(:ids AS text[])) id"
    catalog = build_test_catalog(f'recipients.user.available = "{available}"\n' + CATALOG_PATH.read_text())
    empty = NotificationRecord(*[None] * len(NotificationRecord._fields))._replace(recipient_kind="user")
    records = [empty._replace(recipient_id=name, template_key=name) for name in ("meeting", "invited")]
    assert find_timezones(db, catalog, records) == {("user", "meeting"): ZoneInfo("Asia/Tokyo")}
