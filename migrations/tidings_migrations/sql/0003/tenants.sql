ALTER TABLE tidings.notifications ADD tenant text COLLATE "C";
CREATE INDEX notifications_by_tenant ON tidings.notifications (tenant) WHERE tenant IS NOT NULL;
DROP INDEX tidings.notifications_in_order;
CREATE INDEX notifications_in_order
    ON tidings.notifications (recipient_id, recipient_kind, place, coalesce(tenant, ''), activity_at, id)
    INCLUDE (type, category, priority, is_read, tenant);

ALTER TABLE tidings.counters ADD tenant text COLLATE "C" NOT NULL DEFAULT '',
    DROP CONSTRAINT counters_pkey, ADD PRIMARY KEY (inbox_id, place, tenant, type, category, priority);
ALTER TABLE tidings.changes ADD tenant text COLLATE "C";

ALTER TABLE tidings.events ADD tenant text COLLATE "C";
CREATE INDEX events_by_tenant ON tidings.events (tenant) WHERE tenant IS NOT NULL;
ALTER TABLE tidings.deliveries ADD tenant text COLLATE "C";
CREATE INDEX deliveries_by_tenant ON tidings.deliveries (tenant) WHERE tenant IS NOT NULL;
ALTER TABLE tidings.scheduled_addresses ADD tenant text COLLATE "C";

ALTER TABLE tidings.announcements ADD tenant text COLLATE "C";
CREATE INDEX announcements_by_tenant ON tidings.announcements (coalesce(tenant, ''), kind, number);
ALTER TABLE tidings.kinds ADD tenant_announced bigint NOT NULL DEFAULT 0;
ALTER TABLE tidings.inboxes ADD tenant_announced bigint;

CREATE TABLE tidings.inbox_tenants (
    inbox_id         bigint NOT NULL REFERENCES tidings.inboxes ON DELETE CASCADE,
    tenant           text COLLATE "C" NOT NULL,
    announced        bigint,
    muted_categories text[] COLLATE "C",
    muted_types      text[] COLLATE "C",
    PRIMARY KEY (inbox_id, tenant)
);
CREATE INDEX inbox_tenants_by_tenant ON tidings.inbox_tenants (tenant, inbox_id);
CREATE INDEX counters_by_tenant ON tidings.counters (tenant) WHERE tenant <> '';

ALTER TYPE tidings.message ADD ATTRIBUTE tenant text COLLATE "C";
ALTER TYPE tidings.notification_delta ADD ATTRIBUTE tenant text COLLATE "C";
ALTER TYPE tidings.inbox_state ADD ATTRIBUTE unread_by_tenant jsonb, ADD ATTRIBUTE has_other_tenants boolean;
ALTER TYPE tidings.import_row ADD ATTRIBUTE tenant text COLLATE "C";
