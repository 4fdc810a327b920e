-- After a failover or a restore, clients may hold inbox versions that this database would reuse for other changes.
-- If the database is not the one that was last seen, this raises kinds.min_version above every earlier version. Each inbox
-- is then stale, jumps to that version when it is next read, and its clients resync. Returns whether it did so.
CREATE OR REPLACE FUNCTION tidings.detect_restore() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    timeline text;
    current_identity text;
BEGIN
    BEGIN
        timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN feature_not_supported OR object_not_in_prerequisite_state OR insufficient_privilege THEN
        NULL;  -- a managed server without WAL functions
    END;
    -- A promotion or a point-in-time recovery starts a timeline, and pg_restore creates the table again.
    SELECT concat_ws(':', system_identifier, timeline, d.oid, 'tidings.inboxes'::regclass::oid) INTO current_identity
    FROM pg_control_system(), pg_database d WHERE d.datname = current_database();
    IF EXISTS (SELECT FROM tidings.database_identity WHERE identity = current_identity) THEN
        RETURN false;
    END IF;
    UPDATE tidings.database_identity SET identity = current_identity WHERE identity <> current_identity;
    IF NOT FOUND THEN
        INSERT INTO tidings.database_identity (identity) VALUES (current_identity) ON CONFLICT DO NOTHING;
        RETURN false;
    END IF;
    -- Microseconds advance faster than any inbox's version, and are exact as a JavaScript number.
    UPDATE tidings.kinds SET min_version = extract(epoch FROM clock_timestamp()) * 1000000;
    RETURN true;
END $$;
