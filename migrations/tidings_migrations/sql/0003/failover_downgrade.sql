-- These two functions remain, so that hosts can publish at revision 0002.
DO $$
BEGIN
    EXECUTE replace(pg_get_functiondef('tidings.wake_dispatcher()'::regprocedure) || ';'
                    || pg_get_functiondef('tidings.publish(text)'::regprocedure), 'idle_dispatcher', 'dispatcher_waiting');
END $$;
DROP SEQUENCE tidings.idle_dispatcher;
DROP TABLE tidings.database_identity;
ALTER TABLE tidings.kinds DROP min_version;
