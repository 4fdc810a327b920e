DO $$
DECLARE
    table_name text;
    has_rows boolean;
BEGIN
    FOREACH table_name IN ARRAY ARRAY['notifications', 'events', 'announcements', 'inbox_tenants'] LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM tidings.%I WHERE tenant IS NOT NULL)', table_name) INTO has_rows;
        IF has_rows THEN
            RAISE 'tidings.% contains rows with a tenant; delete each tenant before a downgrade', table_name;
        END IF;
    END LOOP;
END $$;

ALTER TYPE tidings.import_row DROP ATTRIBUTE tenant;
ALTER TYPE tidings.inbox_state DROP ATTRIBUTE unread_by_tenant, DROP ATTRIBUTE has_other_tenants;
ALTER TYPE tidings.notification_delta DROP ATTRIBUTE tenant;
ALTER TYPE tidings.message DROP ATTRIBUTE tenant;

DROP TABLE tidings.inbox_tenants;
ALTER TABLE tidings.inboxes DROP tenant_announced;
ALTER TABLE tidings.kinds DROP tenant_announced;
ALTER TABLE tidings.announcements DROP tenant;
ALTER TABLE tidings.scheduled_addresses DROP tenant;
ALTER TABLE tidings.deliveries DROP tenant;
ALTER TABLE tidings.events DROP tenant;

UPDATE tidings.changes SET change = 'resync', ids = NULL WHERE tenant IS NOT NULL;
ALTER TABLE tidings.changes DROP tenant;
DELETE FROM tidings.counters WHERE tenant <> '';
ALTER TABLE tidings.counters DROP tenant, ADD PRIMARY KEY (inbox_id, place, type, category, priority);

ALTER TABLE tidings.notifications DROP tenant;
CREATE INDEX notifications_in_order
    ON tidings.notifications (recipient_id, recipient_kind, place, activity_at, id)
    INCLUDE (type, category, priority, is_read);
