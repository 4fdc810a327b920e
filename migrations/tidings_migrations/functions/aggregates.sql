-- Aggregation. Delivery and import share the first three functions and get_latest_actors().

-- An expired aggregate keeps its aggregation_key until its expiry is applied. Returns whether any transition was
-- due, which may have incremented versions. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.release_expired_aggregation_keys(inbox_ids bigint[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tidings.apply_due_transitions(array_agg(DISTINCT inbox_id)) FROM unnest(inbox_ids) inbox_id
    WHERE (SELECT due_at FROM tidings.inboxes WHERE id = inbox_id) <= clock_timestamp() HAVING count(*) > 0;
    RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION tidings.find_aggregate(p_kind text, p_recipient_id text, key text)
RETURNS SETOF tidings.notifications LANGUAGE sql STABLE AS $$
    SELECT * FROM tidings.notifications
    WHERE (recipient_id, recipient_kind, aggregation_key) = (p_recipient_id, p_kind, key) OFFSET 0
$$;

-- An actor counts once in a notification. This is their row, if they have been counted.
CREATE OR REPLACE FUNCTION tidings.find_actor(p_notification_id bigint, p_actor_kind text, p_actor_id text)
RETURNS SETOF tidings.notification_actors LANGUAGE sql STABLE AS $$
    SELECT * FROM tidings.notification_actors
    WHERE (notification_id, actor_kind, actor_id) = (p_notification_id, p_actor_kind, p_actor_id) OFFSET 0
$$;

-- Sets the notification_id of each aggregating delivery. The first delivery for a key without an aggregate remains
-- 'delivered' and creates it; the others become 'merged'. With once_per_actor, a known actor causes no arrival.
CREATE OR REPLACE FUNCTION tidings.assign_aggregates(planned tidings.planned_delivery[])
RETURNS tidings.planned_delivery[] LANGUAGE plpgsql AS $$
BEGIN
    IF tidings.release_expired_aggregation_keys(
        ARRAY(SELECT inbox_id FROM unnest(planned) WHERE (message).aggregation_key IS NOT NULL))
    THEN
        planned := ARRAY(SELECT jsonb_populate_record(p, jsonb_build_object(
            'inbox_version', (SELECT version FROM tidings.inboxes WHERE id = p.inbox_id))) FROM unnest(planned) p);
    END IF;
    RETURN ARRAY(
        SELECT p FROM unnest(planned) p WHERE NOT is_arrival OR (message).aggregation_key IS NULL
        UNION ALL
        SELECT ROW(message_index, message, recipient_kind, recipient_id, inbox_id, inbox_version,
                   -- Within one aggregate, timestamps increase strictly in the order of delivery.
                   max(greatest(arrived_at - time_offset, changed_at))
                       OVER (PARTITION BY inbox_id, key ORDER BY message_index) + time_offset,
                   actor_kind, actor_id, prior_outcome,
                   CASE WHEN aggregate_id <> notification_id THEN 'merged' ELSE outcome END, aggregate_id,
                   (actor.is_known AND (message).once_per_actor) IS NOT TRUE, actor.is_known)::tidings.planned_delivery
        FROM (
            SELECT p.*, key, coalesce(n.id, first_value(notification_id) OVER same_aggregate) AS aggregate_id,
                   -- A bump must be later than all of these, because recount_actors() compares them with it.
                   greatest(n.activity_at, n.read_at, n.seen_at, n.archived_at) AS changed_at,
                   row_number() OVER same_aggregate * interval '1 microsecond' AS time_offset,
                   row_number() OVER (PARTITION BY inbox_id, key, actor_kind, actor_id ORDER BY message_index)
                       AS event_number
            FROM unnest(planned) p CROSS JOIN LATERAL (SELECT (message).aggregation_key AS key) k
            LEFT JOIN LATERAL tidings.find_aggregate(p.recipient_kind, p.recipient_id, key) n ON true
            WHERE is_arrival AND key IS NOT NULL
            WINDOW same_aggregate AS (PARTITION BY inbox_id, key ORDER BY message_index)
        ) p, LATERAL (
            SELECT event_number > 1 OR EXISTS (SELECT FROM tidings.find_actor(aggregate_id, p.actor_kind, p.actor_id))
                   AS is_known OFFSET 0) actor);
END $$;

-- Whether the aggregate changed after this event was published, and so may already display a newer event.
CREATE OR REPLACE FUNCTION tidings.is_out_of_order(p tidings.planned_delivery) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT p.arrived_at > tidings.get_publish_time(p.message)
$$;

-- Makes aggregates unread and moves them to the top of the list, also from the archive. A snooze remains.
CREATE OR REPLACE FUNCTION tidings.bump_aggregates(planned tidings.planned_delivery[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tidings.notifications n
    SET actor_count = n.actor_count + bump.new_actor_count,
        actors = CASE WHEN bump.is_out_of_order THEN n.actors ELSE (
            SELECT jsonb_path_query_array(jsonb_agg(actor ORDER BY index), '$[0 to 2]')
            FROM (SELECT DISTINCT ON (actor -> 'id', actor -> 'kind') actor, index
                  FROM jsonb_array_elements(bump.merged_actors || n.actors) WITH ORDINALITY AS listed (actor, index)
                  ORDER BY actor -> 'id', actor -> 'kind', index) newest) END,
        template_args = (bump.message).args, title = (bump.message).title, body = (bump.message).body,
        template_key = (bump.message).type, expired_at = (bump.message).expires_at,
        read_at = CASE WHEN bump.is_read THEN n.read_at END,
        seen_at = CASE WHEN bump.is_read THEN n.seen_at END,
        archived_at = NULL, completed_action = NULL, imported_link = NULL,
        -- greatest(): an imported timestamp may precede the last actor that it covers.
        prior_read_at = CASE WHEN n.is_read THEN greatest(n.read_at, n.last_actor_at) ELSE n.prior_read_at END,
        prior_seen_at = CASE WHEN n.seen_at IS NOT NULL THEN greatest(n.seen_at, n.last_actor_at)
                             ELSE n.prior_seen_at END,
        prior_archived_at = CASE WHEN n.archived_at IS NOT NULL THEN greatest(n.archived_at, n.last_actor_at)
                                 ELSE n.prior_archived_at END,
        prior_action = coalesce(n.completed_action, n.prior_action),
        prior_action_at = CASE WHEN n.completed_action IS NOT NULL THEN n.last_actor_at ELSE n.prior_action_at END,
        prior_woken_at = CASE WHEN n.activity_at > n.last_actor_at THEN n.activity_at ELSE n.prior_woken_at END,
        last_actor_at = bump.arrived_at, activity_at = greatest(bump.arrived_at, n.activity_at), updated_at = now(),
        arrived_version = tidings.get_arrival_version(
            (SELECT version FROM tidings.inboxes WHERE id = bump.inbox_id), bump.arrival_number)
    FROM (
        SELECT latest.*, row_number() OVER (PARTITION BY inbox_id, (message).is_hidden ORDER BY message_index) AS arrival_number
        FROM (
            SELECT notification_id, inbox_id, count(*) FILTER (WHERE NOT is_known_actor) AS new_actor_count,
                   max(message_index) AS message_index, max(arrived_at) AS arrived_at,
                   bool_and((message).is_read IS TRUE) AS is_read, bool_or(tidings.is_out_of_order(p)) AS is_out_of_order,
                   (array_agg(message ORDER BY message_index DESC))[1] AS message,
                   jsonb_agg(tidings.build_actor_summary(actor_kind, actor_id, (message).actor ->> 'name',
                             (message).actor ->> 'avatar') ORDER BY message_index DESC) AS merged_actors
            FROM unnest(planned) p WHERE outcome = 'merged' AND is_arrival GROUP BY 1, 2
        ) latest
    ) bump
    WHERE n.id = bump.notification_id;
END $$;

-- Derives these notification_actors rows from their actor_events. The name and avatar are those of the event
-- published last. The other columns are from the last published event that bumped the aggregate, or else the first.
CREATE OR REPLACE FUNCTION tidings.refresh_actors(notification_ids bigint[], actor_kinds text[], actor_ids text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tidings.notification_actors a
    SET (name, avatar, args, expires_at, published_at, bumped_at) = (
        newest.name, newest.avatar, displayed.args, displayed.expires_at,
        CASE WHEN displayed.bumped_at IS NULL THEN a.published_at ELSE displayed.published_at END,
        coalesce((SELECT bumped_at FROM tidings.list_actor_events(changed.notification_id, changed.kind, changed.id)
                  WHERE bumped_at IS NOT NULL ORDER BY id DESC LIMIT 1), a.bumped_at))
    FROM unnest(notification_ids, actor_kinds, actor_ids) AS changed (notification_id, kind, id),
    LATERAL (SELECT * FROM tidings.list_actor_events(changed.notification_id, changed.kind, changed.id)
             ORDER BY published_at DESC, id DESC LIMIT 1) newest,
    LATERAL ((SELECT * FROM tidings.list_actor_events(changed.notification_id, changed.kind, changed.id)
              WHERE bumped_at IS NOT NULL ORDER BY published_at DESC, id DESC LIMIT 1)
             UNION ALL
             (SELECT * FROM tidings.list_actor_events(changed.notification_id, changed.kind, changed.id)
              ORDER BY id LIMIT 1)
             ORDER BY bumped_at DESC NULLS LAST LIMIT 1) displayed
    WHERE (a.notification_id, a.actor_kind, a.actor_id) = (changed.notification_id, changed.kind, changed.id);
END $$;

CREATE OR REPLACE FUNCTION tidings.list_actor_events(p_notification_id bigint, p_actor_kind text, p_actor_id text)
RETURNS SETOF tidings.actor_events LANGUAGE sql STABLE AS $$
    SELECT * FROM tidings.actor_events
    WHERE (notification_id, actor_kind, actor_id) = (p_notification_id, p_actor_kind, p_actor_id)
$$;

-- Stores each further event of a known actor, so that withdrawing any one of them leaves the others' data.
CREATE OR REPLACE FUNCTION tidings.record_actor_events(planned tidings.planned_delivery[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH counted AS (
        UPDATE tidings.notification_actors a SET events = a.events + added.event_count
        FROM (SELECT notification_id, actor_kind, actor_id, count(*) AS event_count FROM unnest(planned)
              WHERE is_known_actor GROUP BY 1, 2, 3) added
        WHERE (a.notification_id, a.actor_kind, a.actor_id) = (added.notification_id, added.actor_kind, added.actor_id)
        RETURNING a.*)
    INSERT INTO tidings.actor_events (
        notification_id, actor_kind, actor_id, name, avatar, args, expires_at, bumped_at, published_at)
    SELECT notification_id, actor_kind, actor_id, name, avatar, args, expires_at, coalesce(bumped_at, created_at),
           coalesce(published_at, bumped_at, created_at)
    FROM counted a
    WHERE NOT EXISTS (SELECT FROM tidings.list_actor_events(a.notification_id, a.actor_kind, a.actor_id) OFFSET 0);

    INSERT INTO tidings.actor_events (
        notification_id, actor_kind, actor_id, event_id, name, avatar, args, expires_at, bumped_at, published_at)
    SELECT notification_id, actor_kind, actor_id, (message).event_id, (message).actor ->> 'name',
           (message).actor ->> 'avatar', (message).args, coalesce((message).expires_at, 'infinity'),
           CASE WHEN is_arrival THEN arrived_at END, tidings.get_publish_time(message)
    FROM unnest(planned) WHERE is_known_actor ORDER BY message_index;

    PERFORM tidings.refresh_actors(array_agg(notification_id), array_agg(actor_kind), array_agg(actor_id))
    FROM (SELECT DISTINCT notification_id, actor_kind, actor_id FROM unnest(planned) WHERE is_known_actor) known;
END $$;

-- Derives the actors, arguments and expiry that bump_aggregates did not set: after an out-of-order delivery, or one
-- that only updated a known actor. It reads the rows of the displayed actors and of `planned`, not those of all actors.
CREATE OR REPLACE FUNCTION tidings.refresh_aggregates(planned tidings.planned_delivery[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM unnest(planned) p
                   WHERE outcome = 'merged' AND (tidings.is_out_of_order(p) OR NOT is_arrival)) THEN
        RETURN;
    END IF;
    UPDATE tidings.notifications n
    SET actors = latest.actors, template_args = coalesce(latest.args, n.template_args),
        expired_at = nullif(coalesce(latest.expires_at, n.expired_at), 'infinity'), updated_at = now()
    FROM (SELECT notification_id AS id,
                 jsonb_agg(tidings.build_actor_summary(actor_kind, actor_id, NULL, NULL)) AS merged_actors
          FROM unnest(planned) p WHERE outcome = 'merged'
          GROUP BY 1 HAVING bool_or(tidings.is_out_of_order(p) OR NOT is_arrival)) changed,
    LATERAL tidings.select_latest_actors(ARRAY(
        SELECT a FROM (
            SELECT DISTINCT actor ->> 'kind' AS kind, actor ->> 'id' AS id
            FROM jsonb_array_elements(
                changed.merged_actors || (SELECT actors FROM tidings.notifications WHERE id = changed.id)) actor
        ) candidate, tidings.find_actor(changed.id, candidate.kind, candidate.id) a)) latest
    WHERE n.id = changed.id;
END $$;

-- One row: the three `candidates` whose events were published last, the arguments and expiry of the first of them,
-- and the time of the latest bump of any.
CREATE OR REPLACE FUNCTION tidings.select_latest_actors(candidates tidings.notification_actors[])
RETURNS TABLE (actors jsonb, bumped_at timestamptz, args jsonb, expires_at timestamptz) LANGUAGE sql STABLE AS $$
    SELECT coalesce(jsonb_agg(tidings.build_actor_summary(actor_kind, actor_id, name, avatar) ORDER BY index), '[]'),
           max(max_bumped_at), (array_agg(args ORDER BY index))[1], (array_agg(expires_at ORDER BY index))[1]
    FROM (SELECT a.*, max(last_at) OVER () AS max_bumped_at,
                 row_number() OVER (ORDER BY coalesce(a.published_at, last_at) DESC, last_at DESC) AS index
          FROM unnest(candidates) a, coalesce(a.bumped_at, a.created_at) last_at) ranked
    WHERE index <= 3
$$;

-- tidings.select_latest_actors for all actors of a notification. The limits bound the memory for a large aggregate.
CREATE OR REPLACE FUNCTION tidings.get_latest_actors(p_notification_id bigint)
RETURNS TABLE (actors jsonb, bumped_at timestamptz, args jsonb, expires_at timestamptz) LANGUAGE sql STABLE AS $$
    -- With a subquery as its argument, the function would not be inlined.
    SELECT latest.* FROM (SELECT ARRAY(
        (SELECT a FROM tidings.notification_actors a WHERE notification_id = p_notification_id
         ORDER BY coalesce(published_at, bumped_at, created_at) DESC, coalesce(bumped_at, created_at) DESC LIMIT 3)
        UNION
        (SELECT a FROM tidings.notification_actors a WHERE notification_id = p_notification_id
         ORDER BY coalesce(bumped_at, created_at) DESC LIMIT 1)) OFFSET 0) actors (candidates),
    tidings.select_latest_actors(candidates) latest
$$;

-- After events or actors were removed: displays the remaining actors, and reverts the removed bumps. Each actor_count
-- changes by its element of count_deltas, or by -1. Rows are not counted, because an imported aggregate may have
-- more actors than rows. `titles` and `bodies` replace the stored text in the same update. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.recount_actors(
    notification_ids bigint[], count_deltas integer[], titles text[] DEFAULT NULL, bodies text[] DEFAULT NULL)
RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    UPDATE tidings.notifications n
    SET actor_count = n.actor_count + coalesce(changed.count_delta, -1),
        title = coalesce(changed.title, n.title), body = coalesce(changed.body, n.body),
        actors = latest.actors, last_actor_at = latest.bumped_at,
        template_args = coalesce(latest.args, n.template_args),
        read_at = coalesce(n.read_at, CASE WHEN n.prior_read_at >= latest.bumped_at THEN n.prior_read_at END),
        seen_at = coalesce(n.seen_at, CASE WHEN n.prior_seen_at >= latest.bumped_at THEN n.prior_seen_at END),
        archived_at = coalesce(
            n.archived_at, CASE WHEN n.prior_archived_at >= latest.bumped_at THEN n.prior_archived_at END),
        completed_action = coalesce(
            n.completed_action, CASE WHEN n.prior_action_at >= latest.bumped_at THEN n.prior_action END),
        -- activity_at > last_actor_at means that a snooze ended since the last bump.
        activity_at = CASE WHEN n.activity_at > n.last_actor_at OR latest.bumped_at IS NULL THEN n.activity_at
                           ELSE least(n.activity_at, greatest(latest.bumped_at, n.prior_woken_at)) END,
        expired_at = CASE WHEN n.expired_at <= clock_timestamp() OR latest.expires_at IS NULL THEN n.expired_at
                          ELSE nullif(latest.expires_at, 'infinity') END,
        updated_at = now()
    FROM unnest(notification_ids, count_deltas, titles, bodies) AS changed (id, count_delta, title, body),
         tidings.get_latest_actors(changed.id) latest
    WHERE n.id = changed.id;
END $$;
