-- Run with psql after restoring a snapshot of the disk, before starting Tidings.
-- Tidings detects every other kind of restore, and a failover, by itself.
-- Connected clients have inbox versions that the restored database would reuse for other changes.
-- Advancing every inbox past those versions makes each client resync.
\set ON_ERROR_STOP on
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = 0;
UPDATE tidings.inboxes SET version = version + 1000000000;
DELETE FROM tidings.changes;
COMMIT;
ANALYZE tidings.inboxes, tidings.notifications, tidings.deliveries, tidings.events;
