-- An announcement is stored once per kind. Each inbox gets its copy, by the rules for any event, when it is next opened.
-- One with a tenant is copied only for a token that grants the tenant, so an inbox has a watermark for each tenant.

-- Stores an announcement, and returns whether it can reach an inbox that has no copy yet. The row of
-- tidings.kinds stays locked until the commit, so numbers become visible in order. Lock inboxes before calling it.
CREATE OR REPLACE FUNCTION tidings.store_announcement(
    p_kind text, new_message jsonb, OUT has_recipient boolean, OUT is_new boolean) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    p_event_id text := new_message ->> 'event_id';
    p_tenant text := new_message ->> 'tenant';
    new_number bigint;
    stored_messages jsonb[];
    latest_message jsonb;
BEGIN
    SELECT greatest(announced, tenant_announced) + 1 INTO new_number FROM tidings.kinds WHERE kind = p_kind FOR NO KEY UPDATE;
    stored_messages := ARRAY(SELECT message FROM tidings.announcements
                             WHERE event_id = p_event_id AND kind = p_kind AND tenant IS NOT DISTINCT FROM p_tenant
                               AND message IS NOT NULL ORDER BY number);
    latest_message := stored_messages[cardinality(stored_messages)];
    -- An exact duplicate is not stored, because no inbox would get anything from it.
    is_new := (latest_message -> 'type' = new_message -> 'type' AND NOT latest_message ? 'is_scheduled') IS NOT TRUE;
    IF is_new THEN
        UPDATE tidings.kinds
        SET announced = CASE WHEN p_tenant IS NULL THEN new_number ELSE announced END,
            tenant_announced = CASE WHEN p_tenant IS NULL THEN tenant_announced ELSE new_number END
        WHERE kind = p_kind;
        INSERT INTO tidings.announcements (kind, number, event_id, tenant, message)
        VALUES (p_kind, new_number, p_event_id, p_tenant, tidings.apply_pending_read(new_message) - 'channels');
        PERFORM pg_notify('tidings_inbox', concat_ws(':', 'kind', p_kind, p_tenant));
    END IF;
    -- The first message uses the idempotency key.
    SELECT message -> 'type' = new_message -> 'type' AND ((message ->> 'expires_at')::timestamptz <= now()) IS NOT TRUE
    INTO has_recipient FROM coalesce(stored_messages[1], new_message) message;
END $$;

-- One row: of the announcements of p_tenant, or of those without a tenant if it is null, the number of the last one
-- that the inbox has copied, and of the latest one. Every column of `i` is null if the recipient has no inbox yet.
CREATE OR REPLACE FUNCTION tidings.get_announcement_position(k tidings.kinds, i tidings.inboxes, p_tenant text)
RETURNS TABLE (watermark bigint, latest_number bigint) LANGUAGE sql STABLE AS $$
    SELECT coalesce(CASE WHEN p_tenant IS NULL THEN i.announced ELSE greatest(i.tenant_announced, (
               SELECT announced FROM tidings.inbox_tenants WHERE inbox_id = i.id AND tenant = p_tenant)) END, 0),
           CASE WHEN p_tenant IS NULL THEN k.announced ELSE (
               -- With equality conditions, a plan could scan the kind's announcements in the primary key's order.
               SELECT CASE WHEN (tenant, kind) = (p_tenant, k.kind) THEN number END FROM tidings.announcements
               WHERE (coalesce(tenant, ''), kind) <= (p_tenant, k.kind)
               ORDER BY coalesce(tenant, '') DESC, kind DESC, number DESC LIMIT 1) END
$$;

-- Those of `tenants` that have an announcement which the inbox has not copied.
CREATE OR REPLACE FUNCTION tidings.find_stale_tenants(p_kind text, p_inbox_id bigint, tenants text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT tenant FROM tidings.kinds k LEFT JOIN tidings.inboxes i ON i.id = p_inbox_id, unnest(tenants) tenant,
                           tidings.get_announcement_position(k, i, tenant)
        WHERE k.kind = p_kind AND watermark < latest_number);
END $$;

-- Whether the latest event with this delivery's key had another type or tenant, counting an announcement not yet copied.
CREATE OR REPLACE FUNCTION tidings.is_in_conflict(d tidings.deliveries) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT coalesce((
        SELECT (a.message ->> 'type', a.tenant) IS DISTINCT FROM (d.type, d.tenant) FROM tidings.announcements a
        WHERE a.event_id = d.event_id AND a.kind = d.recipient_kind AND (a.tenant IS NULL OR a.tenant = d.tenant)
          AND a.message IS NOT NULL AND d.outcome <> 'unavailable'
          AND a.number > (SELECT watermark FROM tidings.kinds k, tidings.inboxes i,
                                                tidings.get_announcement_position(k, i, a.tenant)
                          WHERE k.kind = a.kind AND i.id = d.inbox_id)
        ORDER BY a.number DESC LIMIT 1), d.in_conflict)
$$;

-- Copies in the announcements above each inbox's watermark: those of p_tenant, or by default those without a tenant.
-- The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.copy_announcements(inbox_ids bigint[], p_tenant text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    kind_group record;
BEGIN
    FOR kind_group IN
        SELECT k.kind, latest_number, min(watermark) AS min_watermark, array_agg(i.id) AS ids,
               array_agg(watermark) AS watermarks
        FROM tidings.inboxes i JOIN tidings.kinds k ON k.kind = i.recipient_kind,
             tidings.get_announcement_position(k, i, p_tenant)
        WHERE i.id = ANY (inbox_ids) AND watermark < latest_number GROUP BY 1, 2
    LOOP
        PERFORM tidings.store_messages(
            array_agg(jsonb_populate_record(NULL::tidings.message,
                      a.message || jsonb_build_object('announced_at', a.created_at)) ORDER BY a.number),
            jsonb_agg(recipients.entries ORDER BY a.number), count(DISTINCT a.event_id) < count(*))
        -- FOR SHARE makes a withdrawal wait for these copies, so that it finds them.
        FROM (SELECT * FROM tidings.announcements
              WHERE coalesce(tenant, '') = coalesce(p_tenant, '') AND kind = kind_group.kind
                AND number > kind_group.min_watermark AND number <= kind_group.latest_number
                AND message IS NOT NULL FOR SHARE) a,
        LATERAL (SELECT jsonb_agg(jsonb_build_array(i.recipient_kind, i.recipient_id)) AS entries
                 FROM unnest(kind_group.ids, kind_group.watermarks) AS stale (id, watermark),
                      LATERAL (SELECT * FROM tidings.inboxes WHERE id = stale.id OFFSET 0) i
                 WHERE stale.watermark < a.number
                   -- A new inbox gets only the announcements of the 30 days before its creation.
                   AND a.created_at > i.created_at - interval '30 days') recipients
        WHERE recipients.entries IS NOT NULL HAVING count(*) > 0;
        IF p_tenant IS NULL THEN
            UPDATE tidings.inboxes SET announced = kind_group.latest_number WHERE id = ANY (kind_group.ids);
        ELSE
            INSERT INTO tidings.inbox_tenants (inbox_id, tenant, announced)
            SELECT unnest(kind_group.ids), p_tenant, kind_group.latest_number
            ON CONFLICT (inbox_id, tenant) DO UPDATE SET announced = excluded.announced;
        END IF;
    END LOOP;
END $$;

-- An earlier announcement with a message's event_id has used the idempotency key, also in inboxes that have no copy yet.
-- The parameters are those of tidings.store_messages. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.copy_earlier_announcements(messages tidings.message[], recipient_lists jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tidings.copy_announcements(array_agg(i.id), reused.tenant)
    FROM (SELECT recipient_lists -> (m.ordinality::integer - 1) AS recipients, earlier.tenant
          FROM unnest(messages) WITH ORDINALITY m, LATERAL (
              SELECT a.tenant FROM tidings.announcements a
              WHERE a.event_id = m.event_id AND (a.tenant IS NULL OR a.tenant = m.tenant) AND a.message IS NOT NULL
                AND (a.message ->> 'record_id')::bigint IS DISTINCT FROM m.record_id OFFSET 0) earlier OFFSET 0) reused,
    jsonb_array_elements(recipients) entry, LATERAL (
        SELECT * FROM tidings.inboxes WHERE recipient_id = entry ->> 1 AND recipient_kind = entry ->> 0 OFFSET 0) i
    GROUP BY reused.tenant;
END $$;

-- `readers` is [{inbox_id, grants}, ...]. Copies the announcements of the granted tenants. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.copy_tenant_announcements(readers jsonb) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    PERFORM tidings.copy_announcements(array_agg(i.id), tenant)
    FROM jsonb_to_recordset(readers) AS reader (inbox_id bigint, grants text[]),
         LATERAL (SELECT * FROM tidings.inboxes WHERE id = reader.inbox_id OFFSET 0) i,
         unnest(tidings.find_stale_tenants(i.recipient_kind, i.id, grants)) tenant
    GROUP BY tenant;
END $$;
