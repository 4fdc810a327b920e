"""Erasure of an actor from other recipients' notifications."""

import pytest

from tests.support.catalogs import load_presets
from tests.support.factories import (
    ANN,
    ANN_ACTOR,
    ANN_AVATAR,
    ANN_NAME,
    BOB_ACTOR,
    build_like,
    build_message,
    build_user,
)
from tidings.dispatch.withdrawal import withdraw_event
from tidings.privacy.erase_actor import replace_actor_name


def test_an_aggregate_loses_the_actor_and_a_sole_actor_becomes_anonymous(manual_dispatch):
    manual_dispatch.send(
        build_like("x", BOB_ACTOR),
        build_like("x", ANN_ACTOR),
        build_like("y", ANN_ACTOR),
        build_like("z", ANN_ACTOR),
        build_like("z", BOB_ACTOR),
    )
    assert manual_dispatch.find_tables_containing(ANN_NAME) == {
        "events",
        "notifications",
        "notification_actors",
    }
    assert manual_dispatch.erase_recipient().acts == 3
    assert (
        manual_dispatch.list_titles("x")
        == manual_dispatch.list_titles("z")
        == [("Bob liked your listing", 1)]
    )
    assert manual_dispatch.list_titles("y") == [("Someone liked your listing", 0)]
    assert manual_dispatch.find_tables_containing(ANN_NAME, ANN_AVATAR, ANN.id) == set()


def test_the_name_is_replaced_in_stored_text_whose_template_was_removed(manual_dispatch):
    manual_dispatch.send(build_like("x", ANN_ACTOR))
    manual_dispatch.execute_sql("UPDATE tidings.notifications SET type = 'GONE', template_key = 'GONE'")
    manual_dispatch.erase_recipient()
    assert manual_dispatch.list_titles("x") == [("Someone liked your listing", 0)]
    assert manual_dispatch.find_tables_containing(ANN_NAME, ANN_AVATAR) == set()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Al", "Al sent an Alert", "Someone sent an Alert"),
        ("张三", "张三收藏了", "Someone收藏了"),
        ("Anna", "Annas Beitrag", "Someones Beitrag"),
        (r"a.*\1", r"a.*\1 and abc", "Someone and abc"),
    ],
)
def test_a_name_is_replaced_as_plain_text(name, text, expected):
    assert replace_actor_name(load_presets(), text, name) == expected


def test_the_actor_is_cleared_from_the_delivery_of_a_deleted_notification(manual_dispatch):
    manual_dispatch.send(build_like("x", ANN_ACTOR))
    manual_dispatch.execute_sql("DELETE FROM tidings.notifications")
    manual_dispatch.execute_sql("UPDATE tidings.events SET body = NULL")
    assert manual_dispatch.find_tables_containing(ANN.id) == {"events", "deliveries"}
    manual_dispatch.erase_recipient()
    assert manual_dispatch.find_tables_containing(ANN.id) == set()


def test_a_duplicate_event_does_not_restore_the_actor(manual_dispatch):
    manual_dispatch.send(build_like("x", ANN_ACTOR, event_id="like"))
    manual_dispatch.erase_recipient()
    manual_dispatch.send(build_like("x", ANN_ACTOR, event_id="like"))
    assert manual_dispatch.list_titles("x") == [("Someone liked your listing", 0)]


def test_an_event_whose_actor_was_erased_can_be_withdrawn(manual_dispatch):
    manual_dispatch.send(
        build_like("x", ANN_ACTOR, event_id="e"),
        build_like("y", ANN_ACTOR, event_id="e"),
        build_like("y", BOB_ACTOR),
    )
    manual_dispatch.erase_recipient()
    withdraw_event(manual_dispatch.db, load_presets(), "e")
    assert (manual_dispatch.list_titles("x"), manual_dispatch.list_titles("y")) == (
        [],
        [("Bob liked your listing", 1)],
    )


def test_the_same_id_with_another_kind_is_not_erased(manual_dispatch):
    manual_dispatch.execute_sql("INSERT INTO tidings.recipients (kind, id) VALUES ('account', %s)", [ANN.id])
    to_account = {"type": "system.notice", "to": {"kind": "account", "id": ANN.id}, "args": {"subject": "Hi"}}
    manual_dispatch.send(
        build_like("x", ANN_ACTOR | {"kind": "account"}),
        to_account | {"actor": ANN_ACTOR},
        build_message(build_user(ANN.id)),
    )
    initial_export = manual_dispatch.export_recipient(ANN._replace(kind="account"))
    assert (
        len(initial_export["acts"]),
        len(initial_export["notifications"]),
        len(initial_export["events"]),
    ) == (2, 1, 2)
    manual_dispatch.erase_recipient()
    assert manual_dispatch.export_recipient(ANN._replace(kind="account")) | {
        "exported_at": 0
    } == initial_export | {"exported_at": 0}
