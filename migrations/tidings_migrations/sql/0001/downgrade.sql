DO $$
DECLARE
    object record;
    holds_rows boolean;
BEGIN
    -- The first two hold only what `tidings migrate` writes again.
    FOR object IN
        SELECT format('tidings.%I', tablename) AS name FROM pg_tables
        WHERE schemaname = 'tidings' AND tablename NOT IN ('kinds', 'catalog', 'alembic_version', 'ending_watermark')
        ORDER BY tablename <> 'notifications', tablename
    LOOP
        EXECUTE format('LOCK TABLE %s', object.name);
        EXECUTE format('SELECT EXISTS (SELECT FROM %s)', object.name) INTO holds_rows;
        IF holds_rows THEN
            RAISE '% holds rows; a downgrade would lose them', object.name;
        END IF;
    END LOOP;

    FOR object IN SELECT oid::regprocedure AS name FROM pg_proc WHERE pronamespace = 'tidings'::regnamespace LOOP
        EXECUTE format('DROP FUNCTION %s CASCADE', object.name);
    END LOOP;
    DROP VIEW tidings.items;
    DROP TYPE tidings.move, tidings.step, tidings.message, tidings.inbox_state, tidings.import_row;
    DROP SEQUENCE tidings.dispatcher_waiting;
    FOR object IN SELECT tablename FROM pg_tables WHERE schemaname = 'tidings' AND tablename <> 'alembic_version' LOOP
        EXECUTE format('DROP TABLE tidings.%I', object.tablename);
    END LOOP;
END $$;
