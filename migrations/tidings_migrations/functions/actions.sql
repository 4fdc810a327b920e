-- Stores the recipient's choice unless there is one, and marks the notification read. The inbox must be locked.
CREATE OR REPLACE FUNCTION tidings.complete_action(notification_id bigint, action_key text) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    WITH completed AS (
        UPDATE tidings.notifications SET completed_action = action_key, updated_at = now()
        WHERE id = notification_id AND completed_action IS NULL RETURNING id, type)
    INSERT INTO tidings.count_increments (type, acted, notification_ids) SELECT type, 1, ARRAY[id] FROM completed;
    PERFORM tidings.apply_state_change('read', ARRAY[notification_id]);
END $$;
