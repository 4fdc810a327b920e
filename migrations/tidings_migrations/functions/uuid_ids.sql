-- A kind with id_type = "uuid" has lower-case ids. These functions convert the rows stored before it had that type.

CREATE OR REPLACE FUNCTION tidings.is_upper_case_uuid(id text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT id ~ '[A-F]' AND id ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
$$;

CREATE OR REPLACE FUNCTION tidings.get_lower_case_inbox_id(source_id bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT t.id FROM tidings.inboxes s
    JOIN tidings.inboxes t ON (t.recipient_id, t.recipient_kind) = (lower(s.recipient_id), s.recipient_kind)
    WHERE s.id = source_id
$$;

-- Moves the content of each of source_ids to the inbox with its lower-case id, and deletes it.
-- Both inboxes must exist and be locked, and no two sources may have the same target.
CREATE OR REPLACE FUNCTION tidings.merge_into_lower_case_inboxes(p_kind text, source_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    target_ids bigint[];
BEGIN
    WITH merged AS (
        UPDATE tidings.inboxes t
        SET version = t.version + s.version,  -- not below any moved arrived_version, nor any client's version
            created_at = least(t.created_at, s.created_at),
            announced = greatest(t.announced, s.announced),
            tenant_announced = greatest(t.tenant_announced, s.tenant_announced),
            muted_categories = coalesce(t.muted_categories, s.muted_categories),
            muted_types = coalesce(t.muted_types, s.muted_types),
            has_muted_references = t.has_muted_references OR s.has_muted_references,
            channel_preferences = coalesce(t.channel_preferences, s.channel_preferences),
            quiet_start = coalesce(t.quiet_start, s.quiet_start), quiet_end = coalesce(t.quiet_end, s.quiet_end),
            timezone = coalesce(t.timezone, s.timezone),
            tokens_revoked_at = greatest(t.tokens_revoked_at, s.tokens_revoked_at)
        FROM unnest(source_ids) source_id JOIN tidings.inboxes s ON s.id = source_id
        WHERE (t.recipient_id, t.recipient_kind) = (lower(s.recipient_id), p_kind) RETURNING t.id)
    SELECT array_agg(id) INTO target_ids FROM merged;

    INSERT INTO tidings.inbox_tenants AS stored (
        inbox_id, tenant, announced, muted_categories, muted_types, channel_preferences)
    SELECT t.id, m.tenant, m.announced, m.muted_categories, m.muted_types, m.channel_preferences
    FROM tidings.inbox_tenants m JOIN tidings.inboxes s ON s.id = m.inbox_id
    JOIN tidings.inboxes t ON (t.recipient_id, t.recipient_kind) = (lower(s.recipient_id), p_kind)
    WHERE m.inbox_id = ANY (source_ids)
    ON CONFLICT (inbox_id, tenant) DO UPDATE
        SET announced = greatest(stored.announced, excluded.announced),
            muted_categories = coalesce(stored.muted_categories, excluded.muted_categories),
            muted_types = coalesce(stored.muted_types, excluded.muted_types),
            channel_preferences = coalesce(stored.channel_preferences, excluded.channel_preferences);

    -- Of an event that reached both inboxes, the target's copy is kept.
    WITH duplicate AS (
        DELETE FROM tidings.deliveries s USING unnest(source_ids) source_id, tidings.deliveries t
        WHERE s.inbox_id = source_id
          AND (t.event_id, t.recipient_kind, t.recipient_id) = (s.event_id, p_kind, lower(s.recipient_id))
        RETURNING s.notification_id, t.notification_id IS NOT NULL AS is_in_target)
    DELETE FROM tidings.notifications n USING duplicate
    WHERE n.id = duplicate.notification_id AND is_in_target AND n.aggregation_key IS NULL;

    UPDATE tidings.deliveries d SET recipient_id = t.recipient_id, inbox_id = t.id
    FROM unnest(source_ids) source_id JOIN tidings.inboxes s ON s.id = source_id
    JOIN tidings.inboxes t ON (t.recipient_id, t.recipient_kind) = (lower(s.recipient_id), p_kind)
    WHERE d.inbox_id = source_id;

    UPDATE tidings.notifications n
    SET recipient_id = lower(n.recipient_id),
        aggregation_key = CASE WHEN NOT EXISTS (
            SELECT FROM tidings.notifications t
            WHERE (t.recipient_id, t.recipient_kind, t.aggregation_key) = (lower(n.recipient_id), p_kind, n.aggregation_key)
        ) THEN n.aggregation_key END
    FROM unnest(source_ids) source_id JOIN tidings.inboxes s ON s.id = source_id
    WHERE (n.recipient_id, n.recipient_kind) = (s.recipient_id, p_kind);

    -- Of a collapse key in both inboxes, the target's is kept.
    WITH removed AS (DELETE FROM tidings.collapse_keys WHERE inbox_id = ANY (source_ids) RETURNING *)
    INSERT INTO tidings.collapse_keys
    SELECT tidings.get_lower_case_inbox_id(inbox_id), key, tenant, notification_id, event_id, record_id, updated_at,
           arrival_event_id
    FROM removed ON CONFLICT DO NOTHING;
    WITH removed AS (DELETE FROM tidings.muted_references WHERE inbox_id = ANY (source_ids) RETURNING *)
    INSERT INTO tidings.muted_references
    SELECT tidings.get_lower_case_inbox_id(inbox_id), tenant, ref_type, ref_id, created_at FROM removed ON CONFLICT DO NOTHING;
    UPDATE tidings.throttle_entries SET inbox_id = tidings.get_lower_case_inbox_id(inbox_id)
    WHERE inbox_id = ANY (source_ids);

    UPDATE tidings.push_subscriptions p SET recipient_id = lower(p.recipient_id) FROM tidings.inboxes s
    WHERE s.id = ANY (source_ids) AND (p.recipient_id, p.recipient_kind) = (s.recipient_id, p_kind);
    UPDATE tidings.channel_deliveries SET inbox_id = tidings.get_lower_case_inbox_id(inbox_id)
    WHERE inbox_id = ANY (source_ids);
    DELETE FROM tidings.suppressed_addresses WHERE inbox_id = ANY (source_ids);

    DELETE FROM tidings.counters WHERE inbox_id = ANY (source_ids);
    DELETE FROM tidings.changes WHERE inbox_id = ANY (source_ids);
    DELETE FROM tidings.inboxes WHERE id = ANY (source_ids);
    PERFORM tidings.record_change(target_ids, 'resync');
END $$;

-- Converts the stored recipient and actor ids of p_kind. It scans their tables once, when is_uuid becomes true.
CREATE OR REPLACE FUNCTION tidings.set_uuid_ids(p_kind text, is_uuid boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    source_ids bigint[];
    notification_ids bigint[];
BEGIN
    IF is_uuid AND NOT (SELECT has_uuid_ids FROM tidings.kinds WHERE kind = p_kind) THEN
        notification_ids := ARRAY(SELECT DISTINCT notification_id FROM tidings.notification_actors
                                  WHERE actor_kind = p_kind AND tidings.is_upper_case_uuid(actor_id));
        PERFORM tidings.lock_inboxes(array_agg(recipient_kind), array_agg(recipient_id))
        FROM (SELECT recipient_kind, unnest(ARRAY[recipient_id, lower(recipient_id)]) AS recipient_id FROM tidings.inboxes
              WHERE recipient_kind = p_kind AND tidings.is_upper_case_uuid(recipient_id)
              UNION ALL
              SELECT recipient_kind, recipient_id FROM tidings.notifications WHERE id = ANY (notification_ids)) affected;

        -- One statement, because of the foreign key. An actor who is in an aggregate in two letter cases keeps both.
        WITH renamed AS (
            UPDATE tidings.notification_actors a SET actor_id = lower(a.actor_id)
            FROM (SELECT notification_id, min(actor_id) AS actor_id FROM tidings.notification_actors
                  WHERE notification_id = ANY (notification_ids) AND actor_kind = p_kind
                  GROUP BY notification_id, lower(actor_id) HAVING count(*) = 1) stored
            WHERE (a.notification_id, a.actor_kind, a.actor_id) = (stored.notification_id, p_kind, stored.actor_id)
              AND tidings.is_upper_case_uuid(a.actor_id)
            RETURNING stored.*
        ), renamed_events AS (
            UPDATE tidings.actor_events e SET actor_id = lower(e.actor_id) FROM renamed r
            WHERE (e.notification_id, e.actor_kind, e.actor_id) = (r.notification_id, p_kind, r.actor_id))
        UPDATE tidings.deliveries d SET actor_id = lower(d.actor_id) FROM renamed r
        WHERE (d.notification_id, d.actor_kind, d.actor_id) = (r.notification_id, p_kind, r.actor_id);
        UPDATE tidings.notifications n SET actors = (SELECT actors FROM tidings.get_latest_actors(n.id))
        WHERE id = ANY (notification_ids);
        UPDATE tidings.events SET actor_id = lower(actor_id)
        WHERE tidings.is_upper_case_uuid(actor_id)
          AND lower(actor_id) IN (SELECT actor_id FROM tidings.notification_actors WHERE actor_kind = p_kind);

        LOOP
            SELECT array_agg(id) INTO source_ids
            FROM (SELECT min(id) AS id FROM tidings.inboxes
                  WHERE recipient_kind = p_kind AND tidings.is_upper_case_uuid(recipient_id)
                  GROUP BY lower(recipient_id)) one_per_target;
            EXIT WHEN source_ids IS NULL;
            PERFORM tidings.merge_into_lower_case_inboxes(p_kind, source_ids);
        END LOOP;

        WITH removed AS (
            DELETE FROM tidings.group_members WHERE member_kind = p_kind AND tidings.is_upper_case_uuid(member_id)
            RETURNING *)
        INSERT INTO tidings.group_members
        SELECT group_kind, group_id, member_kind, lower(member_id), role FROM removed ON CONFLICT DO NOTHING;

        WITH removed AS (
            DELETE FROM tidings.recipients WHERE kind = p_kind AND tidings.is_upper_case_uuid(id) RETURNING *)
        INSERT INTO tidings.recipients
        SELECT kind, lower(id), enabled, deleted, locale, attributes, email, timezone, chat_url FROM removed
        ON CONFLICT DO NOTHING;

        WITH removed AS (
            DELETE FROM tidings.scheduled_addresses WHERE kind = p_kind AND tidings.is_upper_case_uuid(id) RETURNING *)
        INSERT INTO tidings.scheduled_addresses
        SELECT event_id, kind, lower(id), record_id, tenant FROM removed ON CONFLICT DO NOTHING;
    END IF;
    UPDATE tidings.kinds SET has_uuid_ids = is_uuid WHERE kind = p_kind AND has_uuid_ids <> is_uuid;
END $$;
