-- Run once with psql, in the database that will contain the Tidings schema, before the first `tidings migrate`.
-- It needs a superuser, or the database's owner with CREATEROLE. An error rolls back all changes.
-- Afterwards, set passwords for the two login roles, with psql's \password.
\set ON_ERROR_STOP on
BEGIN;

-- Roles belong to the whole server, so another database may have created them already.
DO $$
BEGIN
    -- Owns the schema. Only `tidings migrate` connects as this role.
    IF to_regrole('tidings_owner') IS NULL THEN
        CREATE ROLE tidings_owner LOGIN;
    END IF;
    -- Every other process. It reads and writes rows, and has no DDL privileges.
    IF to_regrole('tidings_runtime') IS NULL THEN
        CREATE ROLE tidings_runtime LOGIN;
    END IF;
    -- A group role for the host application: GRANT tidings_host TO my_application.
    IF to_regrole('tidings_host') IS NULL THEN
        CREATE ROLE tidings_host NOLOGIN;
    END IF;

    -- Creating or restoring objects for a role requires membership in it, except for a superuser.
    IF NOT pg_has_role('tidings_owner', 'USAGE') THEN
        GRANT tidings_owner TO CURRENT_USER;
    END IF;
    -- The default CONNECT privilege of PUBLIC may have been revoked.
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO tidings_owner, tidings_runtime', current_database());
END $$;

CREATE SCHEMA tidings AUTHORIZATION tidings_owner;

SET LOCAL ROLE tidings_owner;
ALTER DEFAULT PRIVILEGES IN SCHEMA tidings GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO tidings_runtime;
ALTER DEFAULT PRIVILEGES IN SCHEMA tidings GRANT USAGE, SELECT, UPDATE ON SEQUENCES TO tidings_runtime;
ALTER DEFAULT PRIVILEGES IN SCHEMA tidings GRANT EXECUTE ON FUNCTIONS TO tidings_runtime;

COMMIT;
