-- Import shares deduplication and aggregate lookup with delivery. It differs in that rows may be older than their
-- aggregate, have their own read state, and are subject to neither availability nor preferences.

-- Sets inbox_id to notification_id. The first line with an unused key uses it. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.resolve_import_outcomes(batch_rows tidings.import_row[]) RETURNS tidings.import_row[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH deduplicated AS MATERIALIZED (
            SELECT r.*, i.id AS target_inbox_id, i.version, coalesce(
                       tidings.get_duplicate_outcome(prior.outcome, prior.type, r.type, prior.tenant, r.tenant),
                       tidings.get_duplicate_outcome(CASE WHEN row_number() OVER same_key > 1 THEN 'delivered' END,
                                                     first_value(r.type) OVER same_key, r.type,
                                                     first_value(r.tenant) OVER same_key, r.tenant)) AS duplicate_outcome
            FROM unnest(batch_rows) r
            CROSS JOIN LATERAL (
                SELECT id, version FROM tidings.inboxes
                WHERE recipient_id = r.recipient_id AND recipient_kind = r.recipient_kind OFFSET 0) i
            LEFT JOIN LATERAL tidings.find_delivery(r.event_id, r.recipient_kind, r.recipient_id) prior ON true
            WINDOW same_key AS (PARTITION BY i.id, r.event_id ORDER BY r.line)
        ), numbered AS MATERIALIZED (
            SELECT *, CASE WHEN duplicate_outcome IS NULL THEN nextval('tidings.notification_ids') END AS new_id,
                   CASE WHEN duplicate_outcome IS NULL AND (expires_at <= now()) IS NOT TRUE THEN aggregation_key END AS key
            FROM (SELECT * FROM deduplicated ORDER BY line) sorted
        ), assigned AS (
            SELECT r.*, CASE WHEN key IS NULL THEN new_id ELSE coalesce(
                (SELECT id FROM tidings.find_aggregate(r.recipient_kind, r.recipient_id, key)),
                first_value(new_id) OVER (PARTITION BY target_inbox_id, key ORDER BY line)) END AS target_id
            FROM numbered r)
        SELECT ROW(line, event_id, recipient_kind, recipient_id, type, category, priority, icon, title, body, args,
                   ref_type, ref_id, actors, actor_count, key, read_at, seen_at, archived_at, expires_at, activity_at,
                   created_at, once_per_actor, target_inbox_id, version,
                   coalesce(duplicate_outcome, CASE WHEN target_id = new_id THEN 'delivered' ELSE 'merged' END),
                   target_id, tenant, link)::tidings.import_row
        FROM assigned);
END $$;

-- Upserts each actor from their latest line, or with once_per_actor from their earliest, in any order of lines.
CREATE OR REPLACE FUNCTION tidings.import_actors(batch_rows tidings.import_row[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH imported AS (
        SELECT notification_id, actor ->> 'kind' AS actor_kind, actor ->> 'id' AS actor_id, actor ->> 'name' AS name,
               actor ->> 'avatar' AS avatar, CASE WHEN aggregation_key IS NOT NULL THEN args END AS args,
               NULL::timestamptz AS expires_at, 1 AS events, acted_at AS created_at, acted_at, once_per_actor
        FROM unnest(batch_rows), jsonb_array_elements(actors) WITH ORDINALITY AS listed (actor, index),
             LATERAL (SELECT activity_at - (index - 1) * interval '1 microsecond' AS acted_at) acted
    ), combined AS (
        TABLE imported
        UNION ALL
        SELECT a.notification_id, a.actor_kind, a.actor_id, a.name, a.avatar, a.args, a.expires_at, a.events,
               a.created_at, coalesce(a.bumped_at, a.created_at), i.once_per_actor
        FROM (SELECT DISTINCT notification_id, actor_kind, actor_id, once_per_actor FROM imported) i,
             tidings.find_actor(i.notification_id, i.actor_kind, i.actor_id) a)
    INSERT INTO tidings.notification_actors (
        notification_id, actor_kind, actor_id, name, avatar, args, expires_at, bumped_at, events, created_at)
    SELECT DISTINCT ON (1, 2, 3) notification_id, actor_kind, actor_id, name, avatar, args, expires_at, acted_at,
           sum(events) OVER same_actor, min(created_at) OVER same_actor
    FROM combined WINDOW same_actor AS (PARTITION BY notification_id, actor_kind, actor_id)
    ORDER BY 1, 2, 3, CASE WHEN once_per_actor THEN acted_at END, acted_at DESC
    ON CONFLICT (notification_id, actor_kind, actor_id) DO UPDATE
        SET (name, avatar, args, expires_at, bumped_at, events, created_at, published_at) = (
            excluded.name, excluded.avatar, excluded.args, excluded.expires_at, excluded.bumped_at, excluded.events,
            excluded.created_at, NULL);
END $$;

-- Merges rows into their aggregates. An aggregate takes the state of its latest row, if that is newer than itself.
CREATE OR REPLACE FUNCTION tidings.merge_imports(merged_rows tidings.import_row[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    notification_ids bigint[];
    count_deltas integer[];
BEGIN
    SELECT array_agg(notification_id), array_agg(count_delta) INTO notification_ids, count_deltas FROM (
        SELECT notification_id,
               count(DISTINCT (actor -> 'kind', actor -> 'id')) FILTER (WHERE NOT EXISTS (
                   SELECT FROM tidings.find_actor(r.notification_id, actor ->> 'kind', actor ->> 'id')))
               + sum(actor_count - jsonb_array_length(actors)) FILTER (WHERE index = 1) AS count_delta
        FROM unnest(merged_rows) r, jsonb_array_elements(actors) WITH ORDINALITY AS listed (actor, index)
        GROUP BY 1) counted;
    PERFORM tidings.import_actors(merged_rows);
    UPDATE tidings.notifications n
    SET actor_count = n.actor_count + changed.count_delta, actors = latest.actors, last_actor_at = latest.bumped_at,
        template_args = coalesce(latest.args, n.template_args), updated_at = now()
    FROM unnest(notification_ids, count_deltas) AS changed (id, count_delta), tidings.get_latest_actors(changed.id) latest
    WHERE n.id = changed.id;

    -- Sets template_key, because the literal text of one line cannot describe several.
    UPDATE tidings.notifications n SET created_at = least(n.created_at, oldest.created_at), template_key = n.type
    FROM (SELECT notification_id, min(created_at) AS created_at FROM unnest(merged_rows) GROUP BY 1) oldest
    WHERE n.id = oldest.notification_id AND (n.created_at > oldest.created_at OR n.template_key IS NULL);
    UPDATE tidings.notifications n
    SET (title, body, read_at, seen_at, archived_at, expired_at, activity_at)
            = (r.title, r.body, r.read_at, coalesce(r.seen_at, r.read_at), r.archived_at, r.expires_at, r.activity_at),
        imported_link = r.link,
        arrived_version = tidings.get_arrival_version(r.inbox_version, 1)
    FROM (SELECT DISTINCT ON (notification_id) * FROM unnest(merged_rows)
          ORDER BY notification_id, activity_at DESC, line DESC) r
    WHERE n.id = r.notification_id AND n.activity_at < r.activity_at;
END $$;

-- Stores a batch, and returns the lines that created no notification. The caller sets tidings.silent.
CREATE OR REPLACE FUNCTION tidings.import_rows(batch jsonb)
RETURNS TABLE (line bigint, outcome text, notification_id bigint) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
#variable_conflict use_column
DECLARE
    batch_rows tidings.import_row[] := ARRAY(SELECT r FROM jsonb_populate_recordset(NULL::tidings.import_row, batch) r);
BEGIN
    PERFORM tidings.lock_inboxes(array_agg(recipient_kind), array_agg(recipient_id)) FROM unnest(batch_rows);
    PERFORM tidings.release_expired_aggregation_keys(array_agg(i.id))
    FROM unnest(batch_rows) r JOIN tidings.inboxes i USING (recipient_id, recipient_kind)
    WHERE r.aggregation_key IS NOT NULL;
    batch_rows := tidings.resolve_import_outcomes(batch_rows);

    INSERT INTO tidings.notifications (
        id, recipient_kind, recipient_id, type, category, priority, icon, title, body, template_key, template_args,
        ref_type, ref_id, read_at, seen_at, archived_at, expired_at, swept_at, aggregation_key, actor_count, actors,
        last_actor_at, arrived_version, activity_at, created_at, tenant, imported_link)
    SELECT notification_id, recipient_kind, recipient_id, type, category, priority, icon, title, body,
           CASE WHEN args IS NOT NULL THEN type END, coalesce(args, '{}'), ref_type, ref_id, read_at,
           coalesce(seen_at, read_at), archived_at, expires_at, CASE WHEN expires_at <= now() THEN now() END,
           aggregation_key, actor_count, coalesce(jsonb_path_query_array(actors, '$[0 to 2]'), '[]'),
           CASE WHEN actors IS NOT NULL THEN activity_at END,
           tidings.get_arrival_version(r.inbox_version, 1), activity_at, created_at, tenant, link
    FROM unnest(batch_rows) r WHERE outcome = 'delivered';
    INSERT INTO tidings.deliveries AS d (
        event_id, recipient_kind, recipient_id, inbox_id, type, outcome, notification_id, actor_kind, actor_id, tenant,
        is_imported)
    SELECT event_id, recipient_kind, recipient_id, inbox_id, type, outcome, notification_id,
           actors -> 0 ->> 'kind', actors -> 0 ->> 'id', tenant, true
    FROM unnest(batch_rows) WHERE notification_id IS NOT NULL
    -- An existing row has the outcome 'unavailable', which leaves the key unused.
    ON CONFLICT (event_id, recipient_kind, recipient_id) DO UPDATE
        SET (type, outcome, notification_id, actor_kind, actor_id, tenant) = (
            excluded.type, excluded.outcome, excluded.notification_id, excluded.actor_kind, excluded.actor_id, excluded.tenant);
    PERFORM tidings.import_actors(array_agg(r)) FROM unnest(batch_rows) r
    WHERE outcome = 'delivered' AND actors IS NOT NULL HAVING count(*) > 0;
    PERFORM tidings.merge_imports(array_agg(r)) FROM unnest(batch_rows) r WHERE outcome = 'merged' HAVING count(*) > 0;

    RETURN QUERY SELECT line, outcome, notification_id FROM unnest(batch_rows) WHERE outcome <> 'delivered';
END $$;

-- For lines that import_rows() reported as 'repeat'. A line collides if its key belongs to a notification with another
-- created_at; a spreadsheet may drop the seconds. Otherwise its read state is copied, unless the recipient has changed
-- the notification since its import. The inboxes must be locked.
CREATE OR REPLACE FUNCTION tidings.reconcile_imported_rows(batch jsonb, OUT collision_lines bigint[], OUT read_count bigint)
LANGUAGE sql AS $$
    WITH matched AS MATERIALIZED (
        SELECT r.line, r.read_at, n.id,
               r.aggregation_key IS NULL AND starts_with(r.event_id, 'import:')
                   AND abs(extract(epoch FROM n.created_at - r.created_at)) >= 60 AS is_collision,
               r.read_at IS NOT NULL AND n.read_at IS NULL AND n.activity_at = r.activity_at
                   AND (n.seen_at IS NULL OR n.updated_at <= n.imported_at) AS is_newly_read
        FROM jsonb_populate_recordset(NULL::tidings.import_row, batch) r, LATERAL (
            SELECT n.*, d.created_at AS imported_at FROM tidings.find_delivery(r.event_id, r.recipient_kind, r.recipient_id) d
            JOIN tidings.notifications n ON n.id = d.notification_id OFFSET 0) n
    ), updated AS (
        UPDATE tidings.notifications n
        SET read_at = greatest(m.read_at, n.created_at), seen_at = coalesce(n.seen_at, m.read_at), updated_at = now()
        FROM matched m WHERE n.id = m.id AND m.is_newly_read AND NOT m.is_collision
        RETURNING n.id)
    SELECT ARRAY(SELECT line FROM matched WHERE is_collision), count(*) FROM updated
$$;
