-- Run with psql as tidings_owner, after the first `tidings migrate`. It is idempotent.
\set ON_ERROR_STOP on
BEGIN;

GRANT EXECUTE ON FUNCTION tidings.publish(text), tidings.publish(jsonb) TO tidings_host;

-- The catalog contains SQL that Tidings executes, so only `tidings migrate` may change it.
REVOKE INSERT, UPDATE, DELETE ON tidings.catalog FROM tidings_runtime;
-- `tidings migrate` reads these tables to determine what to install.
REVOKE INSERT, UPDATE, DELETE ON tidings.alembic_version, tidings.function_checksum FROM tidings_runtime;

-- Dispatchers vacuum the outbox after every 20,000 events. Before Postgres 17 only the table's owner can,
-- so the server logs a warning and autovacuum does the work.
DO $$
BEGIN
    IF current_setting('server_version_num')::integer >= 170000 THEN
        EXECUTE 'GRANT MAINTAIN ON tidings.outbox TO tidings_runtime';
    END IF;
END $$;

COMMIT;
