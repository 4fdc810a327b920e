-- downgrade() drops the functions before this script, and recreates the functions and types of 0001 after it.

DO $$
DECLARE
    table_name text;
    has_rows boolean;
BEGIN
    FOREACH table_name IN ARRAY ARRAY['actor_events', 'pending_reads', 'scheduled_addresses'] LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM tidings.%I)', table_name) INTO has_rows;
        IF has_rows THEN
            RAISE 'tidings.% contains rows; a downgrade would lose them', table_name;
        END IF;
    END LOOP;
END $$;
DROP TABLE tidings.actor_events;
DROP TABLE tidings.issuer_clock_skews, tidings.login_throttle, tidings.webhook_suspensions;
ALTER TABLE tidings.webhook_calls DROP failed_at, DROP bumped_at;
ALTER TABLE tidings.notifications
    DROP stays_read, DROP prior_read_at, DROP prior_seen_at, DROP prior_archived_at, DROP prior_woken_at;
ALTER TABLE tidings.notification_actors DROP bumped_at, DROP expires_at, DROP published_at;

DROP TABLE tidings.pending_reads, tidings.scheduled_addresses, tidings.withdrawal_requests;
DROP INDEX tidings.announcements_by_event;
ALTER TABLE tidings.announcements ADD UNIQUE (event_id, kind);
ALTER TABLE tidings.kinds DROP has_uuid_ids;
DROP TABLE tidings.crash_counts;
ALTER TABLE tidings.events DROP queue;
ALTER INDEX tidings.events_by_state RENAME TO events_troubled;
ALTER TABLE tidings.chunks DROP queue;
CREATE INDEX chunks_in_turn ON tidings.chunks (position, id);

DROP TABLE tidings.redaction_queue;
ALTER TABLE tidings.events DROP CONSTRAINT events_no_version_mismatch;

DROP TABLE tidings.function_checksum;

DROP VIEW IF EXISTS tidings.notification_records;
DROP TYPE tidings.import_row, tidings.inbox_state, tidings.message, tidings.notification_delta, tidings.planned_delivery;
