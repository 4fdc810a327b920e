"""Outcome counts and the backlog, on a database with no process running."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from random import Random

import pytest

from tests.support.dispatching import execute_query
from tests.support.factories import build_message, build_user
from tidings.catalog.repository import CatalogCache
from tidings.db.migrate import downgrade_schema, upgrade_schema
from tidings.dispatch.recipient_resolver import CHUNK_SIZE
from tidings.ops import backlog
from tidings.ops.throughput import aggregate_outcomes, read_history, read_totals

INSERT_FINISHED = """
    INSERT INTO tidings.events (event_id, id, state, resolution, body, created_at, finished_at)
    SELECT gen_random_uuid(), n, %s, %s, %s, clock_timestamp() - %s, clock_timestamp() FROM generate_series(1, %s) n
"""
INSERT_WITH_DELAYS = """
    INSERT INTO tidings.events (event_id, id, state, body, created_at, finished_at)
    SELECT gen_random_uuid(), 1, 'done', '{}', now() - make_interval(secs => seconds), now()
    FROM unnest(%s::float8[]) seconds
"""
PAGES_READ = """
    SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
    WHERE relnamespace = 'tidings'::regnamespace AND relname ^@ 'events'
"""
INSERT_UNFINISHED = """
    INSERT INTO tidings.events (event_id, id, state, created_at, run_at)
    SELECT gen_random_uuid(), n, %s, now() - interval '1 year', now() + %s FROM generate_series(1, %s) n
"""


@pytest.fixture
def conn(db):
    with db.connect() as conn:
        yield conn


def insert_finished_events(conn, count, state="done", resolution="delivered", body="{}", seconds=0.03):
    conn.execute(INSERT_FINISHED, [state, resolution, body, timedelta(seconds=seconds), count])


def test_concurrent_aggregation_counts_each_outcome_once(db, conn):
    insert_finished_events(conn, 500)
    insert_finished_events(conn, 30, resolution="no_recipient")
    insert_finished_events(conn, 7, state="rejected", resolution=None, body=None)

    def count_all(_):
        with db.connect() as thread_conn:
            while aggregate_outcomes(thread_conn, limit=20):
                pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_all, range(8)))
    assert read_totals(conn).outcomes == {"delivered": 500, "no_recipient": 30, "rejected": 7}


def test_a_repeated_event_id_is_a_duplicate_unless_it_reaches_a_new_recipient(manual_dispatch, conn):
    def build_event(*ids):
        return build_message([*map(build_user, ids)], event_id="same")

    manual_dispatch.send(build_event("1"), build_event("1"), build_event("2"))
    manual_dispatch.send(build_event("1", "2"), build_event("2", "3"))
    aggregate_outcomes(conn)
    assert read_totals(conn).outcomes == {"delivered": 3, "duplicate": 2}


def test_a_repeated_announcement_is_a_duplicate(manual_dispatch, conn):
    for _ in range(2):
        manual_dispatch.send(build_message({"kind": "everyone", "id": "user"}, event_id="same"))
    aggregate_outcomes(conn)
    assert read_totals(conn).outcomes == {"delivered": 1, "duplicate": 1}


def test_a_fanout_is_a_duplicate_only_if_each_chunk_is(manual_dispatch, conn):
    manual_dispatch.add_topic("all", [str(index) for index in range(CHUNK_SIZE + 1)])
    for to in (build_user("0"), *[{"kind": "topic", "id": "all"}] * 2):
        manual_dispatch.send(build_message(to, event_id="same"))
    aggregate_outcomes(conn)
    assert read_totals(conn).outcomes == {"delivered": 2, "duplicate": 1}


def test_event_that_commits_out_of_order_is_counted(db, conn):
    with db.transaction() as slow_conn:
        insert_finished_events(slow_conn, 1)
        insert_finished_events(conn, 1)
        aggregate_outcomes(conn)
    aggregate_outcomes(conn)
    assert read_totals(conn).outcomes == {"delivered": 2}


def test_totals_survive_pruning_of_events_and_history(conn):
    insert_finished_events(conn, 3)
    aggregate_outcomes(conn)
    conn.execute("DELETE FROM tidings.events")
    conn.execute("UPDATE tidings.ending_counts SET minute = minute - interval '9 days'")
    aggregate_outcomes(conn)
    assert read_totals(conn).outcomes == {"delivered": 3}
    assert conn.execute("SELECT count(*) FROM tidings.ending_counts").fetchone() == (1,)


def test_delay_excludes_events_with_deliver_at(conn):
    insert_finished_events(conn, 90, seconds=0.3)
    insert_finished_events(conn, 10, seconds=20, body='{"deliver_at": null}')
    insert_finished_events(conn, 50, seconds=9000, body='{"deliver_at": "2001-01-01T00:00:00Z"}')
    aggregate_outcomes(conn)
    periods, total = read_history(conn, timedelta(minutes=1), 60)
    assert len(periods) == 60
    assert sum(period.outcomes["delivered"] for period in periods.values()) == 150
    assert total.delay.counts.total() == 100
    assert total.delay.seconds == pytest.approx(90 * 0.3 + 10 * 20, rel=0.05)
    assert total.delay.estimate_quantile(0.5) == pytest.approx(0.3, rel=0.1)
    assert total.delay.estimate_quantile(0.99) == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize("scale_seconds", [0.2, 65, 3 * 3600, 40 * 86_400])
def test_percentiles_are_within_ten_percent_and_at_most_the_maximum(conn, scale_seconds):
    random = Random(scale_seconds)
    delays = sorted(scale_seconds * random.uniform(0.1, 1) for _ in range(200))
    conn.execute(INSERT_WITH_DELAYS, [delays])
    aggregate_outcomes(conn)
    histogram = read_totals(conn).delay
    for rank in (2, 50, 100, 180, 198, 200):
        estimate = histogram.estimate_quantile(rank / 200)
        assert estimate == pytest.approx(delays[rank - 1], rel=0.1)
        assert estimate <= delays[-1] + 1e-6


def test_old_minutes_are_merged_without_changing_the_week(conn):
    insert_minutes = """
        INSERT INTO tidings.ending_counts
        SELECT date_trunc('day', now()) - interval '3 days' + n * interval '1 minute', 'delivered', 60, 2, 0.2
        FROM generate_series(0, 239) n
    """
    conn.execute(insert_minutes)
    conn.execute("UPDATE tidings.ending_watermark SET counted_until = now() - interval '1 hour'")
    aggregate_outcomes(conn)
    periods, _ = read_history(conn, timedelta(hours=2), 84)
    assert [period.outcomes["delivered"] for period in periods.values() if period.outcomes] == [240, 240]
    assert conn.execute("SELECT count(*) FROM tidings.ending_counts").fetchone() == (2,)


def test_migration_keeps_the_exported_delay_buckets(db):
    downgrade_schema(db, "0002")
    with db.connect() as conn:
        conn.execute(
            "INSERT INTO tidings.ending_counts SELECT '-infinity', 'delivered', n, 1, 1 FROM generate_series(0, 15) n"
        )
    upgrade_schema(db)
    with db.connect() as conn:
        histogram = read_totals(conn).delay
    assert [histogram.count_up_to(bound) for bound in (0.005, 1.0, 60.0, 1800.0)] == [1, 8, 13, 15]
    downgrade_schema(db, "0002")
    assert execute_query(db, "SELECT array_agg(bucket ORDER BY bucket) FROM tidings.ending_counts") == [
        ([*range(16)],)
    ]


def test_backlog_counts_due_events_and_age_since_due(db, conn):
    conn.execute("SELECT tidings.publish('{}'::text) FROM generate_series(1, 3)")
    conn.execute(INSERT_UNFINISHED, ["scheduled", timedelta(hours=-1), 2])
    conn.execute(INSERT_UNFINISHED, ["scheduled", timedelta(hours=1), 20])
    conn.execute(INSERT_UNFINISHED, ["pending", timedelta(hours=1), 4])
    insert_finished_events(conn, 6, state="failed")
    result = backlog.read_backlog(conn, CatalogCache(db).get_catalog())
    assert result.due_count == 5
    assert result.oldest_seconds == pytest.approx(3600, rel=0.05)
    assert result.counts_by_state == {"retrying": 4, "scheduled": 20, "rejected": 0, "failed": 6}


def test_count_above_limit_is_estimated(db, conn, monkeypatch):
    monkeypatch.setattr(backlog, "EXACT_COUNT_LIMIT", 100)
    conn.execute(INSERT_UNFINISHED, ["scheduled", timedelta(hours=1), 5000])
    insert_finished_events(conn, 10_000)
    conn.execute("ANALYZE tidings.events")
    result = backlog.read_backlog(conn, CatalogCache(db).get_catalog())
    assert result.counts_by_state["scheduled"] == pytest.approx(5000, rel=0.1)


def test_pages_read_do_not_grow_with_stored_events(db, conn):
    def count_pages_read():
        with conn.transaction():
            [(before,)] = conn.execute(PAGES_READ)
            aggregate_outcomes(conn)
            backlog.read_backlog(conn, catalog)
            return conn.execute(PAGES_READ).fetchone()[0] - before

    catalog = CatalogCache(db).get_catalog()
    baseline_count = count_pages_read()
    insert_finished_events(conn, 30_000)
    aggregate_outcomes(conn)
    conn.execute("ANALYZE tidings.events")
    assert count_pages_read() < baseline_count + 40
