"""Conversion of lines to notifications."""

import json

import pytest

from tests.importer.samples import build_datetime, build_like_line, build_line, format_day
from tests.support.catalogs import load_presets
from tests.support.factories import ANN_ACTOR, ANN_NAME, build_like, build_user
from tidings.importer.runner import import_lines
from tidings.inbox.notifications import NotificationRecord, build_link, format_record_columns
from tidings.retention.pruning import prune_records


def test_timestamps_and_read_state_are_stored_and_counted(driver):
    assert driver.import_lines(
        build_line(1),
        build_line(2, read_at="2020-01-03T07:00:00+07:00"),
        build_line(3, read=1, activity_at=format_day(2)),
        build_line(4, read=False, read_at=format_day(2)),
        build_line(5, created_at=format_day(9), read_at=format_day(2)),
        build_line(6, archived_at=format_day(2)),
        build_line(7, expires_at=format_day(2)),
        build_line(8, expires_at="2999-01-01T00:00:00Z"),
    ) == {"imported": 8, "expired": 1}
    assert driver.select_notifications("created_at, read_at, place") == [
        (build_datetime(1), None, "inbox"),
        (build_datetime(1), build_datetime(3), "inbox"),
        (build_datetime(1), build_datetime(2), "inbox"),
        (build_datetime(1), None, "inbox"),
        (build_datetime(9), build_datetime(9), "inbox"),
        (build_datetime(1), None, "archive"),
        (build_datetime(1), None, "expired"),
        (build_datetime(1), None, "inbox"),
    ]
    assert driver.count_unread() == 3


def test_template_is_used_unless_the_line_has_only_literal_text(driver):
    literal_text = {"title": "Old {title}", "body": "<b>old</b>"}
    assert driver.import_lines(
        build_line(1, "VIP_FLASH_DEAL"),
        build_line(2, "ACCOUNT_WELCOME", args={"name": "Bob"}, **literal_text),
        build_line(3, "ACCOUNT_WELCOME", **literal_text),
        build_line(4, "ACCOUNT_WELCOME", args={"nick": "\0"}, **literal_text),
        build_line(5, "UNKNOWN", category="old", priority="high", **literal_text),
        build_line(6, "UNKNOWN", category="Marketing", **literal_text),
    ) == {"imported": 6, "with_literal_text": 4}
    assert driver.select_notifications(
        "template_key, template_args, title = 'Old {title}', category, priority"
    ) == [
        ("VIP_FLASH_DEAL", {}, False, "MARKETING", "NORMAL"),
        ("ACCOUNT_WELCOME", {"name": "Bob"}, False, "ACCOUNT", "LOW"),
        (None, {}, True, "ACCOUNT", "LOW"),
        (None, {}, True, "ACCOUNT", "LOW"),
        (None, {}, True, "old", "HIGH"),
        (None, {}, True, "MARKETING", "NORMAL"),
    ]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"type": "Credit_Low"}, "type: Credit_Low is not in the catalog; did you mean CREDIT_LOW?"),
        ({"created_at": None}, "created_at: is required"),
        ({"created_at": "2020-01-01 00:00:00"}, "created_at: has no offset or time zone"),
        ({"created_at": "2999-01-01T00:00:00Z"}, "created_at: is in the future"),
        ({"to": {"kind": "topic", "id": "t"}}, "to.kind: must be one of user"),
        ({"to": [build_user("x")]}, "to: must be one recipient"),
        ({"to": {"kind": "account", "id": 1}}, "to.kind: CREDIT_LOW does not allow recipient kind account"),
        (
            {"type": "UNKNOWN", "title": "t"},
            "type: UNKNOWN is not in the catalog, so the line needs a title and a category",
        ),
        (
            {"type": "OLD", "title": "t", "category": "old", "to": {"kind": "personal_customer", "id": 1}},
            "to.kind: OLD is not in the catalog",
        ),
        ({"title": "t", "body": 5}, "body: must be text"),
        ({"args": {"x": 1}}, "args.x: is not an argument"),
        ({"args": "{}"}, "args: must be a JSON object"),
        ({"read": "false"}, "read: must be true or false"),
        ({"actor_count": 2**31}, "actor_count: must be an integer"),
        ({"actors": [ANN_ACTOR | {"kind": "admin"}]}, "actor.kind: must be one of"),
        ({"user_id": 1}, "user_id: is not a known field"),
    ],
)
def test_invalid_line_is_rejected_without_affecting_the_others(fields, reason):
    lines = enumerate(map(json.dumps, [build_line(1), build_line(2, **fields), build_line(3)]), 1)
    [batch] = import_lines(None, load_presets(), lines, check_only=True)
    assert (batch.imported, list(batch.errors_by_line)) == (2, [2])
    assert batch.errors_by_line[2].startswith(reason)


def test_display_values_are_repaired_as_in_an_event(driver):
    actor = {"id": 1, "name": "", "avatar": "javascript:unsafe"}
    assert driver.import_lines(
        build_line(1, args=[], ref=[], actor={}, expires_at=""),
        build_line(2, "LISTING_FAVORITED", actor=actor, args={"listing_title": "x" * 301}),
        build_line(3, title="Hi\0\ud83d"),
    ) == {"imported": 3, "with_literal_text": 1}
    _, (_, body), (title, _) = driver.select_notifications("title, body")
    assert (title, body) == ("Hi", f"Someone added your listing “{'x' * 299}…” to their favorites.")
    assert driver.find_tables_containing("javascript:unsafe") == set()


def test_lines_are_deduplicated_by_id_or_else_by_content(driver):
    lines = [
        build_line(1),
        build_line("1"),
        build_line(1, to=build_user("y")),
        build_line(None),
        build_line(None, read=True),
        build_line(None, created_at=format_day(2)),
    ]
    assert driver.import_lines(*lines) == {"imported": 4, "duplicates": 2, "marked_read": 1}
    driver.execute_sql("DELETE FROM tidings.notifications")
    assert driver.import_lines(*lines) == {"duplicates": 6}


def test_duplicate_id_with_another_type_is_reported(driver):
    result = driver.import_lines(build_line(1), build_line(1, "DAILY_DIGEST"))
    assert result == {
        "imported": 1,
        "errors_by_line": {2: "id: already exists for this recipient with another type or tenant"},
    }


def test_id_collision_between_tables_is_reported(driver):
    driver.import_lines(build_line(1), build_line(2, created_at="2020-01-01T00:00:59Z"))
    result = driver.import_lines(build_line(1, created_at=format_day(2), read=True), build_line(2))
    assert (result["duplicates"], list(result["errors_by_line"])) == (1, [1])
    assert "another created_at" in result["errors_by_line"][1]
    assert driver.count_unread() == 2


def test_second_run_copies_read_state_unless_the_recipient_changed_it(driver):
    lines = [
        build_line(1),
        build_line(2, seen_at=format_day(2)),
        build_like_line(3, "Al", 1),
        build_line(4),
        build_line(5),
    ]
    driver.import_lines(*lines)
    # The effect of marking a notification unread.
    driver.execute_sql(
        "UPDATE tidings.notifications SET seen_at = now(), updated_at = now()"
        " WHERE id = (SELECT notification_id FROM tidings.deliveries WHERE event_id = 'import:4')"
    )
    read_lines = [item | {"read_at": format_day(3)} for item in lines[:4]]
    assert driver.import_lines(*read_lines, lines[4]) == {"duplicates": 5, "marked_read": 3}
    assert (driver.select_notifications("read_at"), driver.count_unread()) == (
        [(build_datetime(3),)] * 3 + [(None,)] * 2,
        2,
    )
    assert driver.import_lines(*lines) == {"duplicates": 5}
    assert driver.count_unread() == 2


def test_float_id_is_accepted_only_if_exact(driver):
    result = driver.import_lines(
        build_line(1.0, to=build_user(7.0)),
        build_line(2, to=build_user(7.5)),
        build_line(3, to=build_user(1.23e15)),
    )
    assert (driver.select_notifications("recipient_id"), list(result["errors_by_line"])) == ([("7",)], [2, 3])


def test_an_event_id_is_shared_with_live_events(driver):
    driver.execute_sql("INSERT INTO tidings.recipients VALUES ('user', 'x', false)")
    event = {"type": "CREDIT_LOW", "to": build_user("x")}
    driver.send(event | {"event_id": "skipped"})
    driver.execute_sql("DELETE FROM tidings.recipients")
    driver.send(event | {"event_id": "live"})
    lines = [build_line(None, event_id=item) for item in ("skipped", "live", "old")]
    assert driver.import_lines(*lines) == {"imported": 2, "duplicates": 1}
    driver.send(event | {"event_id": "old"}, event | {"event_id": "skipped"})
    assert driver.count_unread() == 3


def test_erased_data_is_not_imported_again(driver):
    lines = [
        build_line(1, to=build_user(ANN_ACTOR["id"])),
        build_line(2, "OLD", category="old", title=f"{ANN_NAME} wrote", actor=ANN_ACTOR),
    ]
    driver.import_lines(*lines)
    driver.erase_recipient()
    assert driver.import_lines(*lines) == {"duplicates": 2}
    assert driver.select_notifications("title") == [("Someone wrote",)]


def test_keys_are_pruned_400_days_after_the_import(driver):
    driver.import_lines(build_line(1), build_line(2))
    driver.execute_sql(
        "UPDATE tidings.deliveries SET created_at = now() - interval '401 days' WHERE event_id = 'import:1'"
    )
    prune_records(driver.db, driver.get_catalog())
    assert driver.execute_sql("SELECT event_id FROM tidings.deliveries") == [("import:2",)]


def test_own_link_is_validated_and_lasts_until_an_event_changes_the_row(driver):
    result = driver.import_lines(
        build_line(1, link="/old/ä?x=1"),
        build_line(2, "legacy", title="Old", category="SYSTEM", link="https://old.example?x=1"),
        build_like_line(3, "Ann", 1, link="/first"),
        build_like_line(4, "Bob", 2, link="/second"),
        build_line(5, link=""),
        *(build_line(6, link=link) for link in ("javascript:x", "//host", "/\\host", "https://a@b/")),
    )
    assert [error[:6] for error in result["errors_by_line"].values()] == ["link: "] * 4

    def list_links():
        rows = driver.execute_sql(
            f"SELECT {format_record_columns('n')} FROM tidings.notification_records n ORDER BY id"
        )
        return [build_link(NotificationRecord(*row), driver.get_catalog()) for row in rows]

    assert list_links() == ["/old/%C3%A4?x=1", "https://old.example/?x=1", "/second", "/wallet"]
    driver.send(build_like("x", "Cy"))
    assert list_links()[2] == "/account/listings/9"
