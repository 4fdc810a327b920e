"""The catalog key `throttle`. ALERT allows two an hour."""

import pytest

from tests.dispatch.harness import build_event
from tests.support.catalogs import ONE_TYPE, list_problems
from tests.support.factories import build_user, from_now
from tidings.domain import Recipient
from tidings.retention.pruning import prune_records


def build_alert(text, /, **fields):
    return build_event(text, **{"type": "ALERT", **fields})


def send_at_minutes(harness, minutes):
    """Dispatch one batch of alerts that were published `minutes` after one instant. Return the delivered minutes."""
    for minute in minutes:
        harness.publish(build_alert(str(minute)))
    harness.execute_sql("UPDATE tidings.outbox SET created_at = to_timestamp(event_id::integer * 60)")
    harness.send()
    return [minute for minute in minutes if harness.list_outcomes(str(minute)) == ["delivered"]]


def test_the_window_slides_and_counts_only_deliveries(harness):
    assert send_at_minutes(harness, [0, 50, 59, 60, 61]) == [0, 50, 60]
    harness.execute_sql("DELETE FROM tidings.notifications")
    assert send_at_minutes(harness, [109, 110, 119, 120]) == [110, 120]
    assert harness.list_outcomes("119") == ["throttled"]
    assert harness.get_trace("119").resolution == "no_recipient"
    assert "throttle limit" in harness.describe_delivery("119")


def test_an_event_dispatched_late_cannot_overfill_any_window(harness):
    assert send_at_minutes(harness, [100, 150, 300, 360]) == [100, 150, 300, 360]
    assert send_at_minutes(harness, [91, 120, 90, 330]) == [90, 330]


def test_limits_are_separate_per_recipient_type_reference_and_tenant(harness):
    variants = [
        {},
        {"to": build_user("8")},
        {"type": "REPLY_ALERT"},
        {"ref": {"type": "host", "id": "1"}},
        {"ref": {"type": "disk", "id": "1"}},
        {"tenant": "acme"},
        {"tenant": "globex"},
    ]
    harness.send(
        *(build_alert(f"{n}-{index}", **fields) for n in "abc" for index, fields in enumerate(variants))
    )
    rows = harness.execute_sql(
        "SELECT left(event_id, 1), outcome, count(*) FROM tidings.deliveries GROUP BY 1, 2"
    )
    assert sorted(rows) == [("a", "delivered", 7), ("b", "delivered", 7), ("c", "throttled", 7)]


def test_repeated_and_skipped_events_do_not_count(harness):
    harness.send(build_alert("a"), build_alert("a"), build_alert("skipped", exclude=build_user("7")))
    harness.send(build_alert("a"), build_alert("b"))
    assert harness.list_texts() == ["b", "a"]


def test_merges_and_announcements_count(harness):
    harness.send(*(build_alert(name, type="REPLY_ALERT", actor={"id": name}) for name in "abc"))
    harness.send(*(build_alert(name, to={"kind": "everyone", "id": "user"}) for name in "def"))
    assert harness.list_titles("7") == [("b", 2), ("d", 0), ("e", 0)]
    assert harness.list_outcomes("b", "c", "f") == ["merged", "throttled", "throttled"]


def test_only_a_silent_replacement_is_exempt(harness):
    harness.send(
        build_alert("a", collapse_key="k", silent=True),
        build_alert("b", collapse_key="k", silent=True),
        build_alert("c", collapse_key="k"),
        build_alert("d", collapse_key="k"),
        build_alert("e", collapse_key="k", silent=True),
        build_alert("f", collapse_key="new", silent=True),
    )
    expected = ["delivered", "replaced", "replaced", "throttled", "replaced", "throttled"]
    assert (harness.list_outcomes(*"abcdef"), harness.list_texts()) == (expected, ["e"])


def test_pruning_and_erasure_delete_the_entries(harness):
    harness.send(*(build_alert(name, to=build_user(name)) for name in ("old", "erased", "kept")))
    harness.execute_sql(
        "UPDATE tidings.throttle_entries SET window_ends_at = %s WHERE id = 1", [from_now(days=-31)]
    )
    prune_records(harness.db, harness.get_catalog())
    harness.erase_recipient(Recipient("user", "erased"))
    assert harness.execute_sql("SELECT id FROM tidings.throttle_entries") == [(3,)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("3", "throttle: must be a table"),
        ('{ window = "1h" }', "throttle.limit: is required"),
        ("{ limit = 3 }", "throttle.window: is required"),
        ('{ limit = 0, window = "1h" }', "throttle.limit: must be an integer from 1 to 1,000"),
    ],
)
def test_an_invalid_throttle_fails_the_catalog_check(value, expected):
    [problem] = list_problems(f'{ONE_TYPE}title.en = "Hello"\nthrottle = {value}')
    assert expected in problem
