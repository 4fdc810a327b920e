-- Locks the oldest run of consecutive outbox rows that no other transaction has locked, up to row_limit rows and
-- byte_limit bytes. Concurrent claims therefore never interleave. was_claimed: see events/crashes.py.
-- If it finds at most one row, it registers dispatcher_number so that publish() sends NOTIFY.
CREATE OR REPLACE FUNCTION tidings.claim_events(row_limit integer, byte_limit integer, dispatcher_number integer)
RETURNS TABLE (id bigint, event_id text, body text, created_at timestamptz, was_claimed boolean) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    -- A FOR loop would prefetch, and so lock, rows beyond the limits. A row locked elsewhere is returned as nulls.
    following_rows NO SCROLL CURSOR (first_id bigint) FOR
        SELECT locked.* FROM tidings.outbox candidate LEFT JOIN LATERAL (
            SELECT o.id, o.event_id, o.body, o.created_at, o.xmax::text <> '0' FROM tidings.outbox o
            WHERE o.id = candidate.id FOR UPDATE SKIP LOCKED) locked ON true
        WHERE candidate.id > first_id ORDER BY candidate.id;
    row_count integer := 0;
    byte_count integer := 0;
BEGIN
    SELECT o.id, o.event_id, o.body, o.created_at, o.xmax::text <> '0' INTO id, event_id, body, created_at, was_claimed
    FROM tidings.outbox o WHERE o.id >= (SELECT * FROM tidings.get_outbox_min_id())
    ORDER BY o.id LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        OPEN following_rows (id);
        WHILE id IS NOT NULL LOOP
            RETURN NEXT;
            row_count := row_count + 1;
            byte_count := byte_count + octet_length(body);
            IF row_count >= row_limit OR byte_count >= byte_limit THEN
                PERFORM pg_notify('tidings_outbox', '');  -- there is a backlog: wake the other dispatchers
                EXIT;
            END IF;
            FETCH following_rows INTO id, event_id, body, created_at, was_claimed;
        END LOOP;
        CLOSE following_rows;
    END IF;
    PERFORM tidings.register_idle_dispatcher(CASE WHEN row_count <= 1 THEN dispatcher_number END, row_count = 1);
END $$;

-- Deletes claimed rows, then waits for the transactions that have locked earlier rows, from min_awaited_id on, except
-- stalled_xid. If an earlier row remains, it raises TD409 with its id and xmax as DETAIL, and the caller claims again.
-- lock_timeout is below the default deadlock_timeout, so a withdrawal that waits for these rows is never aborted.
CREATE OR REPLACE FUNCTION tidings.dequeue_events(ids bigint[], min_awaited_id bigint, stalled_xid text)
RETURNS void LANGUAGE plpgsql
SET lock_timeout = '500ms' SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    earlier_id bigint;
    earlier_xid text;
BEGIN
    DELETE FROM tidings.outbox WHERE id = ANY (ids);
    SELECT id, xmax::text INTO earlier_id, earlier_xid FROM tidings.outbox
    WHERE id >= greatest(min_awaited_id, (SELECT * FROM tidings.get_outbox_min_id())) AND id < ids[1]
      AND xmax::text IS DISTINCT FROM stalled_xid ORDER BY id LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    BEGIN
        PERFORM FROM tidings.outbox WHERE id >= earlier_id AND id < ids[1] AND xmax::text IS DISTINCT FROM stalled_xid
        ORDER BY id LIMIT 1 FOR KEY SHARE;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    EXCEPTION WHEN lock_not_available THEN
        NULL;
    END;
    RAISE 'an earlier event is still in the outbox' USING ERRCODE = 'TD409', DETAIL = concat_ws(' ', earlier_id, earlier_xid);
END $$;

-- Whether a scheduled event is due, and the queues that have due pending events or chunks. Also the seconds until the
-- earliest of these is due, and whether publish() omits NOTIFY on this server. It also maintains the watermark.
CREATE OR REPLACE FUNCTION tidings.get_due_work(
    should_sweep boolean DEFAULT false, OUT scheduled boolean, OUT event_queues text[], OUT chunk_queues text[],
    OUT due_seconds float8, OUT publishers_skip_notify boolean)
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    IF should_sweep THEN
        PERFORM tidings.sweep_outbox();
    END IF;
    PERFORM tidings.advance_outbox_watermark();
    -- Reads one entry of events_by_queue per queue.
    WITH RECURSIVE head AS (
        (SELECT queue, run_at FROM tidings.events WHERE state = 'pending' AND run_at IS NOT NULL
         ORDER BY queue, run_at LIMIT 1)
        UNION ALL
        SELECT following.* FROM head, LATERAL (
            SELECT queue, run_at FROM tidings.events WHERE state = 'pending' AND run_at IS NOT NULL AND queue > head.queue
            ORDER BY queue, run_at LIMIT 1) following)
    SELECT scheduled_at <= now(),
           ARRAY(SELECT queue FROM head WHERE run_at <= now()),
           ARRAY(SELECT DISTINCT queue FROM tidings.chunks WHERE run_at <= now()),
           coalesce(date_part('epoch', least(
               scheduled_at, (SELECT min(run_at) FROM head), (SELECT min(run_at) FROM tidings.chunks)) - now()), 'infinity'),
           current_setting('max_prepared_transactions') <> '0'
               OR current_setting('tidings.notify', true) IS NOT DISTINCT FROM 'off'
    INTO scheduled, event_queues, chunk_queues, due_seconds, publishers_skip_notify
    FROM (SELECT min(run_at) FROM tidings.events WHERE state = 'scheduled') earliest (scheduled_at);
END $$;
