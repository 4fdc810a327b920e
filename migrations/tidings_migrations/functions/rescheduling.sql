-- A scheduled event does not reach the recipients that a later event with the same event_id and tenant names.

CREATE OR REPLACE FUNCTION tidings.is_replaced(
    p_event_id text, p_tenant text, p_record_id bigint, p_kind text, p_recipient_id text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM tidings.scheduled_addresses
                   WHERE (event_id, kind, id) = (p_event_id, p_kind, p_recipient_id) AND record_id > p_record_id
                     AND tenant IS NOT DISTINCT FROM p_tenant)
        OR EXISTS (SELECT FROM tidings.scheduled_addresses
                   WHERE (event_id, kind, id) = (p_event_id, 'everyone', p_kind) AND record_id > p_record_id
                     AND tenant IS NOT DISTINCT FROM p_tenant)
$$;

-- Returns those of event_ids that belong to a scheduled event.
CREATE OR REPLACE FUNCTION tidings.find_scheduled_event_ids(event_ids text[]) RETURNS text[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    RETURN ARRAY(SELECT candidate FROM unnest(event_ids) candidate
                 WHERE EXISTS (SELECT FROM tidings.scheduled_addresses WHERE event_id = candidate OFFSET 0));
END $$;

-- Stores `addresses`, a JSON array of rows, and cancels each scheduled event whose addresses are now all replaced.
-- It skips rows that another dispatcher has locked: tidings.is_replaced applies the rule to those at delivery.
CREATE OR REPLACE FUNCTION tidings.replace_scheduled_events(addresses jsonb) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    event_ids text[];
    record_ids bigint[];
BEGIN
    INSERT INTO tidings.scheduled_addresses
    SELECT * FROM jsonb_populate_recordset(NULL::tidings.scheduled_addresses, addresses) ON CONFLICT DO NOTHING;

    WITH replaced AS (
        DELETE FROM tidings.scheduled_addresses WHERE ctid = ANY (ARRAY(
            SELECT earlier.ctid
            FROM (SELECT event_id, kind, id, tenant, max(record_id) AS record_id
                  FROM jsonb_populate_recordset(NULL::tidings.scheduled_addresses, addresses) GROUP BY 1, 2, 3, 4) later,
            LATERAL (SELECT ctid FROM tidings.scheduled_addresses
                     WHERE (event_id, kind, id) = (later.event_id, later.kind, later.id) AND record_id < later.record_id
                       AND tenant IS NOT DISTINCT FROM later.tenant
                     FOR UPDATE SKIP LOCKED) earlier))
        RETURNING event_id, record_id)
    SELECT array_agg(event_id), array_agg(record_id) INTO event_ids, record_ids FROM (SELECT DISTINCT * FROM replaced) r;

    UPDATE tidings.events
    SET state = 'cancelled', reason = 'replaced by a later event with the same event_id', body = NULL, actor_id = NULL,
        run_at = NULL, finished_at = clock_timestamp()
    WHERE ctid = ANY (ARRAY(
        SELECT e.ctid FROM unnest(event_ids, record_ids) AS r (event_id, record_id),
        LATERAL (SELECT ctid FROM tidings.events
                 WHERE (event_id, id) = (r.event_id, r.record_id) AND state = 'scheduled' FOR UPDATE SKIP LOCKED) e
        WHERE NOT EXISTS (SELECT FROM tidings.scheduled_addresses WHERE record_id = r.record_id OFFSET 0)));
END $$;
