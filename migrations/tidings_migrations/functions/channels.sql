-- The delivery queue: what dispatch enqueues, and the check before sending. The workers are in tidings.channels.

-- One row if the recipient has a Web Push subscription.
CREATE OR REPLACE FUNCTION tidings.find_push_subscriber(p_kind text, p_recipient_id text)
RETURNS TABLE (is_subscribed boolean) LANGUAGE sql STABLE AS $$
    SELECT true FROM tidings.push_subscriptions WHERE (recipient_id, recipient_kind) = (p_recipient_id, p_kind) LIMIT 1
$$;

CREATE OR REPLACE FUNCTION tidings.get_directory_address(entry tidings.recipients, channel text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE channel WHEN 'email' THEN entry.email WHEN 'chat' THEN entry.chat_url END
$$;

-- One row: whether a worker that claimed this delivery now could only end it as 'no_address'. The worker decides if a
-- host's query is involved, or if a preference mutes the message or may defer it until an address exists.
CREATE OR REPLACE FUNCTION tidings.check_missing_address(p tidings.planned_delivery, channel text)
RETURNS TABLE (is_missing boolean) LANGUAGE sql STABLE AS $$
    SELECT p.recipient_kind = ANY (ARRAY(SELECT kind FROM tidings.kinds WHERE uses_directory))
       AND CASE WHEN channel = 'web_push'
                    THEN (SELECT is_subscribed FROM tidings.find_push_subscriber(p.recipient_kind, p.recipient_id)) IS NULL
                WHEN channel IN ('email', 'chat')
                    THEN (SELECT tidings.get_directory_address(r, channel) FROM tidings.recipients r
                          WHERE (r.id, r.kind) = (p.recipient_id, p.recipient_kind)) IS NULL
                ELSE false END
       AND (SELECT i.quiet_start IS NULL AND muted.is_muted IS NOT TRUE
                   AND coalesce(i.channel_preferences -> channel ->> 'frequency', 'immediate') = 'immediate'
            FROM tidings.inboxes i,
                 tidings.check_channel_mutes(i, (p.message).tenant, channel, (p.message).type, (p.message).category) muted
            WHERE i.id = p.inbox_id)
$$;

-- A delivery that is due at once and has no address is inserted as finished, which saves its claim and its update.
CREATE OR REPLACE FUNCTION tidings.enqueue_channel_deliveries(planned tidings.planned_delivery[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    started_at timestamptz := clock_timestamp();
BEGIN
    INSERT INTO tidings.channel_deliveries (
        channel, trigger, inbox_id, notification_id, event_id, type, tenant, bumped_at, due_at, state, run_at, finished_at)
    SELECT channel.key, CASE WHEN channel.after IS NULL THEN 'delivered' ELSE 'unread' END, inbox_id, notification_id,
           (message).event_id, (message).type, (message).tenant, arrived_at, due_at,
           CASE WHEN is_finished THEN 'no_address' ELSE 'pending' END,
           CASE WHEN NOT is_finished THEN due_at END, CASE WHEN is_finished THEN now() END
    FROM unnest(planned) p,
         jsonb_to_recordset((message).channels) AS channel (key text, kinds jsonb, after float8, has_digest boolean),
         LATERAL (
             SELECT started_at + make_interval(secs => coalesce(channel.after, 0) + message_index / 1e6::float8),
                    channel.after IS NULL AND NOT channel.has_digest
                    AND (SELECT is_missing FROM tidings.check_missing_address(p, channel.key))
             OFFSET 0) AS scheduled (due_at, is_finished)
    WHERE is_arrival AND channel.kinds ? recipient_kind
    ON CONFLICT (notification_id, channel) WHERE trigger = 'unread' AND state = 'pending' DO NOTHING;
END $$;

-- OFFSET 0 makes it one lookup per notification. In a join, a plan that was cached while the queue was empty would
-- read every pending reminder.
CREATE OR REPLACE FUNCTION tidings.find_pending_reminders(p_notification_id bigint)
RETURNS SETOF tidings.channel_deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM tidings.channel_deliveries
    WHERE notification_id = p_notification_id AND trigger = 'unread' AND state = 'pending' OFFSET 0
$$;

CREATE OR REPLACE FUNCTION tidings.skip_channel_deliveries(ids bigint[], p_reason text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tidings.channel_deliveries
    SET state = 'skipped', reason = p_reason, run_at = NULL, digest_id = NULL, finished_at = now()
    WHERE id = ANY (ids) AND state = 'pending';
END $$;

-- Ends the pending reminders of these notifications, unless they were enqueued at or before bumped_after.
CREATE OR REPLACE FUNCTION tidings.skip_reminders(notification_ids bigint[], bumped_after timestamptz[], p_reason text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tidings.skip_channel_deliveries(array_agg(c.id), p_reason)
    FROM unnest(notification_ids, bumped_after) AS obsolete (id, bumped_at), tidings.find_pending_reminders(obsolete.id) c
    WHERE (coalesce(c.bumped_at, c.created_at) <= obsolete.bumped_at) IS NOT TRUE
    HAVING count(*) > 0;
END $$;

-- Bumping or replacing a read or archived notification restarts its reminder's delay, as does a replacement that ends
-- a snooze. Call it before either.
CREATE OR REPLACE FUNCTION tidings.skip_obsolete_reminders(planned tidings.planned_delivery[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tidings.skip_reminders(array_agg(notification_id), NULL, 'read') FROM unnest(planned)
    WHERE outcome IN ('merged', 'replaced') AND is_arrival
      AND (SELECT is_read OR place = 'archive' FROM tidings.notifications n WHERE n.id = notification_id)
    HAVING count(*) > 0;
    -- A reminder that was attempted has the earlier text, so it cannot cover a replacement.
    PERFORM tidings.skip_channel_deliveries(array_agg(c.id), 'replaced')
    FROM unnest(planned) p, tidings.find_pending_reminders(p.notification_id) c
    WHERE p.outcome = 'replaced' AND p.is_arrival
      AND (c.message_id IS NOT NULL OR c.digest_id IS NOT NULL
           OR (SELECT place = 'snoozed' FROM tidings.notifications n WHERE n.id = p.notification_id))
    HAVING count(*) > 0;
END $$;

-- A pending reminder also covers a replacement, whose type then decides whether preferences defer it. A deferred one
-- becomes due, so that a worker schedules it again. Call it after enqueue_channel_deliveries().
CREATE OR REPLACE FUNCTION tidings.update_reminder_types(planned tidings.planned_delivery[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
    types_by_id jsonb;
BEGIN
    SELECT array_agg(c.id), jsonb_object_agg(c.id, (latest.message).type) INTO ids, types_by_id
    FROM (SELECT DISTINCT ON (notification_id) notification_id, message FROM unnest(planned)
          WHERE outcome = 'replaced' AND is_arrival ORDER BY notification_id, message_index DESC) latest,
         tidings.find_pending_reminders(latest.notification_id) c
    WHERE c.type <> (latest.message).type
      AND (latest.message).channels @> jsonb_build_array(jsonb_build_object('key', c.channel));
    UPDATE tidings.channel_deliveries
    SET type = types_by_id ->> id::text, run_at = CASE WHEN is_deferred THEN least(run_at, now()) ELSE run_at END
    WHERE id = ANY (ids) AND state = 'pending';
END $$;

-- `preferences` is a value of channel_preferences. This result and the next may be null instead of false.
CREATE OR REPLACE FUNCTION tidings.has_channel_mute(preferences jsonb, channel text, type text, category text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT preferences -> channel ->> 'frequency' = 'off' OR preferences -> channel -> 'muted_types' ? type
           OR preferences -> channel -> 'muted_categories' ? category
$$;

-- One row. Only a notification with a tenant costs a lookup.
CREATE OR REPLACE FUNCTION tidings.check_channel_mutes(
    i tidings.inboxes, p_tenant text, channel text, type text, category text)
RETURNS TABLE (is_muted boolean) LANGUAGE sql STABLE AS $$
    SELECT tidings.has_channel_mute(i.channel_preferences, channel, type, category) OR (p_tenant IS NOT NULL AND (
        SELECT tidings.has_channel_mute(t.channel_preferences, channel, type, category) FROM tidings.inbox_tenants t
        WHERE t.inbox_id = i.id AND t.tenant = p_tenant))
$$;

-- The expired_at of a hidden notification that never expires.
CREATE OR REPLACE FUNCTION tidings.get_max_expiry() RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    SELECT timestamptz '9999-12-31 00:00+00'
$$;

-- For a recipient who has muted only in_app. The notification is stored for the other channels, so withdrawal and
-- erasure reach it, but with swept_at = 'infinity'. That gives it the place 'expired', which no list, counter or frame
-- includes. Its keys are distinct, so that it neither bumps nor replaces a visible notification.
CREATE OR REPLACE FUNCTION tidings.hide_message(m tidings.message) RETURNS tidings.message LANGUAGE plpgsql AS $$
BEGIN
    m.is_hidden := true;
    m.expires_at := coalesce(m.expires_at, tidings.get_max_expiry());
    m.aggregation_key := chr(1) || m.aggregation_key;
    m.collapse_key := chr(1) || m.collapse_key;
    RETURN m;
END $$;

-- Reverts hide_message(), if it was applied.
CREATE OR REPLACE FUNCTION tidings.unhide_message(m tidings.message) RETURNS tidings.message LANGUAGE plpgsql AS $$
BEGIN
    IF m.is_hidden THEN
        m.is_hidden := NULL;
        m.expires_at := nullif(m.expires_at, tidings.get_max_expiry());
        m.aggregation_key := substr(m.aggregation_key, 2);
        m.collapse_key := substr(m.collapse_key, 2);
    END IF;
    RETURN m;
END $$;

-- The check before sending. One row: why `c` must not be sent, if so, and the time until which a snooze delays it.
CREATE OR REPLACE FUNCTION tidings.check_channel_delivery(
    c tidings.channel_deliveries, immutable_types text[], excluded_types text[], reminder_delay interval)
RETURNS TABLE (skip_reason text, snoozed_until timestamptz) LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN c.trigger IN ('action', 'digest') THEN NULL
        -- A reminder also covers the later events of its aggregate, so withdraw_deliveries() decides when it ends.
        WHEN CASE WHEN c.trigger = 'delivered' OR n.id IS NULL THEN (
            SELECT outcome = 'withdrawn' FROM tidings.find_delivery(c.event_id, i.recipient_kind, i.recipient_id)) END
            THEN 'withdrawn'
        WHEN n.id IS NULL THEN 'deleted'
        -- A later event with its collapse key has its own delivery, or has a type that the channel excludes.
        WHEN (n.type <> c.type AND n.type = ANY (excluded_types)) OR (c.trigger = 'delivered' AND EXISTS (
            SELECT FROM tidings.collapse_keys latest, LATERAL (
                SELECT FROM tidings.channel_deliveries
                WHERE inbox_id = c.inbox_id AND event_id = latest.arrival_event_id AND channel = c.channel OFFSET 0) later
            WHERE latest.notification_id = n.id AND latest.arrival_event_id <> c.event_id OFFSET 0)) THEN 'replaced'
        WHEN n.expired_at <= now() THEN 'expired'
        WHEN NOT tidings.is_type_visible(k, n.type)
          OR (SELECT is_disabled FROM tidings.get_availability(k.kind, n.recipient_id, k.uses_directory))
            THEN 'unavailable'
        WHEN n.type <> ALL (immutable_types) AND (
            (SELECT n.type = ANY (types) OR n.category = ANY (categories) FROM tidings.get_mutes(i, n.tenant))
            OR (i.has_muted_references AND tidings.is_reference_muted(i.id, n.tenant, n.ref_type, n.ref_id))
            OR (SELECT is_muted FROM tidings.check_channel_mutes(i, n.tenant, c.channel, n.type, n.category))) THEN 'muted'
        -- The end of a snooze makes a notification unread.
        WHEN c.trigger = 'unread' AND n.is_read AND (n.place <> 'snoozed' OR n.stays_read) THEN 'read'
        WHEN c.trigger = 'unread' AND n.place = 'archive' THEN 'archived' END,
        -- An activity_at after the last bump or replacement is the end of a snooze, which restarts a reminder's delay.
        CASE WHEN c.trigger = 'unread' THEN reminder_delay + coalesce(n.snoozed_until, CASE
            WHEN n.activity_at > coalesce(n.last_actor_at, n.created_at) AND NOT EXISTS (
                SELECT FROM tidings.collapse_keys WHERE notification_id = n.id AND updated_at >= n.activity_at OFFSET 0)
            THEN n.activity_at END) END
    FROM (SELECT) one_row
    LEFT JOIN LATERAL (SELECT * FROM tidings.inboxes WHERE id = c.inbox_id OFFSET 0) i ON true
    LEFT JOIN LATERAL (SELECT * FROM tidings.notifications WHERE id = c.notification_id OFFSET 0) n ON true
    LEFT JOIN tidings.kinds k ON k.kind = n.recipient_kind
$$;

-- After a change of preferences: makes the inbox's deferred deliveries due, so that a worker schedules them again.
CREATE OR REPLACE FUNCTION tidings.reschedule_channel_deliveries(p_inbox_id bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE tidings.channel_deliveries SET run_at = now()
    WHERE inbox_id = p_inbox_id AND is_deferred AND state = 'pending' AND run_at > now()
$$;

CREATE OR REPLACE FUNCTION tidings.delete_address_suppressions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tidings.suppressed_addresses
    WHERE inbox_id = (SELECT id FROM tidings.inboxes WHERE recipient_id = NEW.id AND recipient_kind = NEW.kind)
      AND tidings.get_directory_address(NEW, channel) IS DISTINCT FROM tidings.get_directory_address(OLD, channel);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER delete_address_suppressions AFTER UPDATE ON tidings.recipients FOR EACH ROW
    WHEN ((OLD.email, OLD.chat_url) IS DISTINCT FROM (NEW.email, NEW.chat_url))
    EXECUTE FUNCTION tidings.delete_address_suppressions();
