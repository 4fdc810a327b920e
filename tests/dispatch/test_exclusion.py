"""The event field `exclude`."""

import pytest

from tests.dispatch.harness import build_event
from tests.support.events import get_field_errors, get_outcomes, send_events
from tests.support.factories import ANN, FAR_FUTURE, build_message, build_user, generate_id
from tests.support.inbox import PATHS
from tidings.dispatch.recipient_resolver import CHUNK_SIZE

EVERYONE = {"kind": "everyone", "id": "user"}


@pytest.mark.parametrize("kind", PATHS)
def test_an_excluded_recipient_is_skipped_also_when_the_event_is_repeated(service, kind):
    excluded, other = service.get_inbox(kind), service.get_inbox(kind)
    event = build_message(other, event_id=generate_id(), to=[excluded.to, other.to])
    trace = send_events(service, event | {"exclude": [excluded.to]}, event | {"exclude": []})
    assert get_outcomes(trace) == {excluded.id: "excluded", other.id: "delivered"}
    assert (excluded.get_unread_count(), other.get_unread_count()) == (0, 1)


def test_a_member_of_a_group_is_excluded(service):
    excluded, other, shop_id = service.get_inbox("account"), service.get_inbox("account"), generate_id()
    members = [each.to | {"role": "primary"} for each in (excluded, other)]
    assert service.call_api("PUT", f"/api/v1/groups/shop/{shop_id}", json={"members": members}).ok
    exclude = [excluded.to, build_user(other.id)]
    trace = send_events(service, build_message(other, to={"kind": "shop", "id": shop_id}, exclude=exclude))
    assert get_outcomes(trace) == {excluded.id: "excluded", other.id: "delivered"}


@pytest.mark.parametrize(
    ("exclude", "field"),
    [
        (["7"], "exclude[0]"),
        ([{"kind": "topic", "id": "news"}], "exclude[0].kind"),
        ({"kind": "user"}, "exclude.id"),
        ([build_user(index) for index in range(1001)], "exclude"),
    ],
)
def test_an_invalid_exclusion_is_named(service, exclude, field):
    response = service.call_api("POST", "/api/v1/events", json=build_message("7", exclude=exclude))
    assert list(get_field_errors(response)) == [field]


@pytest.mark.parametrize("member_count", [3, CHUNK_SIZE + 2])
def test_a_topic_skips_the_excluded_and_a_done_event_keeps_no_other_exclusion(harness, member_count):
    ids = [f"{index:04}" for index in range(member_count)]
    exclude = [build_user(each) for each in (ids[0], ids[-1], ANN.id)]
    harness.send(build_event("e", to=harness.add_topic("watchers", ids), exclude=exclude))
    assert harness.get_outcomes("e") == dict.fromkeys(ids, "delivered") | dict.fromkeys(
        (ids[0], ids[-1]), "excluded"
    )
    assert harness.find_tables_containing(ANN.id) == set()


def test_an_announcement_is_never_copied_to_an_excluded_recipient(harness):
    harness.send(build_event("e", to=EVERYONE, exclude=[build_user("7"), {"kind": "account", "id": "8"}]))
    assert (harness.get_trace("e").resolution, harness.get_outcomes("e")) == ("delivered", {"7": "excluded"})
    assert "`exclude`" in harness.describe_delivery("e")
    assert (harness.list_texts("7"), harness.list_texts("8")) == ([], ["e"])


def test_erasure_removes_the_entry_and_the_event_still_skips_the_recipient(harness):
    fields = {"to": EVERYONE, "exclude": [build_user(ANN.id), build_user("8")]}
    harness.send(build_event("scheduled", deliver_at=FAR_FUTURE, **fields))
    harness.publish(build_event("queued", **fields))
    assert [each["event"] for each in harness.export_recipient(ANN)["events"]] == [{"type": "NOTE"}] * 2
    assert harness.erase_recipient(ANN).events == 2
    assert harness.find_tables_containing(ANN.id) == {"inboxes", "deliveries"}
    harness.make_due()
    harness.send()
    assert [len(harness.list_texts(each)) for each in (ANN.id, "8", "9")] == [0, 0, 2]
