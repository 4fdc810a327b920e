-- Withdraws one event from these recipients. Its key stays used. An aggregate loses only this event, and a
-- notification that a later event has replaced is unaffected.
-- remaining_ids lists the aggregates that still exist, so that the caller can render their stored text again.
CREATE OR REPLACE FUNCTION tidings.withdraw_deliveries(
    p_event_id text, kinds text[], recipient_ids text[], OUT withdrawn_count integer, OUT remaining_ids bigint[])
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    notification_ids bigint[];
    actor_kinds text[];
    actor_ids text[];
    emptied_ids bigint[];
    count_deltas integer[];
BEGIN
    PERFORM tidings.lock_inboxes(kinds, recipient_ids);
    WITH delivered AS MATERIALIZED (
        SELECT d.* FROM unnest(kinds, recipient_ids) AS recipient (kind, id),
                        tidings.find_delivery(p_event_id, recipient.kind, recipient.id) d
        WHERE d.notification_id IS NOT NULL AND NOT tidings.is_overwritten(d)
    ), withdrawn AS (
        UPDATE tidings.deliveries d SET outcome = 'withdrawn', notification_id = NULL, actor_kind = NULL, actor_id = NULL
        FROM delivered w
        WHERE (d.event_id, d.recipient_kind, d.recipient_id) = (w.event_id, w.recipient_kind, w.recipient_id)
    ), decremented AS (
        UPDATE tidings.notification_actors a SET events = events - 1 FROM delivered w
        WHERE (a.notification_id, a.actor_kind, a.actor_id) = (w.notification_id, w.actor_kind, w.actor_id)
        RETURNING a.*
    ), deleted AS (
        -- The row without an event_id represents the events that have no row of their own.
        DELETE FROM tidings.actor_events e USING decremented a
        WHERE (e.notification_id, e.actor_kind, e.actor_id) = (a.notification_id, a.actor_kind, a.actor_id)
          AND CASE WHEN e.event_id IS NOT NULL THEN e.event_id = p_event_id ELSE a.events = (
              SELECT count(*) FROM tidings.list_actor_events(a.notification_id, a.actor_kind, a.actor_id)
              WHERE event_id <> p_event_id) END
    )
    SELECT count(*), array_agg(notification_id), array_agg(actor_kind), array_agg(actor_id)
    INTO withdrawn_count, notification_ids, actor_kinds, actor_ids FROM delivered;

    SELECT array_agg(id) FILTER (WHERE has_actors), array_agg(count_delta) FILTER (WHERE has_actors),
           array_agg(id) FILTER (WHERE NOT has_actors)
    INTO remaining_ids, count_deltas, emptied_ids
    FROM (SELECT id, EXISTS (SELECT FROM tidings.notification_actors WHERE notification_id = id AND events > 0)
                     AS has_actors,
                 -(SELECT count(*) FROM tidings.notification_actors a
                   WHERE (a.notification_id, a.actor_kind, a.actor_id) = (id, kind, changed.actor_id) AND events <= 0)
                     AS count_delta
          FROM unnest(notification_ids, actor_kinds, actor_ids) AS changed (id, kind, actor_id) OFFSET 0) counted;
    DELETE FROM tidings.notifications WHERE id = ANY (emptied_ids);
    IF remaining_ids IS NOT NULL THEN
        DELETE FROM tidings.notification_actors WHERE notification_id = ANY (remaining_ids) AND events <= 0;
        PERFORM tidings.refresh_actors(notification_ids, actor_kinds, actor_ids);
        PERFORM tidings.recount_actors(remaining_ids, count_deltas);
        -- A reminder covers the bump that enqueued it and all later ones, so it is kept while one of them remains.
        PERFORM tidings.skip_reminders(array_agg(id), array_agg(last_actor_at), 'withdrawn')
        FROM tidings.notifications WHERE id = ANY (remaining_ids);
    END IF;
END $$;

-- Call it before deleting notifications that are withdrawn with all their events.
CREATE OR REPLACE FUNCTION tidings.mark_deliveries_withdrawn(notification_ids bigint[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    UPDATE tidings.deliveries d SET outcome = 'withdrawn', notification_id = NULL, actor_kind = NULL, actor_id = NULL
    FROM tidings.notifications n JOIN tidings.inboxes i USING (recipient_id, recipient_kind)
    WHERE n.id = ANY (notification_ids) AND d.inbox_id = i.id AND d.notification_id = n.id;
END $$;

-- Applies the reads and withdrawals by reference that named a recipient before the delivery.
CREATE OR REPLACE FUNCTION tidings.apply_recipient_updates(planned tidings.planned_delivery[])
RETURNS tidings.planned_delivery[] LANGUAGE plpgsql AS $$
DECLARE
    p tidings.planned_delivery;
    matched record;
BEGIN
    FOR matched IN
        SELECT d.ordinality::integer AS planned_index, u.is_withdrawn FROM unnest(planned) WITH ORDINALITY d, LATERAL (
            SELECT is_withdrawn FROM tidings.recipient_updates
            WHERE event_id = (d.message).event_id AND record_id = coalesce((d.message).record_id, 0)
              AND recipient_kind = d.recipient_kind AND recipient_id = d.recipient_id OFFSET 0) u
        WHERE d.outcome IN ('delivered', 'muted')
    LOOP
        p := planned[matched.planned_index];
        IF matched.is_withdrawn THEN
            p.outcome := 'withdrawn';
            p.notification_id := NULL;
            p.is_arrival := false;
        ELSE
            p.message.is_read := true;
        END IF;
        planned[matched.planned_index] := p;
    END LOOP;
    RETURN planned;
END $$;
