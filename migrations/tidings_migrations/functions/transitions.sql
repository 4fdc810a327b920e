-- An inbox is stale after a notification expires, a snooze ends, an announcement is stored or the database is restored.
-- Every reader refreshes a stale inbox first, so its counters are exact whenever they are read.

-- Applies expiries and the ends of snoozes. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.apply_due_transitions(inbox_ids bigint[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    started_at timestamptz := clock_timestamp();
    expired_ids bigint[];
    unsnoozed_ids bigint[];
BEGIN
    SELECT array_agg(n.id) FILTER (WHERE n.expired_at <= started_at),
           array_agg(n.id) FILTER (WHERE (n.expired_at <= started_at) IS NOT TRUE)
    INTO expired_ids, unsnoozed_ids
    FROM tidings.inboxes i, LATERAL (
        SELECT id, expired_at FROM tidings.notifications
        WHERE recipient_id = i.recipient_id AND recipient_kind = i.recipient_kind AND due_at <= started_at
        ORDER BY due_at) n
    WHERE i.id = ANY (inbox_ids);

    IF expired_ids IS NOT NULL THEN
        UPDATE tidings.notifications
        SET swept_at = started_at, aggregation_key = NULL, snoozed_until = NULL, updated_at = started_at
        WHERE id = ANY (expired_ids);
    END IF;
    IF unsnoozed_ids IS NOT NULL THEN
        UPDATE tidings.notifications n
        SET snoozed_until = NULL, stays_read = false, archived_at = NULL, prior_archived_at = NULL,
            read_at = CASE WHEN n.stays_read THEN n.read_at END,
            seen_at = CASE WHEN n.stays_read THEN n.seen_at END,
            prior_read_at = CASE WHEN n.stays_read THEN n.prior_read_at END,
            prior_seen_at = CASE WHEN n.stays_read THEN n.prior_seen_at END,
            activity_at = started_at, updated_at = started_at, arrived_version = unsnoozed.version
        FROM (SELECT n.id, tidings.get_arrival_version(i.version, row_number() OVER (PARTITION BY i.id ORDER BY n.id))
              FROM tidings.notifications n JOIN tidings.inboxes i USING (recipient_id, recipient_kind)
              WHERE n.id = ANY (unsnoozed_ids)) unsnoozed (id, version)
        WHERE n.id = unsnoozed.id;
    END IF;
    UPDATE tidings.inboxes i
    SET due_at = (SELECT min(due_at) FROM tidings.notifications
                  WHERE recipient_id = i.recipient_id AND recipient_kind = i.recipient_kind)
    WHERE id = ANY (inbox_ids) AND due_at <= started_at;
END $$;

-- The expiry job omits announcements, so that only inboxes that are opened store a copy.
CREATE OR REPLACE FUNCTION tidings.refresh_inboxes(inbox_ids bigint[], with_announcements boolean DEFAULT true)
RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    PERFORM FROM tidings.inboxes WHERE id = ANY (inbox_ids)
    ORDER BY recipient_id, recipient_kind FOR NO KEY UPDATE;
    UPDATE tidings.inboxes i SET version = (SELECT min_version FROM tidings.kinds WHERE kind = i.recipient_kind)
    WHERE id = ANY (inbox_ids) AND version < (SELECT min_version FROM tidings.kinds WHERE kind = i.recipient_kind);
    PERFORM tidings.apply_due_transitions(inbox_ids);
    IF with_announcements THEN
        PERFORM tidings.copy_announcements(inbox_ids);
    END IF;
END $$;
