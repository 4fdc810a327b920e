-- During a backlog, CRITICAL events are dispatched ahead of the outbox's order. See dispatch/overtaking.py.

-- A scheduled event gains nothing from overtaking. A silent one would supersede an earlier event that notifies.
CREATE OR REPLACE FUNCTION tidings.may_overtake(body text, types text[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    event jsonb;
BEGIN
    event := body;
    RETURN event ->> 'type' = ANY (types) AND coalesce(event ->> 'deliver_at', '') = ''
       AND coalesce(event ->> 'silent', '') IN ('', 'false');
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN false;
END $$;

-- Returns in `ids` up to row_limit rows from min_id on that have one of `types` and may overtake the others.
-- The caller passes both results to its next call, which reads only those `ids` and the rows outside scanned_ids. An
-- uncommitted row is a gap in scanned_ids, so it is read once it commits. STABLE gives all statements one snapshot.
CREATE OR REPLACE FUNCTION tidings.find_overtaking_events(
    types text[], min_id bigint, row_limit integer, INOUT ids bigint[], INOUT scanned_ids int8multirange)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    max_id CONSTANT bigint := 9223372036854775807;
    -- LIKE searches for the first character, so the opening quote would make it much slower.
    patterns text[] := ARRAY(SELECT '%' || type || '"%' FROM unnest(types) type);
    outbox_min_id bigint := (SELECT * FROM tidings.get_outbox_min_id());
    -- No row can be committed in a gap among these ids, so it is not read again.
    settled_ids int8multirange := (SELECT range_agg(int8range(NULL, settled_id + 1)) FROM tidings.outbox_watermark);
    remaining_ids int8multirange := multirange(int8range(greatest(min_id, outbox_min_id), max_id));
    unscanned_ids int8multirange := remaining_ids - (
        scanned_ids - (SELECT coalesce(range_agg(int8range(id, id + 1)), '{}') FROM unnest(ids) id));
    event_ids text[];
BEGIN
    SELECT array_agg(id), array_agg(event_id) INTO ids, event_ids FROM (
        SELECT o.* FROM unnest(unscanned_ids) WITH ORDINALITY gap (bounds, index), LATERAL (
            SELECT id, event_id FROM tidings.outbox
            WHERE id >= lower(bounds) AND id < upper(bounds)
              AND CASE WHEN body LIKE ANY (patterns) THEN tidings.may_overtake(body, types) END
            ORDER BY id LIMIT row_limit) o
        ORDER BY index LIMIT row_limit) matches;
    IF cardinality(ids) = row_limit THEN
        unscanned_ids := unscanned_ids * multirange(int8range(NULL, ids[row_limit] + 1));
    END IF;
    SELECT scanned_ids * remaining_ids + unscanned_ids * settled_ids + coalesce(range_agg(run), '{}') INTO scanned_ids
    FROM unnest(unscanned_ids - settled_ids) bounds, LATERAL (
        SELECT int8range(min(id), max(id) + 1) AS run
        FROM (SELECT id, id - row_number() OVER (ORDER BY id) AS run_key FROM tidings.outbox
              WHERE id >= lower(bounds) AND id < upper(bounds)) numbered
        GROUP BY run_key) runs;
    -- The order of the events with one event_id decides which uses the idempotency key, and which reschedules which.
    ids := ARRAY(
        SELECT id FROM (
            SELECT id, bool_and(id = ANY (ids)) OVER (PARTITION BY event_id ORDER BY id) AS may_overtake
            FROM tidings.outbox
            WHERE id BETWEEN outbox_min_id AND ids[cardinality(ids)] AND event_id = ANY (event_ids)) same_event_id
        WHERE may_overtake ORDER BY id);
END $$;

-- Locks those of `ids` that are still in the outbox, up to byte_limit bytes. It waits for other claims, which keeps
-- these events in order, but only until it has a row: a later claim waits for that row in tidings.dequeue_events.
-- claim.sql describes the columns, lock_timeout and TD409.
CREATE OR REPLACE FUNCTION tidings.claim_overtaking_events(ids bigint[], byte_limit integer)
RETURNS TABLE (id bigint, event_id text, body text, created_at timestamptz, was_claimed boolean) LANGUAGE plpgsql
SET lock_timeout = '500ms' SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    row_id bigint;
    byte_count integer := 0;
BEGIN
    FOREACH row_id IN ARRAY ids LOOP
        IF byte_count = 0 THEN
            SELECT o.id, o.event_id, o.body, o.created_at, o.xmax::text <> '0' INTO id, event_id, body, created_at, was_claimed
            FROM tidings.outbox o WHERE o.id = row_id FOR UPDATE;
            CONTINUE WHEN NOT FOUND;
        ELSE
            SELECT o.id, o.event_id, o.body, o.created_at, o.xmax::text <> '0' INTO id, event_id, body, created_at, was_claimed
            FROM tidings.outbox o WHERE o.id = row_id FOR UPDATE SKIP LOCKED;
            EXIT WHEN NOT FOUND;
        END IF;
        RETURN NEXT;
        byte_count := byte_count + octet_length(body);
        EXIT WHEN byte_count >= byte_limit;
    END LOOP;
EXCEPTION WHEN lock_not_available THEN
    RAISE 'another transaction has claimed the event' USING ERRCODE = 'TD409';
END $$;
