-- Returns the number of notifications that changed. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.apply_state_change(
    state_change text, notification_ids bigint[], snooze_until timestamptz DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    started_at timestamptz := clock_timestamp();
    changed_count integer;
BEGIN
    WITH changed AS (
        UPDATE tidings.notifications
        SET read_at = CASE state_change WHEN 'read' THEN greatest(started_at, created_at) WHEN 'unread' THEN NULL
                                        ELSE read_at END,
            seen_at = CASE WHEN state_change IN ('read', 'unread', 'seen') THEN coalesce(seen_at, started_at) ELSE seen_at END,
            archived_at = CASE state_change WHEN 'archive' THEN started_at WHEN 'unarchive' THEN NULL ELSE archived_at END,
            snoozed_until = CASE WHEN state_change = 'snooze' THEN snooze_until
                                 WHEN state_change NOT IN ('archive', 'unsnooze') THEN snoozed_until END,
            -- The recipient's change takes precedence over a later withdrawal and an earlier read by reference.
            prior_read_at = CASE WHEN state_change <> 'unread' THEN prior_read_at END,
            prior_archived_at = CASE WHEN state_change <> 'unarchive' THEN prior_archived_at END,
            stays_read = stays_read AND state_change = 'seen',
            updated_at = started_at
        WHERE id = ANY (notification_ids)
          AND CASE state_change WHEN 'read' THEN NOT is_read WHEN 'unread' THEN is_read WHEN 'seen' THEN seen_at IS NULL
                                WHEN 'archive' THEN place <> 'archive' WHEN 'unarchive' THEN place = 'archive'
                                WHEN 'snooze' THEN true WHEN 'unsnooze' THEN place = 'snoozed' END
        RETURNING id, type
    ), counted AS (
        INSERT INTO tidings.count_increments (type, read, notification_ids)
        SELECT type, CASE state_change WHEN 'read' THEN count(*) ELSE -count(*) END, array_agg(id)
        FROM changed WHERE state_change IN ('read', 'unread') GROUP BY type)
    SELECT count(*) INTO changed_count FROM changed;
    IF state_change IN ('snooze', 'unsnooze') THEN  -- a worker checks again a reminder that a snooze has postponed
        UPDATE tidings.channel_deliveries SET run_at = now(), due_at = now()
        WHERE notification_id = ANY (notification_ids) AND trigger = 'unread' AND state = 'pending' AND reason = 'snoozed';
    END IF;
    RETURN changed_count;
END $$;

-- Checks access, locks the inbox and returns its id. If it returns null, there was no inbox and the caller must change
-- nothing: a first delivery may commit at any time, and a write without the inbox lock can deadlock with a dispatcher.
CREATE OR REPLACE FUNCTION tidings.open_inbox_for_update(p_kind text, p_recipient_id text, issued_at float8, scope text[])
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    state tidings.inbox_state := tidings.open_inbox(p_kind, p_recipient_id, issued_at, scope);
BEGIN
    RETURN (SELECT id FROM tidings.inboxes WHERE id = state.inbox_id FOR NO KEY UPDATE);
END $$;

CREATE OR REPLACE FUNCTION tidings.update_notification(
    p_kind text, p_recipient_id text, issued_at float8, scope text[], state_change text, notification_id bigint,
    snooze_until timestamptz)
RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    IF tidings.open_inbox_for_update(p_kind, p_recipient_id, issued_at, scope) IS NULL THEN
        RETURN;
    ELSIF state_change = 'delete' THEN
        DELETE FROM tidings.notifications
        WHERE id = (SELECT id FROM tidings.find_visible_notification(p_kind, p_recipient_id, scope, notification_id));
    ELSE
        PERFORM tidings.apply_state_change(state_change, ARRAY[id], snooze_until)
        FROM tidings.find_visible_notification(p_kind, p_recipient_id, scope, notification_id);
    END IF;
END $$;

-- 'read' and 'seen' apply to the unread notifications of the default list, and 'archive' to the read ones.
CREATE OR REPLACE FUNCTION tidings.update_all_notifications(
    p_kind text, p_recipient_id text, issued_at float8, scope text[], state_change text, categories text[],
    max_version bigint, ref_types text[] DEFAULT NULL, p_ref_id text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    locked_inbox_id bigint := tidings.open_inbox_for_update(p_kind, p_recipient_id, issued_at, scope);
    tenants text[];
BEGIN
    -- Return if no inbox is locked. Also skip the scan of a tenant if the counters show that no row matches.
    tenants := ARRAY(
        SELECT DISTINCT c.tenant FROM tidings.counters c
        WHERE c.inbox_id = locked_inbox_id AND c.place = 'inbox' AND tidings.is_in_scope(c.tenant, scope)
          AND CASE state_change WHEN 'read' THEN c.unread WHEN 'seen' THEN c.unseen ELSE c.total - c.unread END > 0);
    IF tenants = '{}' THEN
        RETURN 0;
    ELSIF p_ref_id IS NOT NULL THEN
        RETURN tidings.apply_state_change(state_change, ARRAY(
            SELECT n.id FROM tidings.find_visible_by_reference(p_kind, p_recipient_id, scope, ref_types, p_ref_id) n
            WHERE n.place = 'inbox' AND n.is_read = (state_change = 'archive')
              AND tidings.matches_filters(n.category, n.type, n.priority, categories, NULL, NULL)
              AND (max_version IS NULL OR n.arrived_version <= max_version)));
    END IF;
    RETURN tidings.apply_state_change(state_change, ARRAY(
        SELECT n.id FROM tidings.kinds k, LATERAL (
            SELECT id FROM tidings.notifications n
            WHERE n.recipient_id = p_recipient_id AND n.recipient_kind = p_kind AND n.place = 'inbox'
              AND coalesce(n.tenant, '') = ANY (tenants)
              AND n.is_read = (state_change = 'archive') AND tidings.is_visible(k, n.type, n.tenant, scope)
              AND tidings.matches_filters(n.category, n.type, n.priority, categories, NULL, NULL) OFFSET 0) n
        WHERE k.kind = p_kind
          AND (max_version IS NULL OR (SELECT arrived_version FROM tidings.notifications WHERE id = n.id) <= max_version)));
END $$;

-- Marks notifications read for the producer, and returns the number that were unread. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.mark_read_by_reference(notification_ids bigint[]) RETURNS integer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    changed_count integer := tidings.apply_state_change('read', notification_ids);
BEGIN
    UPDATE tidings.notifications SET stays_read = true WHERE id = ANY (notification_ids) AND snoozed_until IS NOT NULL;
    RETURN changed_count;
END $$;
