"""The content of an export, and what it omits."""

import json
from datetime import datetime, timedelta

import pytest

from tests.support.catalogs import load_presets
from tests.support.factories import (
    ANN,
    ANN_ACTOR,
    ANN_AVATAR,
    ANN_NAME,
    BOB_ACTOR,
    FAR_FUTURE,
    build_like,
    build_message,
    build_user,
)
from tidings.catalog.repository import install_catalog
from tidings.dispatch.withdrawal import mark_read_by_reference
from tidings.domain import Recipient, Ref
from tidings.events.references import ReferenceFilter
from tidings.privacy import subject_rows
from tidings.privacy.export import export_subject


def test_notifications_of_every_status_are_exported_with_their_deliveries(manual_dispatch):
    statuses = ["inbox", "archive", "snoozed", "expired"]
    manual_dispatch.send(
        *(build_message(build_user(ANN.id), status, event_id=status) for status in statuses),
        build_message(build_user("x")),
    )
    for status, change in (
        ("archive", "archived_at = now()"),
        ("snoozed", f"snoozed_until = '{FAR_FUTURE}'"),
        ("expired", "expired_at = now()"),
    ):
        manual_dispatch.execute_sql(
            f"UPDATE tidings.notifications SET {change} WHERE template_args ->> 'message' = %s", [status]
        )
    exported = manual_dispatch.export_recipient()
    assert [(each["place"], each["args"]["message"]) for each in exported["notifications"]] == [
        (each, each) for each in statuses
    ]
    assert exported["notifications"][2]["snoozed_until"] == FAR_FUTURE
    assert {each["event_id"]: each["outcome"] for each in exported["deliveries"]} == dict.fromkeys(
        statuses, "delivered"
    )


def test_actor_rows_and_undelivered_events_are_exported_without_other_recipients(manual_dispatch):
    manual_dispatch.send(
        build_like("owner-1", ANN_ACTOR, event_id="like-owner-1", args={"listing_title": "owner's bike"})
    )
    manual_dispatch.send(
        build_message(
            [build_user(ANN.id), build_user("owner-2")],
            "soon",
            deliver_at=FAR_FUTURE,
            event_id="scheduled",
            actor=BOB_ACTOR,
        )
    )
    manual_dispatch.publish(build_message(build_user("owner-3"), "owner's message", actor=ANN_ACTOR))
    exported = manual_dispatch.export_recipient()
    assert [(each["type"], each["name"], each["avatar"]) for each in exported["acts"]] == [
        ("LISTING_FAVORITED", ANN_NAME, ANN_AVATAR)
    ]
    assert {each["state"]: each["event"] for each in exported["events"]} == {
        "done": {"type": "LISTING_FAVORITED", "actor": ANN_ACTOR},
        "pending": {"type": "SYSTEM_ANNOUNCEMENT", "actor": ANN_ACTOR},
        "scheduled": {"type": "SYSTEM_ANNOUNCEMENT", "args": {"message": "soon"}, "deliver_at": FAR_FUTURE},
    }
    assert "owner" not in json.dumps(exported)
    assert "Bob" not in json.dumps(exported)


def test_throttle_entries_and_updates_of_undelivered_events_are_exported(manual_dispatch, tmp_path):
    (path := tmp_path / "own.toml").write_text(
        'types.LISTING_FAVORITED.throttle = { limit = 5, window = "1h" }'
    )
    install_catalog(manual_dispatch.db, ["marketplace", "backoffice", str(path)])
    like = build_like(ANN.id, BOB_ACTOR, tenant="acme")
    manual_dispatch.send(like, build_like("other", BOB_ACTOR))
    manual_dispatch.send(like | {"event_id": "later", "deliver_at": FAR_FUTURE})
    ref = Ref(like["ref"]["type"], str(like["ref"]["id"]))
    mark_read_by_reference(manual_dispatch.db, ReferenceFilter(ref, recipients=frozenset([ANN])))

    exported = manual_dispatch.export_recipient()
    [entry] = exported["throttle_entries"]
    start, end = (datetime.fromisoformat(entry.pop(name)) for name in ("published_at", "window_ends_at"))
    assert end - start == timedelta(hours=1)
    assert entry == {"type": "LISTING_FAVORITED", "ref_type": ref.type, "ref_id": ref.id, "tenant": "acme"}
    assert exported["recipient_updates"] == [{"event_id": "later", "update": "read"}]
    assert manual_dispatch.export_recipient(Recipient("user", "other"))["recipient_updates"] == []


def test_a_rejected_event_cannot_make_the_json_invalid(manual_dispatch):
    args = {"a": "\0\ud83d", "b": 10**30, "c": float("nan")}
    manual_dispatch.send(build_message(build_user(ANN.id), args=args))
    [event] = manual_dispatch.export_recipient()["events"]
    assert (event["state"], event["event"]["args"]) == ("rejected", args | {"c": "NaN"})


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(subject_rows, "BATCH_SIZE", 3)
    monkeypatch.setattr(subject_rows, "MAX_MEMORY_BYTES", 7)


@pytest.mark.usefixtures("small_batches")
def test_no_connection_is_held_between_chunks_and_a_reordered_row_is_exported_once(manual_dispatch):
    manual_dispatch.send(*(build_message(build_user(ANN.id), str(number)) for number in range(20)))
    chunks = []
    for chunk in export_subject(manual_dispatch.db, load_presets(), ANN):
        assert manual_dispatch.db.pool.in_use_count == 0
        chunks.append(chunk)
        manual_dispatch.execute_sql(
            "UPDATE tidings.notifications SET archived_at = now(), activity_at = now() - random() * interval '1 day'"
        )
    exported = json.loads(b"".join(chunks))
    assert [each["args"]["message"] for each in exported["notifications"]] == [
        str(each) for each in range(20)
    ]
    assert len(exported["deliveries"]) == len(exported["events"]) == 20


@pytest.mark.usefixtures("small_batches")
def test_an_erasure_in_many_batches_leaves_an_empty_export(manual_dispatch):
    events = [
        each
        for n in range(20)
        for each in (build_message(build_user(ANN.id)), build_like(f"u{n}", ANN_ACTOR))
    ]
    manual_dispatch.send(*events)
    manual_dispatch.publish(*events)
    result = manual_dispatch.erase_recipient()
    assert (result.notifications, result.acts, result.events) == (20, 20, 80)
    assert [
        name
        for name, section in manual_dispatch.export_recipient().items()
        if section and isinstance(section, list)
    ] == []
    assert manual_dispatch.find_tables_containing(ANN.id) == {"inboxes", "deliveries"}
