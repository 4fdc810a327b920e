DO $$
BEGIN
    IF EXISTS (SELECT FROM tidings.muted_references) THEN
        RAISE 'tidings.muted_references contains rows; a downgrade would lose them';
    END IF;
END $$;
DROP TABLE tidings.muted_references;
ALTER TABLE tidings.inboxes DROP has_muted_references;

DROP INDEX tidings.notifications_by_reference;
CREATE INDEX notifications_by_reference ON tidings.notifications (ref_id, ref_type, id) WHERE ref_id IS NOT NULL;

DELETE FROM tidings.counters WHERE place = 'snoozed';
UPDATE tidings.notifications SET archived_at = NULL, prior_archived_at = NULL WHERE due_at IS NOT NULL AND place = 'snoozed';
UPDATE tidings.changes SET change = 'resync', ids = NULL WHERE change = 'unsnoozed';
