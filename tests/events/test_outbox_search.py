"""Lookups in a backlog read few rows once it is summarized, and find the same events."""

import json

import psycopg
import pytest

from tests.privacy.test_malformed_mentions import build_bodies
from tests.support.dispatching import publish_in_transaction
from tests.support.factories import FAR_FUTURE, build_message, build_user
from tidings.dispatch.withdrawal import withdraw_by_reference, withdraw_event
from tidings.domain import Recipient, Ref
from tidings.events.outbox_search import OutboxKey, summarize_outbox
from tidings.events.references import ReferenceFilter
from tidings.events.trace import trace_event
from tidings.events.validation import EVENT_FIELDS
from tidings.privacy import subject_rows
from tidings.privacy.mentions import find_mention

SUBJECT = Recipient("user", "7")
BACKLOG_SIZE = 2100
REF = {"type": "LISTING", "id": "9"}


def publish_backlog(manual_dispatch):
    statement = "SELECT count(tidings.publish(%s::text)) FROM generate_series(1, %s)"
    manual_dispatch.execute_sql(statement, [json.dumps(build_message("70")), BACKLOG_SIZE])


def count_candidates(manual_dispatch, key):
    query = "SELECT count(*) FROM tidings.search_outbox(%s, 'absent', '')"
    return manual_dispatch.execute_sql(query, [key])[0][0]


def get_state(manual_dispatch, event_id):
    with manual_dispatch.db.connect() as conn:
        return trace_event(conn, manual_dispatch.get_catalog(), event_id).state


def test_each_lookup_summarizes_the_backlog_and_finds_its_events(manual_dispatch):
    db, catalog = manual_dispatch.db, manual_dispatch.get_catalog()
    events = [
        build_message("8", event_id="by-id"),
        build_message("8", event_id="by-ref", ref=REF),
        build_message("7"),
    ]
    manual_dispatch.publish(*events)
    publish_backlog(manual_dispatch)
    manual_dispatch.publish(*events)
    assert get_state(manual_dispatch, "by-id") == "pending"
    assert withdraw_event(db, catalog, "by-id").cancelled == 2
    withdraw_by_reference(db, catalog, ReferenceFilter(Ref(**REF)))
    assert manual_dispatch.erase_recipient(SUBJECT).events == 2
    assert manual_dispatch.execute_sql("SELECT count(*) FROM tidings.outbox") == [(BACKLOG_SIZE,)]
    assert all(count_candidates(manual_dispatch, key) < 400 for key in OutboxKey)


def test_no_summary_remains_after_a_backlog(manual_dispatch):
    publish_backlog(manual_dispatch)
    manual_dispatch.erase_recipient(SUBJECT)
    for remaining_count, summary_count in ((300, 1), (0, 0)):
        manual_dispatch.execute_sql(
            "DELETE FROM tidings.outbox WHERE id <= %s", [BACKLOG_SIZE - remaining_count]
        )
        manual_dispatch.dispatcher.dispatch_due_work()
        assert len(manual_dispatch.execute_sql("SELECT FROM tidings.outbox_summaries")) == summary_count


def test_an_event_that_commits_after_a_lookup_is_found(manual_dispatch):
    publish_backlog(manual_dispatch)
    manual_dispatch.publish(build_message("7", event_id="early"))
    with psycopg.connect(manual_dispatch.url) as host:
        host.execute("SELECT tidings.publish(%s::text)", [json.dumps(build_message("7", event_id="late"))])
        publish_backlog(manual_dispatch)
        assert [get_state(manual_dispatch, "early") for _ in range(2)] == ["pending"] * 2
    assert get_state(manual_dispatch, "late") == "pending"
    assert count_candidates(manual_dispatch, OutboxKey.EVENT_ID) < 400


def test_a_read_only_database_is_not_summarized(manual_dispatch):
    publish_backlog(manual_dispatch)
    with manual_dispatch.db.transaction() as conn:
        conn.execute("SET TRANSACTION READ ONLY")
        summarize_outbox(conn, OutboxKey.EVENT_ID)
    assert count_candidates(manual_dispatch, OutboxKey.EVENT_ID) == BACKLOG_SIZE


def build_mentioning_bodies():
    """Events for another user, with the subject in each field and notation."""
    user = build_user("7")
    values = [
        *("user:7", "user7", 7, 7.0, ["user", 7], {"user:7": None}, {"id": "user:7", "role": "x"}, {"id": 7}),
        *(user, [user], [[user]], [build_user("8"), user], build_user(7), build_user(7.0), build_user("7,8")),
        *({"kind": "USER", "id": "7,8"}, {"kind": None, "id": "7"}, build_user(8.0) | {"uid": 7}),
        user | {"name": "\0"},
    ]
    return [json.dumps(build_message("8") | {field: value}) for field in EVENT_FIELDS for value in values]


@pytest.mark.parametrize("is_summarized", [False, True])
def test_the_candidates_of_an_erasure_include_every_mention(manual_dispatch, is_summarized):
    catalog = manual_dispatch.get_catalog()
    bodies = [*build_mentioning_bodies(), *build_bodies("user", 7, "subject")]
    manual_dispatch.execute_sql("SELECT tidings.publish(body) FROM unnest(%s::text[]) body", [bodies])
    if is_summarized:
        publish_backlog(manual_dispatch)
    batches = subject_rows.iterate_outbox_batches(manual_dispatch.db, catalog, SUBJECT)
    candidate_ids = {key.id for keys in batches for key in keys}
    mentions = {index for index, body in enumerate(bodies, 1) if find_mention(catalog, body, SUBJECT)}
    assert len(mentions) > 80
    assert [bodies[index - 1] for index in mentions - candidate_ids] == []
    assert max(candidate_ids) <= len(bodies)


def test_erasure_finds_each_role_in_scheduled_events(manual_dispatch):
    variants = [
        {"to": build_user(7)},
        {"to": [build_user("8"), build_user("7")]},
        {"actor": {"id": "7", "name": "Zelda"}},
        {"exclude": [build_user("7")]},
        {"exclude": build_user("7"), "args": {"message": "unparsable \0"}},
        {"to": build_user("70"), "args": {"message": "7"}},
    ]
    events = [build_message("8", deliver_at=FAR_FUTURE) | fields for fields in variants]
    publish_in_transaction(manual_dispatch.db, events)
    manual_dispatch.send()
    assert set(manual_dispatch.get_states().values()) == {"scheduled"}
    assert manual_dispatch.erase_recipient(SUBJECT).events == len(events) - 1
