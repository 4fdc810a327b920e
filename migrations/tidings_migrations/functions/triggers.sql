-- Statement triggers keep the counters, versions and change log consistent with tidings.notifications for any writer,
-- and send the ids of the changed inboxes to the web processes.

-- Creates the inboxes that are missing and locks them all, in sorted order to prevent deadlocks.
CREATE OR REPLACE FUNCTION tidings.lock_inboxes(kinds text[], ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tidings.inboxes (recipient_id, recipient_kind)
    SELECT DISTINCT id COLLATE "C", kind COLLATE "C" FROM unnest(ids, kinds) AS recipient (id, kind) ORDER BY 1, 2
    ON CONFLICT (recipient_id, recipient_kind) DO UPDATE SET version = 0 WHERE false;
END $$;

-- RealtimeServer listens on this channel. 380 ids of 19 digits stay under NOTIFY's 8,000 bytes.
CREATE OR REPLACE FUNCTION tidings.notify_inboxes(inbox_ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    FOR start_index IN 1 .. coalesce(cardinality(inbox_ids), 0) BY 380 LOOP
        PERFORM pg_notify('tidings_inbox', array_to_string(inbox_ids[start_index : start_index + 379], ','));
    END LOOP;
END $$;

-- Increments each inbox's version for a change that has no notification ids.
CREATE OR REPLACE FUNCTION tidings.record_change(inbox_ids bigint[], change_type text, p_tenant text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    PERFORM FROM tidings.inboxes WHERE id = ANY (inbox_ids)
    ORDER BY recipient_id, recipient_kind FOR NO KEY UPDATE;
    WITH updated_inboxes AS (
        UPDATE tidings.inboxes SET version = version + 1 WHERE id = ANY (inbox_ids) RETURNING id, version)
    INSERT INTO tidings.changes (inbox_id, version, change, tenant) SELECT id, version, change_type, p_tenant FROM updated_inboxes;
    PERFORM tidings.notify_inboxes(inbox_ids);
END $$;

CREATE OR REPLACE FUNCTION tidings.build_notification_delta(sign integer, n tidings.notifications, change text)
RETURNS tidings.notification_delta LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(sign, n.id, n.recipient_kind, n.recipient_id, n.place, n.type, n.category, n.priority, n.is_read,
               n.is_read OR n.seen_at IS NOT NULL, n.due_at, n.arrived_version, change,
               n.tenant)::tidings.notification_delta
$$;

-- The arrived_version that a statement stores for its nth arrival in a locked inbox, which is at inbox_version before
-- it. apply_notification_deltas() then assigns that version, because it logs arrivals in arrived_version order with one
-- version each. Under tidings.silent the statement has one version for each tenant, and arrival_number is 1.
CREATE OR REPLACE FUNCTION tidings.get_arrival_version(inbox_version bigint, arrival_number bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT inbox_version + arrival_number
$$;

-- Called by each trigger below. Updates the versions and counters, appends to tidings.changes and sends the NOTIFY.
CREATE OR REPLACE FUNCTION tidings.apply_notification_deltas(deltas tidings.notification_delta[]) RETURNS void
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET work_mem = '64MB'
SET enable_seqscan = on SET enable_nestloop = off SET enable_hashjoin = on AS $$
DECLARE
    -- An import sets tidings.silent: clients then get one resync, and no arrivals.
    is_silent boolean := current_setting('tidings.silent', true) IS NOT DISTINCT FROM 'on';
    inbox_ids bigint[];
BEGIN
    WITH typed_deltas AS MATERIALIZED (
        SELECT d.*, CASE WHEN d.change IS NULL OR NOT tidings.is_type_visible(k, d.type) THEN NULL
                         WHEN is_silent THEN 'resync' ELSE d.change END AS change_type
        FROM unnest(deltas) d JOIN tidings.kinds k ON k.kind = d.recipient_kind
    ), entries AS MATERIALIZED (
        -- Each arrival has a version of its own, so a socket can resume between any two frames. No change has the ids
        -- of two tenants, so it is inside or outside a scope as a whole.
        SELECT recipient_id, recipient_kind, tenant, change_type, array_agg(id) AS ids,
               min(due_at) FILTER (WHERE sign > 0) AS due_at,
               count(change_type) OVER (PARTITION BY recipient_id, recipient_kind
                   ORDER BY min(arrived_version) DESC, min(id) DESC ROWS UNBOUNDED PRECEDING) AS reverse_index
        FROM typed_deltas
        GROUP BY recipient_id, recipient_kind, tenant, change_type, CASE WHEN change_type = 'arrived' THEN id END
    ), updated_inboxes AS (
        INSERT INTO tidings.inboxes AS i (recipient_id, recipient_kind, version, due_at)
        SELECT recipient_id, recipient_kind, count(change_type), min(due_at) FROM entries GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (recipient_id, recipient_kind) DO UPDATE
            SET version = i.version + excluded.version, due_at = least(i.due_at, excluded.due_at)
        RETURNING i.id AS inbox_id, i.recipient_id, i.recipient_kind, i.version
    ), updated_counters AS (
        INSERT INTO tidings.counters AS c (inbox_id, place, tenant, type, category, priority, total, unread, unseen)
        SELECT inbox_id, place, coalesce(tenant, ''), type, category, priority,
               sum(sign), sum(sign * (NOT is_read)::integer), sum(sign * (NOT is_seen)::integer)
        FROM typed_deltas JOIN updated_inboxes USING (recipient_id, recipient_kind)
        WHERE place <> 'expired' GROUP BY 1, 2, 3, 4, 5, 6
        HAVING (sum(sign), sum(sign * (NOT is_read)::integer), sum(sign * (NOT is_seen)::integer)) <> (0, 0, 0)
        ON CONFLICT (inbox_id, place, tenant, type, category, priority) DO UPDATE
            SET total = c.total + excluded.total, unread = c.unread + excluded.unread,
                unseen = c.unseen + excluded.unseen
    ), inserted_changes AS (
        INSERT INTO tidings.changes (inbox_id, version, tenant, change, ids)
        SELECT inbox_id, version - reverse_index + 1, tenant,
               CASE WHEN cardinality(ids) > 1000 AND change_type <> 'seen' THEN 'resync' ELSE change_type END,
               CASE WHEN cardinality(ids) <= 1000 AND change_type NOT IN ('seen', 'resync') THEN ids END
        FROM entries JOIN updated_inboxes USING (recipient_id, recipient_kind) WHERE change_type IS NOT NULL
    )
    SELECT array_agg(inbox_id) INTO inbox_ids FROM updated_inboxes;
    PERFORM tidings.notify_inboxes(inbox_ids);
END $$;

CREATE OR REPLACE FUNCTION tidings.track_notification_inserts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tidings.apply_notification_deltas(
        array_agg(tidings.build_notification_delta(1, n, CASE WHEN n.swept_at IS DISTINCT FROM 'infinity' THEN 'arrived' END)))
    FROM new_rows n HAVING count(*) > 0;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION tidings.track_notification_updates() RETURNS trigger LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET work_mem = '64MB'
SET enable_seqscan = on SET enable_nestloop = off SET enable_hashjoin = on AS $$
BEGIN
    PERFORM tidings.apply_notification_deltas(array_agg(tidings.build_notification_delta(-1, o, NULL))
                                              || array_agg(tidings.build_notification_delta(1, n,
        CASE WHEN n.place IN ('inbox', 'snoozed') AND n.arrived_version <> o.arrived_version THEN 'arrived'
             WHEN n.place <> o.place THEN
                 CASE WHEN n.place = 'expired' THEN 'removed'
                      WHEN n.place = 'snoozed' THEN 'snoozed'
                      WHEN n.place = 'archive' THEN 'archived'
                      WHEN o.place = 'archive' THEN 'unarchived'
                      WHEN o.place = 'snoozed' AND n.activity_at = o.activity_at THEN 'unsnoozed'
                      ELSE 'arrived' END
             WHEN n.place = 'expired' THEN NULL
             -- Not 'updated', whose items a client may add to its default list.
             WHEN n.place = 'snoozed' THEN 'snoozed'
             -- Before the read state: 'updated' carries the whole notification.
             WHEN (n.actor_count, n.actors, n.template_args, n.activity_at)
                  <> (o.actor_count, o.actors, o.template_args, o.activity_at) THEN 'updated'
             WHEN (n.type, n.ref_type, n.ref_id, n.expired_at, n.completed_action)
                  IS DISTINCT FROM (o.type, o.ref_type, o.ref_id, o.expired_at, o.completed_action) THEN 'updated'
             WHEN n.is_read <> o.is_read THEN CASE WHEN n.is_read THEN 'read' ELSE 'unread' END
             WHEN n.seen_at IS DISTINCT FROM o.seen_at THEN 'seen'
             ELSE 'updated' END)))
    FROM old_rows o JOIN new_rows n USING (id)
    -- An update of only the stored text logs no change, because text is rendered at read time.
    WHERE (n.place, n.read_at, n.seen_at, n.due_at, n.activity_at, n.arrived_version, n.actor_count, n.actors,
           n.template_args, n.type, n.category, n.priority, n.recipient_kind, n.recipient_id, n.completed_action,
           n.ref_type, n.ref_id, n.tenant, n.snoozed_until)
          IS DISTINCT FROM
          (o.place, o.read_at, o.seen_at, o.due_at, o.activity_at, o.arrived_version, o.actor_count, o.actors,
           o.template_args, o.type, o.category, o.priority, o.recipient_kind, o.recipient_id, o.completed_action,
           o.ref_type, o.ref_id, o.tenant, o.snoozed_until)
    HAVING count(*) > 0;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION tidings.track_notification_deletes() RETURNS trigger LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    DELETE FROM tidings.notification_actors WHERE notification_id = ANY (ARRAY(SELECT id FROM old_rows));
    PERFORM tidings.apply_notification_deltas(
        array_agg(tidings.build_notification_delta(-1, o, CASE WHEN o.place <> 'expired' THEN 'removed' END)))
    FROM old_rows o HAVING count(*) > 0;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER track_notification_inserts AFTER INSERT ON tidings.notifications
    REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION tidings.track_notification_inserts();
CREATE OR REPLACE TRIGGER track_notification_updates AFTER UPDATE ON tidings.notifications
    REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
    FOR EACH STATEMENT EXECUTE FUNCTION tidings.track_notification_updates();
CREATE OR REPLACE TRIGGER track_notification_deletes AFTER DELETE ON tidings.notifications
    REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION tidings.track_notification_deletes();
