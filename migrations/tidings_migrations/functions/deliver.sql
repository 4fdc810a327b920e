-- Set-based delivery. deliver_messages() is the entry point, and store_messages() lists the stages.

CREATE OR REPLACE FUNCTION tidings.build_actor_summary(kind text, id text, name text, avatar text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('kind', kind, 'id', id, 'name', name, 'avatar', avatar)
$$;

-- The value of notifications.actors for a notification that displays only `m`.
CREATE OR REPLACE FUNCTION tidings.build_actor_list(kind text, id text, m tidings.message) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN id IS NULL THEN '[]' ELSE jsonb_build_array(
        tidings.build_actor_summary(kind, id, m.actor ->> 'name', m.actor ->> 'avatar')) END
$$;

-- An announcement stored by revision 0001 has no published_at.
CREATE OR REPLACE FUNCTION tidings.get_publish_time(m tidings.message) RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    SELECT least(m.published_at, m.announced_at)
$$;

-- The row of an idempotency key. It remains valid only while the recipient's inbox is locked.
CREATE OR REPLACE FUNCTION tidings.find_delivery(p_event_id text, p_kind text, p_recipient_id text)
RETURNS SETOF tidings.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM tidings.deliveries
    WHERE event_id = p_event_id AND recipient_kind = p_kind AND recipient_id = p_recipient_id OFFSET 0
$$;

-- The deduplication rule of delivery and import. Null if the key is unused: it is new, or was 'unavailable'.
CREATE OR REPLACE FUNCTION tidings.get_duplicate_outcome(
    prior_outcome text, prior_type text, type text, prior_tenant text, tenant text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN prior_outcome <> 'unavailable' THEN
        CASE WHEN prior_type = type AND prior_tenant IS NOT DISTINCT FROM tenant THEN 'repeat' ELSE 'conflict' END END
$$;

-- One row: the mutes that apply to a notification of p_tenant, which are the inbox's own and those saved for the tenant.
CREATE OR REPLACE FUNCTION tidings.get_mutes(i tidings.inboxes, p_tenant text)
RETURNS TABLE (categories text[], types text[]) LANGUAGE sql STABLE AS $$
    SELECT i.muted_categories || t.muted_categories, i.muted_types || t.muted_types
    FROM (SELECT) one_row LEFT JOIN LATERAL (
        SELECT * FROM tidings.inbox_tenants WHERE p_tenant IS NOT NULL AND inbox_id = i.id AND tenant = p_tenant OFFSET 0) t ON true
$$;

CREATE OR REPLACE FUNCTION tidings.is_reference_muted(p_inbox_id bigint, p_tenant text, p_ref_type text, p_ref_id text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM tidings.muted_references
                   WHERE (inbox_id, tenant, ref_type, ref_id) = (p_inbox_id, coalesce(p_tenant, ''), p_ref_type, p_ref_id));
END $$;

-- Returns a planned delivery for each message and recipient. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.resolve_delivery_outcomes(messages tidings.message[], recipient_lists jsonb)
RETURNS tidings.planned_delivery[] LANGUAGE plpgsql AS $$
DECLARE
    started_at timestamptz := clock_timestamp();
BEGIN
    RETURN ARRAY(
        SELECT ROW(
            message_index, CASE WHEN in_app.is_muted THEN tidings.hide_message(m) ELSE m END,
            r.kind, r.id, i.id, i.version, tidings.get_publish_time(m),
            r.actor_kind, (m).actor ->> 'id', prior.outcome, resolved.outcome,
            CASE WHEN resolved.outcome = 'delivered' THEN nextval('tidings.notification_ids') END,
            resolved.outcome = 'delivered', false)::tidings.planned_delivery
        FROM (SELECT generate_series(1, cardinality(messages)) AS message_index, unnest(messages) AS m,
                     jsonb_array_elements(recipient_lists) AS recipients) batch
        CROSS JOIN LATERAL (
            SELECT (entry ->> 0) COLLATE "C" AS kind, (entry ->> 1) COLLATE "C" AS id, entry ->> 2 AS tag,
                   CASE WHEN (m).actor IS NOT NULL THEN coalesce((m).actor ->> 'kind', entry ->> 0) END AS actor_kind,
                   entry ->> 0 = ANY (ARRAY(SELECT kind FROM tidings.kinds WHERE uses_directory)) AS uses_directory
            FROM jsonb_array_elements(recipients) entry OFFSET 0) r
        CROSS JOIN LATERAL (SELECT r.actor_kind = r.kind AND (m).actor ->> 'id' = r.id) self (is_actor)
        CROSS JOIN LATERAL (
            SELECT * FROM tidings.inboxes WHERE recipient_id = r.id AND recipient_kind = r.kind OFFSET 0) i
        LEFT JOIN LATERAL tidings.find_delivery((m).event_id, r.kind, r.id) prior ON true
        CROSS JOIN LATERAL tidings.get_mutes(i, (m).tenant) muted
        CROSS JOIN LATERAL (
            SELECT (m).mutable AND is_muted AS is_muted
            FROM tidings.check_channel_mutes(i, (m).tenant, 'in_app', (m).type, (m).category) OFFSET 0) in_app
        CROSS JOIN LATERAL (
            SELECT coalesce(tidings.get_duplicate_outcome(prior.outcome, prior.type, (m).type, prior.tenant, (m).tenant), CASE
                -- The tag is an outcome that the dispatcher determined, or 'topic' if only a topic addresses r.
                WHEN r.tag <> 'topic' THEN r.tag
                -- Self-exclusion: topics, here, and aggregates, below, skip their actor.
                WHEN r.tag = 'topic' AND self.is_actor THEN 'self'
                WHEN CASE WHEN (m).announced_at IS NULL THEN is_unavailable ELSE is_disabled END THEN 'unavailable'
                WHEN (m).aggregation_key IS NOT NULL AND self.is_actor THEN 'self'
                WHEN (m).mutable AND ((m).type = ANY (muted.types) OR (m).category = ANY (muted.categories))
                    THEN 'muted'
                WHEN i.has_muted_references AND (m).mutable
                     AND tidings.is_reference_muted(i.id, (m).tenant, (m).ref_type, (m).ref_id) THEN 'muted'
                WHEN in_app.is_muted AND ((m).channels @> jsonb_build_array(
                    jsonb_build_object('kinds', jsonb_build_array(r.kind)))) IS NOT TRUE THEN 'muted'
                WHEN (m).expires_at <= started_at THEN 'expired'
                ELSE 'delivered' END) AS outcome
            FROM tidings.get_availability(r.kind, r.id, r.uses_directory) OFFSET 0) resolved
        WHERE CASE WHEN (m).is_scheduled THEN NOT tidings.is_replaced((m).event_id, (m).tenant, (m).record_id, r.kind, r.id)
                   ELSE true END);
END $$;

-- If `planned` has an idempotency key more than once, the first element that can use the key does so.
-- The others get the outcome that a later call would have given them.
CREATE OR REPLACE FUNCTION tidings.mark_duplicates(planned tidings.planned_delivery[])
RETURNS tidings.planned_delivery[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT CASE WHEN row_number() OVER same_key = 1 OR outcome IN ('repeat', 'conflict') THEN p ELSE ROW(
            message_index, message, recipient_kind, recipient_id, inbox_id, inbox_version, arrived_at, actor_kind,
            actor_id, first_value(outcome) OVER same_key,
            coalesce(tidings.get_duplicate_outcome(
                first_value(outcome) OVER same_key, first_value((message).type) OVER same_key, (message).type,
                first_value((message).tenant) OVER same_key, (message).tenant), 'repeat'),
            NULL, false, false)::tidings.planned_delivery END
        FROM unnest(planned) p
        WINDOW same_key AS (PARTITION BY (message).event_id, inbox_id ORDER BY outcome = 'unavailable', message_index));
END $$;

-- Fires the trigger track_notification_inserts, which counts the rows and has them pushed to sockets.
CREATE OR REPLACE FUNCTION tidings.insert_notifications(planned tidings.planned_delivery[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tidings.notifications (
        id, recipient_kind, recipient_id, type, category, priority, icon, title, body, template_key, template_args,
        ref_type, ref_id, expired_at, aggregation_key, actor_count, actors, last_actor_at, arrived_version,
        activity_at, created_at, tenant, swept_at, read_at, seen_at)
    SELECT notification_id, recipient_kind, recipient_id, (message).type, (message).category, (message).priority,
           (message).icon, (message).title, (message).body, (message).type, (message).args, (message).ref_type,
           (message).ref_id, (message).expires_at, (message).aggregation_key, (actor_id IS NOT NULL)::integer,
           tidings.build_actor_list(actor_kind, actor_id, message),
           CASE WHEN actor_id IS NOT NULL THEN arrived_at END,
           tidings.get_arrival_version(
               inbox_version, row_number() OVER (PARTITION BY inbox_id, (message).is_hidden ORDER BY message_index)),
           arrived_at, arrived_at, (message).tenant, CASE WHEN (message).is_hidden THEN timestamptz 'infinity' END,
           CASE WHEN (message).is_read THEN arrived_at END, CASE WHEN (message).is_read THEN arrived_at END
    FROM unnest(planned) WHERE outcome = 'delivered';
END $$;

CREATE OR REPLACE FUNCTION tidings.record_deliveries(planned tidings.planned_delivery[], has_prior_outcomes boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF has_prior_outcomes THEN
        DELETE FROM tidings.deliveries d USING unnest(planned) p
        WHERE p.prior_outcome = 'unavailable'
          AND (d.event_id, d.recipient_kind, d.recipient_id) = ((p.message).event_id, p.recipient_kind, p.recipient_id);
    END IF;
    WITH counted AS (
        INSERT INTO tidings.count_increments (type, delivered, muted)
        SELECT (message).type, count(*) FILTER (WHERE outcome = 'delivered'), count(*) FILTER (WHERE outcome = 'muted')
        FROM unnest(planned) WHERE outcome IN ('delivered', 'muted') GROUP BY 1)
    INSERT INTO tidings.deliveries (
        event_id, recipient_kind, recipient_id, inbox_id, tenant, type, outcome, notification_id, actor_kind, actor_id)
    SELECT (message).event_id, recipient_kind, recipient_id, inbox_id, (message).tenant, (message).type, outcome, notification_id,
           CASE WHEN notification_id IS NOT NULL THEN actor_kind END,
           CASE WHEN notification_id IS NOT NULL THEN actor_id END
    FROM unnest(planned) WHERE outcome NOT IN ('repeat', 'conflict');
    IF has_prior_outcomes THEN
        UPDATE tidings.deliveries d SET in_conflict = NOT in_conflict
        FROM (SELECT DISTINCT ON (1, 2, 3) (message).event_id, recipient_kind, recipient_id, outcome FROM unnest(planned)
              WHERE outcome IN ('repeat', 'conflict') ORDER BY 1, 2, 3, message_index DESC) latest
        WHERE (d.event_id, d.recipient_kind, d.recipient_id) = (latest.event_id, latest.recipient_kind, latest.recipient_id)
          AND d.in_conflict <> (latest.outcome = 'conflict');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION tidings.record_actors(planned tidings.planned_delivery[], are_replacements boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tidings.notification_actors (
        notification_id, actor_kind, actor_id, name, avatar, args, expires_at, created_at, published_at)
    SELECT notification_id, actor_kind, actor_id, (message).actor ->> 'name', (message).actor ->> 'avatar',
           CASE WHEN (message).aggregation_key IS NOT NULL THEN (message).args END,
           CASE WHEN (message).aggregation_key IS NOT NULL THEN coalesce((message).expires_at, 'infinity') END,
           arrived_at, tidings.get_publish_time(message)
    FROM unnest(planned)
    WHERE notification_id IS NOT NULL AND actor_id IS NOT NULL AND NOT is_known_actor
      AND (outcome = 'replaced') = are_replacements;
END $$;

-- Runs only the stages that the batch needs. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.store_messages(
    messages tidings.message[], recipient_lists jsonb, has_duplicate_ids boolean)
RETURNS tidings.planned_delivery[] LANGUAGE plpgsql AS $$
DECLARE
    planned tidings.planned_delivery[] := tidings.resolve_delivery_outcomes(messages, recipient_lists);
    batch record;
    obsolete_ids bigint[];
    has_merges boolean := false;
BEGIN
    IF EXISTS (SELECT FROM tidings.recipient_updates) AND EXISTS (
        SELECT FROM unnest(messages) m, LATERAL (SELECT FROM tidings.recipient_updates WHERE event_id = m.event_id LIMIT 1) u)
    THEN
        planned := tidings.apply_recipient_updates(planned);
    END IF;
    IF has_duplicate_ids THEN
        planned := tidings.mark_duplicates(planned);
    END IF;
    SELECT bool_or(is_arrival AND (message).aggregation_key IS NOT NULL) AS has_aggregates,
           bool_or(is_arrival AND actor_id IS NOT NULL) AS has_actors,
           bool_or(is_arrival AND (message).channels IS NOT NULL) AS has_channels,
           bool_or((message).collapse_key IS NOT NULL) AS has_collapse_keys,
           bool_or((message).throttle_key IS NOT NULL) AS has_throttles,
           bool_or(prior_outcome IS NOT NULL) AS has_prior_outcomes
    INTO batch FROM unnest(planned);
    IF batch.has_collapse_keys OR batch.has_throttles THEN
        SELECT * INTO planned, obsolete_ids FROM tidings.apply_collapse_keys_and_throttles(planned);
    END IF;
    IF batch.has_aggregates THEN
        planned := tidings.assign_aggregates(planned);
        has_merges := EXISTS (SELECT FROM unnest(planned) WHERE outcome = 'merged');
    END IF;
    PERFORM tidings.insert_notifications(planned), tidings.record_deliveries(planned, batch.has_prior_outcomes);
    IF batch.has_actors THEN
        PERFORM tidings.record_actors(planned);
    END IF;
    IF has_merges OR batch.has_collapse_keys THEN
        PERFORM tidings.count_renewed_notifications(planned);
    END IF;
    IF batch.has_channels AND (has_merges OR batch.has_collapse_keys) THEN
        PERFORM tidings.skip_obsolete_reminders(planned);
    END IF;
    IF batch.has_collapse_keys THEN
        PERFORM tidings.replace_notifications(planned);
    END IF;
    IF obsolete_ids IS NOT NULL THEN
        DELETE FROM tidings.notifications WHERE id = ANY (obsolete_ids);
    END IF;
    IF has_merges THEN
        PERFORM tidings.bump_aggregates(planned);
        IF EXISTS (SELECT FROM unnest(planned) WHERE is_known_actor) THEN
            PERFORM tidings.record_actor_events(planned);
        END IF;
        PERFORM tidings.refresh_aggregates(planned);
    END IF;
    IF batch.has_channels THEN
        PERFORM tidings.enqueue_channel_deliveries(planned);
        IF batch.has_collapse_keys THEN
            PERFORM tidings.update_reminder_types(planned);
        END IF;
    END IF;
    RETURN planned;
END $$;

-- Adds is_read to a message whose reference was marked read before its delivery.
CREATE OR REPLACE FUNCTION tidings.apply_pending_read(message jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN EXISTS (SELECT FROM tidings.pending_reads WHERE record_id = (message ->> 'record_id')::bigint)
                THEN message || '{"is_read": true}' ELSE message END
$$;

-- Locks the inboxes and stores `messages`, each for its element of recipient_lists: [[kind, id, tag], ...].
-- Returns the deliveries that created no notification. message_index is 1-based, a duplicate has the outcome of its
-- key's first use, and aggregate_id is set if a delivery merged into an aggregate.
CREATE OR REPLACE FUNCTION tidings.deliver_messages(messages jsonb, recipient_lists jsonb, has_duplicate_ids boolean)
RETURNS TABLE (message_index integer, kind text, id text, outcome text, aggregate_id bigint, is_repeat boolean)
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    parsed_messages tidings.message[];
    kinds text[];
    recipient_ids text[];
    has_announcements boolean;
BEGIN
    IF EXISTS (SELECT FROM tidings.pending_reads) THEN
        SELECT jsonb_agg(tidings.apply_pending_read(message)) INTO messages FROM jsonb_array_elements(messages) message;
    END IF;
    SELECT ARRAY(SELECT jsonb_populate_recordset(NULL::tidings.message, messages)),
           array_agg(entry ->> 0), array_agg(entry ->> 1), EXISTS (SELECT FROM tidings.announcements)
    INTO parsed_messages, kinds, recipient_ids, has_announcements
    FROM jsonb_path_query(recipient_lists, 'strict $[*][*]') entry;
    PERFORM tidings.lock_inboxes(kinds, recipient_ids);
    IF has_announcements THEN
        PERFORM tidings.copy_earlier_announcements(parsed_messages, recipient_lists);
    END IF;
    RETURN QUERY
    SELECT p.message_index, p.recipient_kind, p.recipient_id,
           CASE WHEN p.outcome = 'repeat' THEN p.prior_outcome ELSE p.outcome END,
           CASE WHEN p.outcome = 'merged' THEN p.notification_id END, p.outcome = 'repeat'
    FROM unnest(tidings.store_messages(parsed_messages, recipient_lists, has_duplicate_ids)) p
    WHERE p.outcome <> 'delivered';
END $$;
