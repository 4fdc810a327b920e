-- A function's plans are made once and kept, often while the tables are nearly empty. These settings
-- leave the planner only the shapes that stay fast as they grow. They last for the call alone, so they
-- are safe behind a pooler, and functions called from these inherit them.
DO $$
DECLARE
    name text;
BEGIN
    -- Look every row up by an index.
    FOREACH name IN ARRAY ARRAY[
        'claim', 'due_work', 'deliver', 'record_change', 'recount_actors', 'settle', 'catch_up', 'open_inbox',
        'inbox_states', 'unread_by_category', 'page', 'item', 'feed', 'apply_mark', 'mark_one', 'mark_all', 'book_deletes',
        'withdraw', 'disown', 'import_rows']
    LOOP
        EXECUTE format(
            'ALTER FUNCTION tidings.%I SET plan_cache_mode = force_generic_plan SET jit = off'
            ' SET enable_seqscan = off SET enable_bitmapscan = off'
            ' SET enable_nestloop = on SET enable_hashjoin = off SET enable_mergejoin = off', name);
    END LOOP;
    -- These join sets that have no index, where a nested loop would be quadratic.
    FOREACH name IN ARRAY ARRAY['book', 'book_updates'] LOOP
        EXECUTE format(
            'ALTER FUNCTION tidings.%I SET plan_cache_mode = force_generic_plan SET jit = off SET work_mem = ''64MB'''
            ' SET enable_seqscan = on SET enable_nestloop = off SET enable_hashjoin = on', name);
    END LOOP;
END $$;

-- A host's role needs only GRANT EXECUTE on tidings.publish.
GRANT USAGE ON SCHEMA tidings TO PUBLIC;
REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA tidings FROM PUBLIC;
