from tests.support.events import fill_inbox, get_field_name, list_item_ids, make_column_due, send_events
from tests.support.factories import build_message, build_system_notice, from_now


def test_display_count_is_capped_at_99(inbox):
    display_key = get_field_name(inbox, "display_count")
    assert inbox.get("/unread-count")[display_key] == "0"
    newest = fill_inbox(inbox, 100)[0]
    assert inbox.get("/unread-count")[display_key] == "99+"
    inbox.mark_read(newest)
    count = inbox.get("/unread-count")
    assert (count["count"], count[display_key]) == (99, "99")


def test_version_increases_only_on_change(inbox):
    def get_version():
        page_version = inbox.get()["version"]
        assert page_version == inbox.get("/unread-count")["version"]
        return page_version

    [item_id] = fill_inbox(inbox, 1)
    for path in (
        "/seen",
        f"/{item_id}/read",
        f"/{item_id}/unread",
        f"/{item_id}/archive",
        f"/{item_id}/unarchive",
    ):
        before = get_version()
        inbox.send_action(path)
        after = get_version()
        inbox.send_action(path)
        assert before < after == get_version(), path
    inbox.service.execute_sql("DELETE FROM tidings.notifications WHERE id = %s", [item_id])
    assert get_version() > after


def test_expired_item_is_excluded_from_list_and_count(inbox):
    send_events(inbox.service, build_message(inbox), build_message(inbox, expires_at=from_now(hours=1)))
    expiring, remaining = list_item_ids(inbox)
    make_column_due(inbox.service, inbox, "expired_at", expiring)
    assert (inbox.get_unread_count(), list_item_ids(inbox)) == (1, [remaining])


def test_summary_includes_categories_with_zero_count(service):
    inbox = service.get_inbox("account")
    assert inbox.get("/unread-summary") == {"total": 0, "approval": 0, "expiry": 0, "sync": 0, "system": 0}
    send_events(
        service,
        build_system_notice(inbox.to),
        build_system_notice(inbox.to),
        build_message(inbox),
        build_message(inbox),
    )
    inbox.mark_read(list_item_ids(inbox)[0])
    assert inbox.get("/unread-summary") == {"total": 3, "approval": 1, "expiry": 0, "sync": 0, "system": 2}
