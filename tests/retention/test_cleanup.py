from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from tests.support.catalogs import build_test_catalog, load_presets
from tests.support.dispatching import dispatch_events, execute_query
from tests.support.events import list_item_ids, send_events
from tests.support.factories import build_like, build_message, build_system_notice, generate_id
from tests.support.sockets import Socket
from tests.support.waiting import wait_until
from tidings.db.database import Database
from tidings.retention.cleanup import delete_old_notifications

LISTING_RETENTION = '[categories.LISTING]\nretention = "90d"'
INSERT = """
    INSERT INTO tidings.notifications (recipient_kind, recipient_id, type, category, title, activity_at, created_at)
    SELECT %(kind)s, %(id_prefix)s || n %% %(recipient_count)s, 'old', %(category)s, %(title)s,
           now() - make_interval(days => %(days)s, secs => n), now() - interval '10 years'
    FROM generate_series(1, %(rows)s) n
"""


def insert_notifications(
    db, category, days, title="", rows=1, kind="account", id_prefix="", recipient_count=1
):
    params = {"category": category, "days": days, "title": title, "rows": rows}
    execute_query(
        db, INSERT, params | {"kind": kind, "id_prefix": id_prefix, "recipient_count": recipient_count}
    )


def set_notification_age(db, recipient_id):
    query = (
        "UPDATE tidings.notifications SET activity_at = now() - interval '2 years' WHERE recipient_id = %s"
    )
    execute_query(db, query, [recipient_id])


def test_each_category_has_its_own_retention_from_the_last_activity(db):
    retention_days = {"approval": 365, "expiry": 180, "sync": 180, "system": 365}
    for category, days in retention_days.items():
        insert_notifications(db, category, days - 1, "young")
        insert_notifications(db, category, days + 1, "old")
    result = delete_old_notifications(db, load_presets())
    assert (result.deleted_counts, result.has_more) == (dict.fromkeys(retention_days, 1), False)
    assert execute_query(db, "SELECT title FROM tidings.notifications") == [("young",)] * 4


def test_snoozed_and_unexpired_rows_and_categories_without_a_retention_remain(db):
    for category, title in [
        ("SYSTEM", "kept"),
        ("unknown", "kept"),
        ("system", "snoozed"),
        ("system", "current"),
    ]:
        insert_notifications(db, category, 3000, title)
    insert_notifications(db, "system", 3000, "expired")
    execute_query(
        db, "UPDATE tidings.notifications SET snoozed_until = now() + '1 day' WHERE title = 'snoozed'"
    )
    execute_query(db, "UPDATE tidings.notifications SET expired_at = now() + '1 day' WHERE title = 'current'")
    execute_query(db, "UPDATE tidings.notifications SET expired_at = now() WHERE title = 'expired'")
    delete_old_notifications(db, load_presets())
    rows = execute_query(db, "SELECT title FROM tidings.notifications ORDER BY id")
    assert rows == [("kept",), ("kept",), ("snoozed",), ("current",)]


def test_a_job_deletes_the_oldest_10000_rows_of_a_category_and_reports_has_more(db):
    insert_notifications(db, "sync", 200, "newer", rows=3)
    insert_notifications(db, "sync", 300, "older", rows=10_000, recipient_count=20)
    first = delete_old_notifications(db, load_presets())
    assert (first.deleted_counts["sync"], first.has_more) == (10_000, True)
    assert execute_query(db, "SELECT DISTINCT title FROM tidings.notifications") == [("newer",)]
    second = delete_old_notifications(db, load_presets())
    assert (second.deleted_counts["sync"], second.has_more) == (3, False)


def test_cleanup_deletes_only_notifications_and_their_actor_rows(db):
    execute_query(db, "INSERT INTO tidings.recipients VALUES ('account', '7')")
    dispatch_events(db, build_system_notice({"kind": "account", "id": 7}, actor={"id": 1, "name": "Ann"}))
    set_notification_age(db, "7")
    execute_query(db, "UPDATE tidings.notifications SET expired_at = NULL")
    delete_old_notifications(db, load_presets())
    expected_counts = {
        "notifications": 0,
        "notification_actors": 0,
        "events": 1,
        "deliveries": 1,
        "recipients": 1,
        "inboxes": 1,
    }
    assert {
        table: execute_query(db, f"SELECT count(*) FROM tidings.{table}")[0][0] for table in expected_counts
    } == expected_counts


def test_list_counts_and_summary_agree_after_an_unread_row_is_deleted(service):
    inbox = service.get_inbox("account")
    with closing(Database(service.settings)) as db, Socket(inbox) as socket:
        send_events(service, build_message(inbox))
        set_notification_age(db, inbox.id)
        send_events(service, build_system_notice(inbox.to))
        socket.wait_for_count(2)
        delete_old_notifications(db, load_presets())
        socket.wait_for_count(1)
    summary = inbox.get("/unread-summary")
    assert (
        len(inbox.list_items()),
        inbox.get()["total"],
        inbox.get_unread_count(),
        summary["total"],
        summary["approval"],
    ) == ((1, 1, 1, 1, 0))


def test_an_aggregate_bumped_after_its_selection_is_not_deleted(db, database_url):
    insert_notifications(db, "LISTING", 100, kind="user")
    blocked_query = (
        "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    )
    with ThreadPoolExecutor(1) as pool, psycopg.connect(database_url) as bump_conn:
        bump_conn.execute("UPDATE tidings.notifications SET activity_at = now()")
        cleanup_future = pool.submit(
            delete_old_notifications, db, build_test_catalog(LISTING_RETENTION, over=["marketplace"])
        )
        wait_until(lambda: execute_query(db, blocked_query))
    assert cleanup_future.result().deleted_counts == {"LISTING": 0}


def test_cleanup_does_not_deadlock_with_read_all_and_bumps(service):
    id_prefix, catalog = generate_id(), build_test_catalog(LISTING_RETENTION, over=["marketplace"])
    inboxes = [service.get_inbox("user", f"{id_prefix}{number}") for number in range(4)]
    with closing(Database(service.settings)) as db, ThreadPoolExecutor(2) as pool:
        send_events(service, *[build_like(each, "Ann") for each in inboxes])
        for each in inboxes:
            set_notification_age(db, each.id)
        insert_notifications(
            db, "LISTING", 1000, rows=20_000, kind="user", id_prefix=id_prefix, recipient_count=4
        )
        send_events(service, *[build_like(each, "Bob") for each in inboxes])

        def delete_all_batches():
            while delete_old_notifications(db, catalog).has_more:
                pass

        def mark_all_read():
            while not cleanup_future.done():
                assert all(each.send_action("/read-all").ok for each in inboxes)

        cleanup_future, actor_count = pool.submit(delete_all_batches), 2
        read_future = pool.submit(mark_all_read)
        while not read_future.done():
            actor_count += 1
            assert (
                send_events(service, *[build_like(each, f"Fan {actor_count}") for each in reversed(inboxes)])[
                    "attempts"
                ]
                == 0
            )
        cleanup_future.result(), read_future.result()
    for each in inboxes:
        assert [item["actorCount"] for item in each.list_items()] == [actor_count]
        assert each.get_unread_count() == len(list_item_ids(each, read="false"))
