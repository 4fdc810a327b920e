CREATE OR REPLACE FUNCTION tidings.count_unread_by_category(p_kind text, p_recipient_id text, issued_at float8, scope text[])
RETURNS TABLE (category text, unread bigint) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    state tidings.inbox_state := tidings.open_inbox(p_kind, p_recipient_id, issued_at, scope);
BEGIN
    RETURN QUERY
    SELECT c.category, sum(c.unread) FROM tidings.kinds k, tidings.counters c
    WHERE k.kind = p_kind AND c.inbox_id = state.inbox_id AND c.place = 'inbox'
      AND tidings.is_visible(k, c.type, c.tenant, scope)
    GROUP BY 1;
END $$;

-- The unread count of each recipient, in the same order, for the server API. Stale inboxes are refreshed first.
CREATE OR REPLACE FUNCTION tidings.count_unread(kinds text[], recipient_ids text[], scope text[]) RETURNS bigint[]
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    counts bigint[];
    stale_kinds text[];
    stale_ids text[];
BEGIN
    FOR attempt IN 1 .. 2 LOOP
        SELECT array_agg(s.unread ORDER BY r.ordinality), array_agg(r.kind) FILTER (WHERE s.is_stale),
               array_agg(r.id) FILTER (WHERE s.is_stale)
        INTO counts, stale_kinds, stale_ids
        FROM unnest(kinds, recipient_ids) WITH ORDINALITY r (kind, id), tidings.get_inbox_state(r.kind, r.id, scope, scope) s;
        EXIT WHEN stale_ids IS NULL OR attempt = 2;
        PERFORM tidings.refresh_recipients(stale_kinds, stale_ids, scope);
    END LOOP;
    RETURN coalesce(counts, '{}');
END $$;

-- A null filter matches every value.
CREATE OR REPLACE FUNCTION tidings.matches_filters(
    category text, type text, priority text, categories text[], types text[], p_priority text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (categories IS NULL OR category = ANY (categories)) AND (types IS NULL OR type = ANY (types))
       AND (p_priority IS NULL OR priority = p_priority)
$$;

-- It reads only the recipient's rows with this reference, from the index notifications_by_reference.
CREATE OR REPLACE FUNCTION tidings.find_visible_by_reference(
    p_kind text, p_recipient_id text, scope text[], ref_types text[], p_ref_id text)
RETURNS SETOF tidings.notifications LANGUAGE sql STABLE AS $$
    SELECT n.* FROM tidings.kinds k, unnest(ref_types) requested_type, LATERAL (
        SELECT * FROM tidings.notifications
        WHERE (ref_id, ref_type, recipient_id, recipient_kind) = (p_ref_id, requested_type, p_recipient_id, p_kind)
        ORDER BY id OFFSET 0) n
    WHERE k.kind = p_kind AND tidings.is_visible(k, n.type, n.tenant, scope)
$$;

-- One page, without the access check. The version, total and notifications come from one snapshot. An empty page is one
-- row with a null notification. The planner inlines this, and removes the filters that are constant nulls.
CREATE OR REPLACE FUNCTION tidings.select_page(
    p_kind text, p_recipient_id text, scope text[], status text, row_limit integer, row_offset integer DEFAULT 0,
    before_at timestamp DEFAULT NULL, before_id bigint DEFAULT NULL, categories text[] DEFAULT NULL,
    types text[] DEFAULT NULL, p_priority text DEFAULT NULL, p_is_read boolean DEFAULT NULL)
RETURNS TABLE (version bigint, total bigint, notification tidings.notification_records) LANGUAGE sql STABLE AS $$
    SELECT coalesce(i.version, 0), coalesce(matching.total, 0), page.notification
    FROM tidings.kinds k
    LEFT JOIN tidings.inboxes i ON i.recipient_id = p_recipient_id AND i.recipient_kind = p_kind
    CROSS JOIN LATERAL (
        SELECT sum(t.total)::bigint AS total, array_agg(t.tenant) AS tenants, array_agg(t.total) AS totals,
               -- With one tenant there is nothing to merge, so its index scan can apply the offset.
               CASE count(*) WHEN 1 THEN row_offset ELSE 0 END AS scan_offset
        FROM (SELECT c.tenant,
                     sum(CASE p_is_read WHEN true THEN c.total - c.unread WHEN false THEN c.unread ELSE c.total END) AS total
              FROM tidings.counters c
              WHERE c.inbox_id = i.id AND c.place = status AND tidings.is_visible(k, c.type, c.tenant, scope)
                AND tidings.matches_filters(c.category, c.type, c.priority, categories, types, p_priority)
              GROUP BY 1) t
        WHERE t.total > 0) matching
    LEFT JOIN LATERAL (
        SELECT (SELECT v FROM tidings.notification_records v WHERE v.id = selected.id) AS notification
        -- One index scan for each tenant, so that a page reads no row of a tenant outside the scope.
        FROM (SELECT n.id FROM unnest(matching.tenants, matching.totals) AS t (tenant, total), LATERAL (
                  SELECT n.activity_at, n.id FROM tidings.notifications n
                  WHERE n.recipient_id = p_recipient_id AND n.recipient_kind = p_kind AND n.place = status
                    AND coalesce(n.tenant, '') = t.tenant
                    AND (n.activity_at, n.id) < (coalesce(before_at AT TIME ZONE 'UTC', 'infinity'), coalesce(before_id, 0))
                    AND tidings.is_visible(k, n.type, n.tenant, scope) AND (p_is_read IS NULL OR n.is_read = p_is_read)
                    AND tidings.matches_filters(n.category, n.type, n.priority, categories, types, p_priority)
                  ORDER BY n.activity_at DESC, n.id DESC OFFSET matching.scan_offset
                  -- The counters give the number of matches, so the scan for a selective filter stops at the last one.
                  LIMIT greatest(least(row_offset + row_limit, t.total) - matching.scan_offset, 0)) n
              ORDER BY n.activity_at DESC, n.id DESC OFFSET row_offset - matching.scan_offset LIMIT row_limit) selected
        OFFSET 0) page ON true
    WHERE k.kind = p_kind
$$;

-- The access check, then rows like those of tidings.select_page.
CREATE OR REPLACE FUNCTION tidings.list_notifications(
    p_kind text, p_recipient_id text, issued_at float8, scope text[], status text, row_limit integer, row_offset integer,
    before_at timestamp, before_id bigint, categories text[], types text[], p_priority text, p_is_read boolean,
    ref_types text[] DEFAULT NULL, p_ref_id text DEFAULT NULL)
RETURNS TABLE (version bigint, total bigint, notification tidings.notification_records) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    PERFORM tidings.open_inbox(p_kind, p_recipient_id, issued_at, scope);
    -- The counters have no reference, so this filter counts its own matches.
    IF p_ref_id IS NOT NULL THEN
        RETURN QUERY
        WITH matching AS MATERIALIZED (
            SELECT n.id, n.activity_at
            FROM tidings.find_visible_by_reference(p_kind, p_recipient_id, scope, ref_types, p_ref_id) n
            WHERE n.place = status AND (p_is_read IS NULL OR n.is_read = p_is_read)
              AND tidings.matches_filters(n.category, n.type, n.priority, categories, types, p_priority))
        SELECT coalesce((SELECT i.version FROM tidings.inboxes i
                         WHERE i.recipient_id = p_recipient_id AND i.recipient_kind = p_kind), 0),
               counted.total, (SELECT v FROM tidings.notification_records v WHERE v.id = page.id)
        FROM (SELECT count(*) AS total FROM matching) counted LEFT JOIN (
            SELECT * FROM matching m
            WHERE (m.activity_at, m.id) < (coalesce(before_at AT TIME ZONE 'UTC', 'infinity'), coalesce(before_id, 0))
            ORDER BY m.activity_at DESC, m.id DESC OFFSET row_offset LIMIT row_limit) page ON true
        ORDER BY page.activity_at DESC, page.id DESC;
        RETURN;
    END IF;
    RETURN QUERY
    SELECT * FROM tidings.select_page(p_kind, p_recipient_id, scope, status, row_limit, row_offset, before_at, before_id,
                                      categories, types, p_priority, p_is_read);
END $$;

-- The unfiltered first page of each {kind, id, scope, row_limit} in `requests`, by its index from 1. A request that
-- requires tidings.open_inbox has no row. The access check and the page come from one snapshot.
CREATE OR REPLACE FUNCTION tidings.list_first_pages(requests jsonb)
RETURNS TABLE (request_index bigint, version bigint, total bigint, notification tidings.notification_records)
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    RETURN QUERY
    SELECT r.ordinality, page.*
    FROM ROWS FROM (jsonb_to_recordset(requests) AS (kind text, id text, scope text[], row_limit integer)) WITH ORDINALITY r,
         LATERAL (SELECT * FROM tidings.select_page(r.kind, r.id, r.scope, 'inbox', r.row_limit)
                  WHERE NOT (SELECT tidings.requires_access_check(s.is_stale, s.is_disabled, s.tokens_revoked_at)
                             FROM tidings.get_inbox_state(r.kind, r.id, r.scope, r.scope) s)
                  OFFSET 0) page;
END $$;

CREATE OR REPLACE FUNCTION tidings.find_visible_notification(
    p_kind text, p_recipient_id text, scope text[], notification_id bigint)
RETURNS SETOF tidings.notification_records LANGUAGE sql STABLE AS $$
    SELECT v.* FROM (SELECT * FROM tidings.notification_records WHERE id = notification_id OFFSET 0) v, tidings.kinds k
    WHERE v.recipient_kind = p_kind AND v.recipient_id = p_recipient_id AND k.kind = p_kind
      AND v.place NOT IN ('expired', 'hidden') AND tidings.is_visible(k, v.type, v.tenant, scope)
$$;

CREATE OR REPLACE FUNCTION tidings.get_notification(
    p_kind text, p_recipient_id text, issued_at float8, scope text[], notification_id bigint)
RETURNS SETOF tidings.notification_records LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    PERFORM tidings.open_inbox(p_kind, p_recipient_id, issued_at, scope);
    RETURN QUERY SELECT * FROM tidings.find_visible_notification(p_kind, p_recipient_id, scope, notification_id);
END $$;

-- For each element of `readers`, by its index from 1: the inbox's state, and the first change_limit changes after
-- after_version. A change that is pushed with its notifications has a row for each, and one outside the scope has only
-- its version. A null after_version yields the state only. issue_times are `iat` claims; if the inbox has a revocation,
-- valid_issue_times lists the unrevoked ones.
CREATE OR REPLACE FUNCTION tidings.list_changes(readers jsonb, change_limit integer)
RETURNS TABLE (reader_index bigint, state tidings.inbox_state, valid_issue_times float8[], change_version bigint,
               change text, ids bigint[], notification tidings.notification_records)
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    RETURN QUERY
    SELECT r.ordinality, s.state, s.valid_issue_times, c.version, c.change,
           CASE WHEN pushed.id IS NULL THEN c.ids ELSE ARRAY[pushed.id] END,
           (SELECT v FROM tidings.find_visible_notification(i.recipient_kind, i.recipient_id, r.scope, pushed.id) v)
    FROM ROWS FROM (jsonb_to_recordset(readers) AS (
        inbox_id bigint, scope text[], grants text[], after_version bigint, issue_times float8[])) WITH ORDINALITY r
    CROSS JOIN LATERAL (SELECT * FROM tidings.inboxes WHERE id = r.inbox_id OFFSET 0) i
    CROSS JOIN LATERAL (
        SELECT s AS state, CASE WHEN s.tokens_revoked_at IS NOT NULL THEN ARRAY(
                   SELECT issued_at FROM unnest(r.issue_times) issued_at
                   WHERE NOT tidings.is_token_revoked(issued_at, s.tokens_revoked_at)) END AS valid_issue_times
        FROM tidings.get_inbox_state(i.recipient_kind, i.recipient_id, r.scope, r.grants) s OFFSET 0) s
    LEFT JOIN LATERAL (
        SELECT c.version, CASE WHEN tidings.is_in_scope(c.tenant, r.scope) THEN c.change END AS change,
               CASE WHEN tidings.is_in_scope(c.tenant, r.scope) THEN c.ids END AS ids
        FROM tidings.changes c WHERE c.inbox_id = i.id AND c.version > r.after_version
        ORDER BY c.version LIMIT change_limit) c ON true
    LEFT JOIN LATERAL unnest(CASE WHEN c.change IN ('arrived', 'unarchived', 'unsnoozed', 'updated') THEN c.ids END) pushed (id)
        ON true;
END $$;
