"""Imported lines of aggregating types."""

from itertools import permutations

import pytest

from tests.importer.samples import build_datetime, build_like_line, format_day
from tests.support.factories import ANN_ACTOR, BOB_ACTOR, build_like, build_user
from tidings.importer import runner


@pytest.mark.parametrize("batch_lines", [2, 100])
def test_a_row_per_like_becomes_one_aggregate_in_any_order(driver, monkeypatch, batch_lines):
    monkeypatch.setattr(runner, "MAX_BATCH_LINES", batch_lines)
    likes = [
        build_like_line(1, "Al", 1, read=True),
        build_like_line(2, "Bo", 2, title="Own"),
        build_like_line(3, "Al", 3, read=True),
        build_like_line(4, "Cy", 4),
    ]
    lines = [
        line | {"to": build_user(number)}
        for number, order in enumerate(permutations(likes))
        for line in order
    ]
    assert driver.import_lines(*lines) == {"imported": 96, "merged": 72, "with_literal_text": 24}
    rows = driver.select_notifications(
        "title, actor_count, jsonb_path_query_array(actors, '$.name'), is_read, created_at, activity_at"
    )
    assert (
        rows
        == [
            (
                "Cy and 2 others liked your listing",
                3,
                ["Cy", "Bo", "Al"],
                False,
                build_datetime(1),
                build_datetime(4),
            )
        ]
        * 24
    )
    assert driver.execute_sql("SELECT DISTINCT total, unread FROM tidings.counters") == [(1, 1)]


@pytest.mark.parametrize("batch_lines", [1, 100])
def test_aggregate_has_the_arguments_of_its_latest_line_in_any_order(driver, monkeypatch, batch_lines):
    monkeypatch.setattr(runner, "MAX_BATCH_LINES", batch_lines)
    inquiry = {"type": "INQUIRY_RECEIVED", "ref": {"type": "INQUIRY", "id": "9"}}
    inquiries = [
        build_like_line(number, name, number, args={"listing_title": f"text {number}"}, **inquiry)
        for number, name in enumerate(["Al", "Bo", "Al"], 1)
    ]
    orders = enumerate(permutations(inquiries))
    driver.import_lines(*(line | {"to": build_user(number)} for number, order in orders for line in order))
    expected = ("Al and 1 other sent you an inquiry", "text 3", build_datetime(3))
    assert (
        driver.select_notifications("title, template_args ->> 'listing_title', activity_at") == [expected] * 6
    )


def test_an_old_like_joins_a_live_aggregate_without_making_it_unread(driver):
    driver.send(build_like("x", BOB_ACTOR))
    driver.execute_sql("UPDATE tidings.notifications SET read_at = now()")
    driver.import_lines(build_like_line(1, "Al", 1), build_like_line(2, "Bob", 2))
    assert (
        driver.select_notifications("actor_count, activity_at > now() - interval '1 h'"),
        driver.count_unread(),
    ) == (
        [(2, True)],
        0,
    )


def test_actor_count_includes_unlisted_actors_after_merges_and_erasure(driver):
    driver.import_lines(
        build_like_line(1, "Al", 1, actors=[ANN_ACTOR], actor_count=25, title="Al and 24 others", read=True)
    )
    driver.send(build_like("x", BOB_ACTOR), build_like("x", ANN_ACTOR))
    assert (driver.list_titles("x"), driver.count_unread()) == (
        [("Bob and 25 others liked your listing", 26)],
        1,
    )
    driver.erase_recipient()
    assert driver.list_titles("x") == [("Bob and 24 others liked your listing", 25)]


def test_expired_notifications_are_not_aggregated(driver):
    driver.send(build_like("x", BOB_ACTOR))
    driver.execute_sql("UPDATE tidings.notifications SET expired_at = now()")
    driver.import_lines(build_like_line(1, "Al", 1, expires_at=format_day(2)), build_like_line(2, "Cy", 3))
    assert driver.select_notifications("place, actor_count") == [("expired", 1), ("expired", 1), ("inbox", 1)]
