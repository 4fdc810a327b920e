"""Runs every kind of writer concurrently on a few inboxes. Their order is unknown, so counts are compared with rows."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from tests.support.events import get_event_path, get_field_name, list_item_ids
from tests.support.factories import from_now
from tests.support.inbox import PATHS
from tests.support.waiting import wait_until

THREAD_COUNT, STEP_COUNT = 6, 120
LIST_UNFINISHED_EVENTS = (
    "SELECT FROM tidings.outbox UNION ALL SELECT FROM tidings.events WHERE state IN ('pending', 'scheduled')"
)
COUNT_UNREAD = """
    SELECT count(*) FROM tidings.notifications
    WHERE (recipient_kind, recipient_id) = (%s, %s) AND place = 'inbox' AND NOT is_read
"""
LIST_WRONG_ACTOR_COUNTS = """
    SELECT id FROM tidings.notifications n
    WHERE actor_count <> (SELECT count(*) FROM tidings.notification_actors WHERE notification_id = n.id)
"""


def run_random_operation(service, inboxes, random):
    inbox, ref, event_id = random.choice(inboxes), random.randint(1, 3), f"e{random.randint(1, 400)}"
    event = {
        "event_id": event_id,
        "ref": {"type": "thing", "id": ref},
        "to": [each.to for each in random.sample(inboxes, 3)],
    }
    note = event | {"type": "NOTE", "args": {"text": "x"}}
    like = note | {
        "type": random.choice(["LIKE", "REPLY"]),
        "actor": {"id": random.randint(1, 9), "name": "Ann"},
    }
    everyone = [{"kind": "everyone", "id": kind} for kind in random.sample(list(PATHS), 2)]

    def publish_events(*events):
        return service.call_api("POST", "/api/v1/events", json=events)

    def update_random_item(name, **body):
        return inbox.send_action(f"/{random.choice(list_item_ids(inbox) or '0')}/{name}", **body)

    operations = [
        *[lambda: publish_events(like)] * 4,
        lambda: publish_events(note | {"expires_at": from_now(seconds=0.2)}),
        lambda: publish_events(random.choice([like, note]) | {"deliver_at": from_now(seconds=0.2)}),
        lambda: publish_events(*[note | {"to": each} for each in everyone], like),
        lambda: service.call_api("DELETE", get_event_path(event_id)),
        lambda: service.call_api(
            "POST", f"/api/v1/references/thing/{ref}/{random.choice(['read', 'withdraw'])}"
        ),
        lambda: inbox.send_action(random.choice(["/read-all", "/seen", "/archive-read"])),
        lambda: update_random_item(random.choice(["read", "unread", "archive"])),
        lambda: update_random_item("snooze", until=from_now(hours=1)),
        lambda: inbox.send_request(
            "PUT", "/preferences", json={get_field_name(inbox, "muted_types"): ["NOTE"][: ref // 3]}
        ),
    ]
    return random.choice(operations)().status_code


def test_concurrent_writers_keep_counts_exact_and_fail_no_event(start_service):
    service = start_service(
        Path(__file__).with_name("catalog.toml"), process_types=["web", "relay", "dispatch", "dispatch"]
    )
    inboxes = [service.get_inbox(kind) for kind in [*PATHS, "user"]]

    def run_operations(seed):
        random = Random(seed)
        return {run_random_operation(service, inboxes, random) for _ in range(STEP_COUNT)}

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        assert set().union(*pool.map(run_operations, range(THREAD_COUNT))) == {200, 202, 204, 404}
    wait_until(lambda: not service.execute_sql(LIST_UNFINISHED_EVENTS))
    service.execute_sql("UPDATE tidings.notifications SET expired_at = now() WHERE expired_at > now()")
    for each in inboxes:
        assert [(each.get_unread_count(),)] == service.execute_sql(COUNT_UNREAD, [each.kind, each.id])
    assert service.execute_sql(LIST_WRONG_ACTOR_COUNTS) == []
    assert service.execute_sql("SELECT reason FROM tidings.events WHERE attempts > 0") == []
