"""`collapse_key` and `silent`."""

from itertools import permutations

import pytest

from tests.dispatch.harness import build_event
from tests.support.events import deliver_events, get_field_errors, get_field_name, get_outcomes, send_events
from tests.support.factories import ANN, ANN_ACTOR, BOB_ACTOR, FAR_FUTURE, build_message, build_user, from_now
from tests.support.inbox import PATHS
from tests.support.sockets import Socket
from tidings.dispatch.withdrawal import mark_read_by_reference
from tidings.domain import Recipient, Ref
from tidings.events.references import ReferenceFilter
from tidings.events.repository import replay_event_records
from tidings.retention.pruning import prune_records

EVERYONE = {"kind": "everyone", "id": "user"}
PAST = "2020-01-01T00:00:00Z"
ISSUE = {"type": "issue", "id": "1"}


def build_update(text, /, **fields):
    return build_event(text, **{"collapse_key": "export", **fields})


@pytest.mark.parametrize("kind", PATHS)
def test_a_silent_replacement_is_pushed_as_an_update_and_any_other_as_an_arrival(service, kind):
    inbox = service.get_inbox(kind)
    deliver_events(service, build_message(inbox, "10%", collapse_key=42), build_message(inbox, "other"))
    other_id, item_id = (item["id"] for item in inbox.list_items())
    inbox.mark_read(item_id)

    def list_states():
        return [(item["id"], item[get_field_name(inbox, "is_read")]) for item in inbox.list_items()]

    with Socket(inbox) as socket:
        trace = send_events(service, build_message(inbox, "40%", collapse_key="42", silent=True))
        assert (trace["resolution"], get_outcomes(trace)) == ("delivered", {inbox.id: "replaced"})
        [item] = socket.wait_for_change("updated")["items"]
        assert "40%" in item["title"] + item["body"]
        socket.assert_mirrors_rest()
        assert (list_states(), socket.items) == ([(other_id, False), (item_id, True)], [])

        version = inbox.get()["version"]
        deliver_events(service, build_message(inbox, "done", collapse_key="42"))
        assert socket.wait_for_items(1)[0]["id"] == item_id
        socket.assert_mirrors_rest()
    inbox.send_action("/read-all", **{get_field_name(inbox, "up_to"): version})
    assert list_states() == [(item_id, False), (other_id, True)]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"silent": True}, "silent"),
        ({"collapse_key": "k", "silent": "yes"}, "silent"),
        ({"collapse_key": "k" * 129}, "collapse_key"),
        ({"collapse_key": ["k"]}, "collapse_key"),
    ],
)
def test_an_invalid_field_is_named(service, fields, field):
    response = service.call_api("POST", "/api/v1/events", json=build_message("7", **fields))
    assert list(get_field_errors(response)) == [field]


def test_a_replacement_has_the_new_type_reference_actor_and_expiry(harness):
    harness.send(build_update("old", actor=ANN_ACTOR, expires_at=FAR_FUTURE))
    harness.execute_sql("UPDATE tidings.notifications SET completed_action = 'approve'")
    [old] = harness.list_rows()
    harness.send(build_update("new", type="ALERT", ref=ISSUE, actor=BOB_ACTOR))
    [new] = harness.list_rows()
    assert (new.id, new.created_at, new.completed_action) == (old.id, old.created_at, None)
    assert (new.type, new.category, new.priority, new.ref_id, new.expired_at) == (
        "ALERT",
        "alerts",
        "HIGH",
        "1",
        None,
    )
    assert (new.template_args, [actor["id"] for actor in new.actors]) == ({"text": "new"}, ["bob"])
    assert harness.execute_sql("SELECT actor_id FROM tidings.notification_actors") == [("bob",)]
    assert harness.execute_sql("SELECT type, total FROM tidings.counters ORDER BY 1") == [
        ("ALERT", 1),
        ("NOTE", 0),
    ]
    assert "has since replaced it" in harness.describe_delivery("old")
    assert harness.describe_delivery("new").endswith("same collapse_key. It is unread.")


@pytest.mark.parametrize(
    ("assignment", "place"),
    [("archived_at = now()", "archive"), (f"snoozed_until = '{FAR_FUTURE}'", "snoozed")],
)
def test_only_a_silent_replacement_keeps_the_archive_or_snooze(harness, assignment, place):
    harness.send(build_update("first"))
    harness.execute_sql(f"UPDATE tidings.notifications SET read_at = now(), {assignment}")
    states = []
    for event in (build_update("silent", silent=True), build_update("last", silent=False)):
        harness.send(event)
        states += [(row.title, row.place, row.is_read) for row in harness.list_rows()]
    assert states == [("silent", place, True), ("last", "inbox", False)]


@pytest.mark.parametrize(
    "statement", ["DELETE FROM tidings.notifications", "UPDATE tidings.notifications SET expired_at = now()"]
)
def test_a_deleted_or_expired_notification_is_no_match(harness, statement):
    harness.send(build_update("first"))
    harness.execute_sql(statement)
    harness.send(build_update("second", silent=True), build_update("third"))
    assert harness.list_outcomes("second", "third") == ["delivered", "replaced"]
    assert harness.list_texts() == ["third"]


@pytest.mark.parametrize("is_one_batch", [False, True])
def test_a_mute_stops_every_event_except_a_silent_replacement(harness, is_one_batch):
    harness.send(build_event("other"))
    harness.execute_sql("UPDATE tidings.inboxes SET muted_types = '{ALERT}'")
    events = [
        build_update("unmatched", type="ALERT", silent=True),
        build_update("request"),
        build_update("decided", type="ALERT", silent=True, actor=BOB_ACTOR),
        build_update("loud", type="ALERT"),
    ]
    for batch in [events] if is_one_batch else [[event] for event in events]:
        harness.send(*batch)
    outcomes = harness.list_outcomes("unmatched", "request", "decided", "loud")
    assert outcomes == ["muted", "delivered", "replaced", "muted"]
    assert harness.list_texts() == ["decided", "other"]
    harness.send(build_update("expired", type="ALERT", silent=True, expires_at=PAST))
    assert harness.list_texts() == ["other"]


def test_one_batch_has_the_result_of_separate_dispatches(harness):
    harness.send(build_update("a"), build_update("b", actor=ANN_ACTOR), build_update("c", silent=True))
    assert harness.list_outcomes("a", "b", "c") == ["delivered", "replaced", "replaced"]
    harness.execute_sql("UPDATE tidings.notifications SET read_at = now()")
    harness.send(build_update("d"), build_event("other"), build_update("e", silent=True), build_update("d"))
    assert [(row.title, row.is_read, row.actors) for row in harness.list_rows()] == [
        ("other", False, []),
        ("e", False, []),
    ]
    assert harness.execute_sql("SELECT FROM tidings.notification_actors") == []


def test_the_event_published_last_wins_in_every_order_of_dispatch(harness):
    for index, order in enumerate(permutations("abc")):
        to = build_user(str(index))
        harness.send(*(build_update(f"{name}{index}", to=to, deliver_at=FAR_FUTURE) for name in "abc"))
        for name in order:
            harness.execute_sql(
                "UPDATE tidings.events SET body = replace(body, '2999-', '2001-'), run_at = now() WHERE event_id = %s",
                [f"{name}{index}"],
            )
            harness.send()
        assert harness.list_texts(str(index)) == [f"c{index}"]


def test_a_replay_does_not_bring_back_obsolete_content_after_a_deletion(harness):
    key = "export:8f14e45fceea167a5a36dedd4bea2543Zx9"
    harness.send(build_update("40%", type="LATER", collapse_key=key), build_update("done", collapse_key=key))
    harness.execute_sql("DELETE FROM tidings.notifications")
    harness.execute_sql("UPDATE tidings.events SET body = replace(body, 'LATER', 'NOTE')")
    with harness.db.connect() as conn:
        assert replay_event_records(conn, "40%") == 1
    harness.send()
    assert (harness.list_outcomes("40%"), harness.list_texts()) == (["superseded"], [])
    assert "published later" in harness.describe_delivery("40%")


def test_a_replacement_that_has_expired_removes_the_notification(harness):
    harness.send(build_update("ringing"), build_update("ended", expires_at=PAST))
    assert (harness.list_outcomes("ringing", "ended"), harness.list_texts()) == (["delivered", "expired"], [])
    harness.send(build_update("again"))
    assert harness.list_texts() == ["again"]


def test_keys_are_separate_per_recipient_and_tenant(harness):
    for suffix in "12":
        harness.send(
            *(build_update(f"{tenant}{suffix}", tenant=tenant) for tenant in ("acme", "globex", None))
        )
    harness.send(build_update("other", to=[build_user("8")]), build_update("key", collapse_key="Export"))
    assert harness.list_texts() == ["key", "None2", "globex2", "acme2"]


def test_only_withdrawing_the_displayed_event_deletes_the_notification(harness):
    harness.send(build_update("old", actor=ANN_ACTOR))
    harness.send(build_update("new", actor=ANN_ACTOR))
    assert (harness.withdraw_event("old"), harness.list_texts()) == (0, ["new"])
    assert (harness.withdraw_event("new"), harness.list_texts()) == (1, [])


def test_a_collapse_key_takes_precedence_over_aggregation(harness):
    harness.send(
        build_event("aggregate", type="REPLY", actor=ANN_ACTOR),
        build_update("first", type="REPLY", actor=ANN_ACTOR),
        build_update("second", type="REPLY", actor=BOB_ACTOR),
        build_update("own", type="REPLY", actor={"id": "7"}),
    )
    assert harness.list_outcomes("first", "second", "own") == ["delivered", "replaced", "self"]
    assert harness.list_titles("7") == [("aggregate", 1), ("second", 1)]


def test_announcements_replace_and_are_replaced_in_the_order_of_publication(harness):
    harness.send(build_update("direct"), build_update("first", to=EVERYONE))
    assert harness.list_texts() == ["first"]
    harness.send(build_update("second", to=EVERYONE, silent=True))
    harness.send(build_update("last"))
    assert (harness.list_texts(), harness.list_texts("8")) == (["last"], ["second"])
    assert harness.get_outcomes("second") == {"7": "superseded", "8": "replaced"}


def test_a_replacement_arrives_read_if_its_reference_was_read_before_dispatch(harness):
    harness.send(build_update("first"))
    harness.publish(build_update("second", ref=ISSUE), build_update("third", silent=True))
    mark_read_by_reference(harness.db, ReferenceFilter(Ref(**ISSUE)))
    harness.send()
    assert [(row.title, row.is_read) for row in harness.list_rows()] == [("third", True)]


def test_erasure_removes_the_actor_and_the_recipients_keys(harness):
    harness.send(build_update("first", actor=BOB_ACTOR), build_update("second", actor=ANN_ACTOR))
    harness.erase_recipient(Recipient("user", "bob"))
    assert harness.list_titles("7") == [("second", 1)]
    harness.erase_recipient(ANN)
    assert (harness.list_titles("7"), harness.find_tables_containing(ANN.id, "Bob")) == (
        [("second", 0)],
        set(),
    )
    deliveries = harness.export_recipient(Recipient("user", "7"))["deliveries"]
    assert [each["collapse_key"] for each in deliveries] == ["export", "export"]
    harness.erase_recipient(Recipient("user", "7"))
    assert harness.find_tables_containing("export") == set()


def test_pruning_deletes_only_old_keys_without_a_notification(harness):
    harness.send(*(build_update(key, collapse_key=key) for key in ("displayed", "old", "recent")))
    harness.execute_sql("DELETE FROM tidings.notifications WHERE title <> 'displayed'")
    harness.execute_sql(
        "UPDATE tidings.collapse_keys SET updated_at = %s WHERE key <> 'recent'", [from_now(days=-401)]
    )
    prune_records(harness.db, harness.get_catalog())
    assert harness.execute_sql("SELECT key FROM tidings.collapse_keys ORDER BY 1") == [
        ("displayed",),
        ("recent",),
    ]
