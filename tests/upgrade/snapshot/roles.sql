-- Run once as an administrator, in the database that will hold Tidings, before the first `tidings migrate`.
-- Give the two login roles passwords afterwards, with psql's \password.

-- Owns the schema. Only `tidings migrate` connects as this role.
CREATE ROLE tidings_owner LOGIN;
CREATE SCHEMA tidings AUTHORIZATION tidings_owner;

-- Every other process. It reads and writes rows, and can alter nothing.
CREATE ROLE tidings_runtime LOGIN;
ALTER DEFAULT PRIVILEGES FOR ROLE tidings_owner IN SCHEMA tidings
    GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO tidings_runtime;
ALTER DEFAULT PRIVILEGES FOR ROLE tidings_owner IN SCHEMA tidings
    GRANT USAGE, SELECT, UPDATE ON SEQUENCES TO tidings_runtime;
ALTER DEFAULT PRIVILEGES FOR ROLE tidings_owner IN SCHEMA tidings
    GRANT EXECUTE ON FUNCTIONS TO tidings_runtime;

-- Tidings sets this for its sessions where the server's default differs, but a pooler in transaction
-- mode does not keep a session's settings.
ALTER ROLE tidings_runtime SET default_transaction_isolation = 'read committed';

-- For the application's own role to join: GRANT tidings_host TO my_application.
CREATE ROLE tidings_host NOLOGIN;
