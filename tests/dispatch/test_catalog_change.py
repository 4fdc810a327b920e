"""A custom catalog, replaced while the processes run."""

import json
from contextlib import closing

import pytest

from tests.support.events import get_event_path, get_field_errors, send_events
from tests.support.factories import generate_id
from tests.support.sockets import Socket
from tests.support.waiting import wait_until
from tidings.catalog.repository import install_catalog
from tidings.db.database import Database

NEWS = """
[categories.news]
[types.NEWS]
category = "news"
kinds = ["user", "personal_customer"]
link = "/news"
args.headline = { max_length = 3000 }
title.en = "News: {headline}"
"""
LIKED = """
[types.LIKED]
category = "news"
aggregates = true
title.en = "{actor}"
title.ru = "{others, plural, one {one} few {few} many {many} other {other}}"
"""


@pytest.fixture
def install_text(module_service, tmp_path):
    def install_text(text):
        (tmp_path / "own.toml").write_text(text)
        with closing(Database(module_service.settings)) as db:
            install_catalog(db, [str(tmp_path / "own.toml")])
        module_service.wait_until_ready()  # which also reads the catalog

    install_text(NEWS + LIKED)
    return install_text


def list_titles_and_links(inbox):
    return [(item["title"], item.get("link")) for item in inbox.list_items()]


def test_new_templates_and_links_apply_to_stored_notifications_without_a_restart(
    module_service, install_text
):
    inbox = module_service.get_inbox()
    inbox.send("NEWS", args={"headline": "Rain"})
    install_text(NEWS.replace("News:", "Latest:").replace("/news", "/latest"))
    wait_until(lambda: list_titles_and_links(inbox) == [("Latest: Rain", "/latest")])


def test_the_stored_text_is_used_when_an_argument_is_renamed_or_a_type_removed(module_service, install_text):
    inbox = module_service.get_inbox()
    inbox.send("NEWS", args={"headline": "Rain"})
    inbox.send("LIKED", actor={"id": 1, "name": "Ann"})
    install_text(NEWS.replace("headline", "topic").replace("News:", "Latest:"))
    assert (list_titles_and_links(inbox), inbox.get_unread_count()) == (
        [("Ann", None), ("News: Rain", "/news")],
        2,
    )
    assert len(inbox.list_items(type="LIKED")) == 1
    get_field_errors(
        module_service.call_api("POST", "/api/v1/events", json={"type": "LIKED", "to": inbox.to})
    )


def test_a_customer_sees_only_the_types_that_the_current_catalog_allows(module_service, install_text):
    inbox = module_service.get_inbox("personal_customer")
    inbox.send("NEWS", args={"headline": "Rain"})
    version = inbox.get()["version"]
    install_text(NEWS.replace("[categories.news]", '[categories.news]\nclosed_to = ["personal_customer"]'))
    assert (inbox.list_items(), inbox.get_unread_count(), inbox.send_action("/read-all").json()) == (
        [],
        0,
        {"updated": 0},
    )
    assert inbox.get()["version"] > version
    install_text(NEWS)
    assert inbox.get_unread_count() == 1


def test_an_event_published_before_its_type_was_installed_can_be_replayed(module_service, install_text):
    inbox, event_id = module_service.get_inbox(), generate_id()
    event = {"event_id": event_id, "type": "ALERT", "to": inbox.to, "args": {"headline": "Storm"}}
    module_service.execute_sql("SELECT tidings.publish(%s)", [json.dumps(event)])
    assert module_service.wait_for_trace(event_id)["state"] == "rejected"
    install_text(NEWS.replace("NEWS", "ALERT"))
    assert module_service.call_api("POST", f"{get_event_path(event_id)}/replay").json() == {"replayed": 1}
    assert (module_service.wait_for_trace(event_id)["state"], inbox.get_unread_count()) == ("done", 1)


@pytest.mark.parametrize(("others", "form"), [(1, "one"), (2, "few"), (5, "many"), (11, "many"), (21, "one")])
def test_an_aggregate_has_the_correct_plural_form_in_russian(module_service, install_text, others, form):
    inbox = module_service.get_inbox()
    actors = [{"id": number, "name": "Ann"} for number in range(others + 1)]
    send_events(module_service, *[{"type": "LIKED", "to": inbox.to, "actor": actor} for actor in actors])
    assert inbox.list_items(headers={"Accept-Language": "ru"})[0]["title"] == form


def test_text_longer_than_a_notify_payload_commits_and_is_pushed(module_service, install_text):
    with Socket(inbox := module_service.get_inbox()) as socket:
        inbox.send("NEWS", args={"headline": "提" * 3000})
        assert socket.wait_for_items(1)[0]["title"] == "News: " + "提" * 3000


def test_topics_require_no_preset(module_service, install_text):
    user, customer = module_service.get_inbox(), module_service.get_inbox("personal_customer")
    module_service.call_api("PUT", "/api/v1/groups/topic/weather", json={"members": [user.to, customer.to]})
    send_events(
        module_service,
        {"type": "NEWS", "to": {"kind": "topic", "id": "weather"}, "args": {"headline": "Sun"}},
    )
    assert (user.get_unread_count(), customer.get_unread_count()) == (1, 1)
