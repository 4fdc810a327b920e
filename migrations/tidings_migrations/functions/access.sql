-- A recipient can list, count, change or be pushed a notification only if it is theirs, its type is visible to their
-- kind, it has not expired, and its tenant is in their scope. Parameters that would shadow a column have the prefix p_,
-- in every file.
--
-- `grants` lists the tenants of a token's claim, and `scope` those of them that a request selects. Both are null for
-- the server API, which has access to all tenants.

-- A tenant of null or '' is none, which is in every scope.
CREATE OR REPLACE FUNCTION tidings.is_in_scope(tenant text, scope text[]) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(tenant, '') = '' OR scope IS NULL OR tenant = ANY (scope)
$$;

CREATE OR REPLACE FUNCTION tidings.is_type_visible(kind tidings.kinds, type text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (type = ANY (kind.listed_types)) = kind.listed_are_open
$$;

-- The visibility rule, for a row of the recipient's notifications or counters.
CREATE OR REPLACE FUNCTION tidings.is_visible(kind tidings.kinds, type text, tenant text, scope text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT tidings.is_type_visible(kind, type) AND tidings.is_in_scope(tenant, scope)
$$;

-- One row. A disabled or deleted recipient has no access and receives nothing. An account that is 'missing' from the
-- directory receives only announcements; the other kinds need no entry ('unlisted'). uses_directory is that of
-- tidings.kinds: if it is false, a host query decides. The planner inlines this, so only a column in use costs a lookup.
CREATE OR REPLACE FUNCTION tidings.get_availability(p_kind text, p_recipient_id text, uses_directory boolean DEFAULT true)
RETURNS TABLE (status text, is_disabled boolean, is_unavailable boolean) LANGUAGE sql STABLE AS $$
    SELECT status, uses_directory AND status IN ('disabled', 'deleted'),
           uses_directory AND status IN ('disabled', 'deleted', 'missing')
    FROM (SELECT coalesce((SELECT CASE WHEN deleted THEN 'deleted' WHEN enabled THEN 'enabled' ELSE 'disabled' END
                           FROM tidings.recipients WHERE id = p_recipient_id AND kind = p_kind),
                          CASE p_kind WHEN 'account' THEN 'missing' ELSE 'unlisted' END)) directory (status)
$$;

-- Any revocation covers a token without `iat`, whose issued_at is null.
CREATE OR REPLACE FUNCTION tidings.is_token_revoked(issued_at float8, revoked_at timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (coalesce(issued_at, '-Infinity') <= extract(epoch FROM revoked_at)) IS TRUE
$$;

-- One row, also for a recipient who has no inbox yet.
CREATE OR REPLACE FUNCTION tidings.get_inbox_state(
    p_kind text, p_recipient_id text, scope text[] DEFAULT '{}', grants text[] DEFAULT '{}')
RETURNS SETOF tidings.inbox_state LANGUAGE sql STABLE AS $$
    SELECT i.id, coalesce(i.version, 0), coalesce(counts.unread, 0), coalesce(counts.unseen, 0),
           coalesce(i.due_at <= statement_timestamp() OR i.version < k.min_version, false)
               OR coalesce(i.announced, 0) < k.announced
               OR CASE WHEN k.tenant_announced > 0 AND grants <> '{}'
                       THEN tidings.find_stale_tenants(p_kind, i.id, grants) <> '{}' ELSE false END,
           availability.is_disabled, i.tokens_revoked_at, counts.unread_by_tenant, counts.has_other_tenants IS TRUE
    FROM tidings.kinds k CROSS JOIN tidings.get_availability(p_kind, p_recipient_id, k.uses_directory) availability
    LEFT JOIN LATERAL (
        SELECT * FROM tidings.inboxes WHERE recipient_id = p_recipient_id AND recipient_kind = p_kind OFFSET 0) i ON true
    -- An outer join, which the planner removes if no count is used.
    LEFT JOIN LATERAL (
        SELECT sum(unread) FILTER (WHERE tidings.is_in_scope(tenant, scope))::bigint AS unread,
               sum(unseen) FILTER (WHERE tidings.is_in_scope(tenant, scope))::bigint AS unseen,
               jsonb_object_agg(tenant, unread) FILTER (WHERE tenant <> '' AND tidings.is_in_scope(tenant, grants))
                   AS unread_by_tenant,
               bool_or(NOT tidings.is_in_scope(tenant, grants)) AS has_other_tenants
        FROM (SELECT tenant, sum(unread) AS unread, sum(unseen) AS unseen FROM tidings.counters
              WHERE inbox_id = i.id AND place = 'inbox' AND tidings.is_type_visible(k, type) GROUP BY tenant) by_tenant) counts
        ON true
    WHERE k.kind = p_kind
$$;

-- Whether tidings.open_inbox could reject a caller or change the inbox, given these fields of its inbox_state.
CREATE OR REPLACE FUNCTION tidings.requires_access_check(is_stale boolean, is_disabled boolean, revoked_at timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT is_stale OR is_disabled OR revoked_at IS NOT NULL
$$;

-- The state of each {kind, id, scope, grants} in `recipients`, in the same order, without the access check.
CREATE OR REPLACE FUNCTION tidings.list_inbox_states(recipients jsonb) RETURNS SETOF tidings.inbox_state LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    RETURN QUERY
    SELECT s.*
    FROM ROWS FROM (jsonb_to_recordset(recipients) AS (kind text, id text, scope text[], grants text[])) WITH ORDINALITY r,
         tidings.get_inbox_state(r.kind, r.id, r.scope, r.grants) s
    ORDER BY r.ordinality;
END $$;

-- Locks the inboxes, creating them if necessary, and applies what makes them stale. Announcements are not copied for a
-- disabled recipient, who would miss them after being enabled again.
CREATE OR REPLACE FUNCTION tidings.refresh_recipients(kinds text[], recipient_ids text[], grants text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tidings.lock_inboxes(kinds, recipient_ids);
    PERFORM tidings.refresh_inboxes(array_agg(i.id), with_announcements => NOT a.is_disabled),
            tidings.copy_tenant_announcements(
                jsonb_agg(jsonb_build_object('inbox_id', i.id, 'grants', grants)) FILTER (WHERE NOT a.is_disabled))
    FROM (SELECT DISTINCT * FROM unnest(kinds, recipient_ids)) r (kind, id)
    JOIN tidings.kinds k ON k.kind = r.kind, tidings.get_availability(r.kind, r.id, k.uses_directory) a,
    LATERAL (SELECT id FROM tidings.inboxes WHERE recipient_id = r.id AND recipient_kind = r.kind OFFSET 0) i
    GROUP BY a.is_disabled;
END $$;

-- The access check of every read, write and socket. Raises TD401 for a revoked token and TD403 for a disabled
-- recipient, and refreshes a stale inbox. In the usual case it runs one statement and takes no lock.
-- The server API's issued_at is infinity, which no token can have. Neither error applies to it.
-- Only a count needs `grants`, for unread_by_tenant; null means the same as `scope`.
CREATE OR REPLACE FUNCTION tidings.open_inbox(
    p_kind text, p_recipient_id text, issued_at float8, scope text[] DEFAULT '{}', grants text[] DEFAULT NULL,
    create_if_missing boolean DEFAULT false)
RETURNS tidings.inbox_state LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    state tidings.inbox_state;
BEGIN
    grants := coalesce(grants, scope);
    SELECT * INTO state FROM tidings.get_inbox_state(p_kind, p_recipient_id, scope, grants);
    IF tidings.is_token_revoked(issued_at, state.tokens_revoked_at) THEN
        RAISE 'this token was revoked' USING ERRCODE = 'TD401';
    ELSIF state.is_disabled AND issued_at IS DISTINCT FROM 'Infinity' THEN
        RAISE 'this recipient is disabled or deleted' USING ERRCODE = 'TD403';
    ELSIF state.is_stale OR (create_if_missing AND state.inbox_id IS NULL) THEN
        PERFORM tidings.refresh_recipients(ARRAY[p_kind], ARRAY[p_recipient_id], grants);
        SELECT * INTO state FROM tidings.get_inbox_state(p_kind, p_recipient_id, scope, grants);
    END IF;
    RETURN state;
END $$;
