-- Writers append to count_increments: record_deliveries(), apply_state_change(), complete_action(),
-- count_event_outcomes() and the trigger below. roll_up_counts() moves the rows into notification_counts.

-- A bump or a replacement counts as delivered only if the notification was read, because only then can it be read
-- once more. Call it before either is applied.
CREATE OR REPLACE FUNCTION tidings.count_renewed_notifications(planned tidings.planned_delivery[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tidings.count_increments (type, delivered)
    SELECT (message).type, count(DISTINCT notification_id) FROM unnest(planned)
    WHERE outcome IN ('merged', 'replaced') AND is_arrival AND (message).is_read IS NOT TRUE
      AND (SELECT is_read FROM tidings.notifications n WHERE n.id = notification_id)
    GROUP BY 1;
END $$;

CREATE OR REPLACE FUNCTION tidings.count_channel_delivery() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tidings.count_increments (channel, type, delivered, muted, failed)
    VALUES (NEW.channel, NEW.type, (NEW.state = 'sent')::integer, (NEW.state = 'skipped')::integer,
            (NEW.state = 'failed')::integer);
    RETURN NULL;
END $$;

-- A digest has no type: its members are counted.
CREATE OR REPLACE TRIGGER count_channel_delivery AFTER UPDATE OF state ON tidings.channel_deliveries FOR EACH ROW
    WHEN (OLD.state = 'pending' AND NEW.type IS NOT NULL
          AND (NEW.state IN ('sent', 'failed') OR (NEW.state = 'skipped' AND NEW.reason = 'muted')))
    EXECUTE FUNCTION tidings.count_channel_delivery();

-- The channels that had sent a message about this notification by sent_until.
CREATE OR REPLACE FUNCTION tidings.list_sending_channels(p_notification_id bigint, sent_until timestamptz)
RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT DISTINCT c.channel
    FROM tidings.notifications n JOIN tidings.inboxes i USING (recipient_id, recipient_kind),
    LATERAL (SELECT event_id FROM tidings.deliveries WHERE inbox_id = i.id AND notification_id = n.id OFFSET 0) d,
    LATERAL (SELECT * FROM tidings.channel_deliveries WHERE inbox_id = i.id AND event_id = d.event_id OFFSET 0) c
    WHERE n.id = p_notification_id AND c.state = 'sent' AND c.trigger <> 'action' AND c.finished_at <= sent_until
$$;

-- Moves up to row_limit increments, and returns whether more may remain. A concurrent call returns false.
CREATE OR REPLACE FUNCTION tidings.roll_up_counts(row_limit integer) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    row_ids tid[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('tidings.roll_up_counts')) THEN
        RETURN false;
    END IF;
    row_ids := ARRAY(SELECT ctid FROM tidings.count_increments LIMIT row_limit);
    IF cardinality(row_ids) = 0 THEN
        RETURN false;
    END IF;
    WITH moved AS (
        DELETE FROM tidings.count_increments WHERE ctid = ANY (row_ids) RETURNING *
    ), increments AS (
        SELECT created_at, channel, type, delivered, read, acted, muted, failed FROM moved
        UNION ALL
        SELECT created_at, sender, type, 0, sign(read)::integer, sign(acted)::integer, 0, 0
        FROM moved, unnest(notification_ids) id, tidings.list_sending_channels(id, created_at) sender
        WHERE (SELECT max(finished_at) FROM tidings.channel_deliveries) IS NOT NULL)
    INSERT INTO tidings.notification_counts AS c
    SELECT unit, date_trunc(unit, created_at, 'UTC'), channel, type,
           sum(delivered), sum(read), sum(acted), sum(muted), sum(failed)
    FROM increments, unnest(ARRAY['hour', 'day']) unit GROUP BY 1, 2, 3, 4
    ON CONFLICT (unit, starts_at, channel, type) DO UPDATE
    SET delivered = c.delivered + excluded.delivered, read = c.read + excluded.read, acted = c.acted + excluded.acted,
        muted = c.muted + excluded.muted, failed = c.failed + excluded.failed;
    DELETE FROM tidings.notification_counts WHERE unit = 'hour' AND starts_at < now() - interval '8 days';
    DELETE FROM tidings.notification_counts WHERE unit = 'day' AND starts_at < now() - interval '400 days';
    RETURN cardinality(row_ids) = row_limit;
END $$;
