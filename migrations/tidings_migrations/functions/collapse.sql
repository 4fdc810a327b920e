-- Collapse keys and throttles. Both depend on the outcomes of earlier deliveries, also within one batch.

-- Counts a delivery against its throttle, unless that would put more than throttle_limit into any one window.
-- It checks on both sides of the publish time, because retries and replays are dispatched out of order.
CREATE OR REPLACE FUNCTION tidings.acquire_throttle(p_inbox_id bigint, m tidings.message) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    publish_time timestamptz := tidings.get_publish_time(m);
    window_length interval := make_interval(secs => m.throttle_seconds);
BEGIN
    INSERT INTO tidings.throttle_entries (inbox_id, key, published_at, window_ends_at, tenant)
    SELECT p_inbox_id, m.throttle_key, publish_time, publish_time + window_length, m.tenant
    WHERE NOT EXISTS (
        SELECT FROM (
            SELECT published_at AS first_at, lead(published_at, m.throttle_limit) OVER (ORDER BY published_at) AS last_at
            FROM (SELECT published_at FROM tidings.throttle_entries
                  WHERE inbox_id = p_inbox_id AND key = m.throttle_key
                    AND published_at > publish_time - window_length AND published_at < publish_time + window_length
                  UNION ALL SELECT publish_time) entries) runs
        WHERE publish_time BETWEEN first_at AND last_at AND last_at < first_at + window_length);
    RETURN FOUND;
END $$;

-- One row if the inbox has seen the key. notification_id is null if its notification was deleted or has expired.
-- The ids from first_new_id on belong to the current batch, whose notifications are not inserted yet.
CREATE OR REPLACE FUNCTION tidings.find_collapse_key(p_inbox_id bigint, m tidings.message, first_new_id bigint)
RETURNS TABLE (record_id bigint, notification_id bigint) LANGUAGE sql AS $$
    SELECT k.record_id, CASE WHEN k.notification_id >= first_new_id THEN k.notification_id ELSE (
               SELECT id FROM tidings.notifications
               WHERE id = k.notification_id AND (expired_at <= clock_timestamp()) IS NOT TRUE) END
    FROM tidings.collapse_keys k WHERE (k.inbox_id, k.key, k.tenant) = (p_inbox_id, m.collapse_key, coalesce(m.tenant, ''))
$$;

-- Decides, in batch order, which deliveries are 'superseded', 'throttled' or 'replaced'. obsolete_ids lists the
-- notifications whose replacement has already expired; the caller deletes them. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.apply_collapse_keys_and_throttles(
    planned tidings.planned_delivery[], OUT resolved tidings.planned_delivery[], OUT obsolete_ids bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    -- Every stored notification of these inboxes has a lower id.
    first_new_id bigint := (SELECT min(notification_id) FROM unnest(planned));
    p tidings.planned_delivery;
    visible_message tidings.message;
    latest_record_id bigint;
    matched_id bigint;
BEGIN
    FOR p IN SELECT * FROM unnest(planned) ORDER BY message_index LOOP
        latest_record_id := NULL;
        matched_id := NULL;
        -- A silent replacement notifies nobody, so a mute does not stop it from updating a visible notification.
        IF (p.message).is_silent AND (p.outcome = 'muted' OR (p.message).is_hidden AND p.outcome IN ('delivered', 'expired')) THEN
            visible_message := tidings.unhide_message(p.message);
            IF (SELECT notification_id FROM tidings.find_collapse_key(p.inbox_id, visible_message, first_new_id)) IS NOT NULL THEN
                p.message := visible_message;
                p.outcome := CASE WHEN visible_message.expires_at <= clock_timestamp() THEN 'expired' ELSE 'delivered' END;
                p.notification_id := NULL;
                p.is_arrival := false;
            END IF;
        END IF;
        IF (p.message).collapse_key IS NOT NULL AND p.outcome IN ('delivered', 'expired') THEN
            p.message.aggregation_key := NULL;  -- a collapse key takes precedence over aggregation
            SELECT * INTO latest_record_id, matched_id FROM tidings.find_collapse_key(p.inbox_id, p.message, first_new_id);
        END IF;

        IF latest_record_id > (p.message).record_id THEN
            p.outcome := 'superseded';
        -- A silent replacement notifies nobody, so a throttle neither counts nor stops it.
        ELSIF p.outcome = 'delivered' AND (p.message).throttle_key IS NOT NULL
              AND (matched_id IS NULL OR (p.message).is_silent IS NOT TRUE) THEN
            IF NOT tidings.acquire_throttle(p.inbox_id, p.message) THEN
                p.outcome := 'throttled';
            END IF;
        END IF;

        IF p.outcome IN ('superseded', 'throttled') THEN
            p.notification_id := NULL;
            p.is_arrival := false;
        ELSIF matched_id IS NOT NULL AND p.outcome = 'expired' THEN
            obsolete_ids := obsolete_ids || matched_id;
        ELSIF matched_id IS NOT NULL THEN
            p.outcome := 'replaced';
            p.notification_id := matched_id;
            p.is_arrival := (p.message).is_silent IS NOT TRUE;
        END IF;

        IF (p.message).collapse_key IS NOT NULL AND p.outcome IN ('delivered', 'replaced', 'expired') THEN
            INSERT INTO tidings.collapse_keys AS stored (
                inbox_id, key, tenant, notification_id, event_id, record_id, arrival_event_id)
            VALUES (p.inbox_id, (p.message).collapse_key, coalesce((p.message).tenant, ''), p.notification_id,
                    (p.message).event_id, (p.message).record_id, CASE WHEN p.is_arrival THEN (p.message).event_id END)
            ON CONFLICT (inbox_id, key, tenant) DO UPDATE
                SET (notification_id, event_id, record_id, updated_at)
                  = (excluded.notification_id, excluded.event_id, excluded.record_id, excluded.updated_at),
                    arrival_event_id = coalesce(excluded.arrival_event_id, stored.arrival_event_id);
        END IF;
        resolved := resolved || p;
    END LOOP;
END $$;

-- One element per replaced notification: its last replacement, with the combined effect of all of them on the position
-- and the read state. is_read is null if the read state remains.
CREATE OR REPLACE FUNCTION tidings.fold_replacements(planned tidings.planned_delivery[])
RETURNS tidings.planned_delivery[] LANGUAGE plpgsql AS $$
DECLARE
    replacement record;
    p tidings.planned_delivery;
    folded tidings.planned_delivery[];
BEGIN
    FOR replacement IN
        SELECT (array_agg(delivery ORDER BY message_index DESC))[1] AS delivery,
               max(arrived_at) FILTER (WHERE is_arrival) AS arrived_at,
               (array_agg((message).is_read IS TRUE ORDER BY message_index DESC)
                    FILTER (WHERE is_arrival OR (message).is_read))[1] AS is_read
        FROM unnest(planned) delivery WHERE outcome = 'replaced' GROUP BY notification_id
    LOOP
        p := replacement.delivery;
        p.is_arrival := replacement.arrived_at IS NOT NULL;
        p.arrived_at := coalesce(replacement.arrived_at, p.arrived_at);
        p.message.is_read := replacement.is_read;
        folded := folded || p;
    END LOOP;
    RETURN folded;
END $$;

-- Overwrites the notifications with the elements of fold_replacements() that have is_arrival = are_arrivals.
-- Arrivals need their own statement, because get_arrival_version() assumes that it logs no other change.
CREATE OR REPLACE FUNCTION tidings.overwrite_notifications(replacements tidings.planned_delivery[], are_arrivals boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tidings.notifications n
    SET type = (message).type, category = (message).category, priority = (message).priority, icon = (message).icon,
        title = (message).title, body = (message).body, template_key = (message).type, template_args = (message).args,
        ref_type = (message).ref_type, ref_id = (message).ref_id, expired_at = (message).expires_at,
        actor_count = (actor_id IS NOT NULL)::integer, actors = tidings.build_actor_list(actor_kind, actor_id, message),
        last_actor_at = CASE WHEN actor_id IS NOT NULL THEN arrived_at END,
        read_at = CASE (message).is_read WHEN true THEN coalesce(n.read_at, greatest(arrived_at, n.created_at))
                                         WHEN false THEN NULL ELSE n.read_at END,
        seen_at = CASE (message).is_read WHEN true THEN coalesce(n.seen_at, arrived_at)
                                         WHEN false THEN NULL ELSE n.seen_at END,
        archived_at = CASE WHEN NOT is_arrival THEN n.archived_at END,
        snoozed_until = CASE WHEN NOT is_arrival THEN n.snoozed_until END,
        stays_read = NOT is_arrival AND n.snoozed_until IS NOT NULL AND coalesce((message).is_read, n.stays_read),
        activity_at = CASE WHEN is_arrival THEN greatest(arrived_at, n.activity_at) ELSE n.activity_at END,
        arrived_version = CASE WHEN is_arrival THEN tidings.get_arrival_version(
            (SELECT version FROM tidings.inboxes WHERE id = r.inbox_id), arrival_number) ELSE n.arrived_version END,
        completed_action = CASE WHEN NOT is_arrival AND n.type = (message).type THEN n.completed_action END,
        updated_at = now()
    FROM (SELECT *, row_number() OVER (PARTITION BY inbox_id, (message).is_hidden ORDER BY message_index) AS arrival_number
          FROM unnest(replacements) WHERE is_arrival = are_arrivals) r
    WHERE n.id = r.notification_id;
END $$;

-- Call it after the batch's notifications and their actors are inserted. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.replace_notifications(planned tidings.planned_delivery[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    replacements tidings.planned_delivery[] := tidings.fold_replacements(planned);
BEGIN
    PERFORM tidings.overwrite_notifications(replacements, is_arrival)
    FROM (SELECT DISTINCT is_arrival FROM unnest(replacements)) variants;
    DELETE FROM tidings.notification_actors
    WHERE notification_id = ANY (ARRAY(SELECT notification_id FROM unnest(replacements)));
    PERFORM tidings.record_actors(replacements, are_replacements => true);
END $$;

-- Whether this delivery's notification now displays a later event with its collapse key.
CREATE OR REPLACE FUNCTION tidings.is_overwritten(d tidings.deliveries) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM tidings.collapse_keys WHERE notification_id = d.notification_id AND event_id <> d.event_id)
$$;
