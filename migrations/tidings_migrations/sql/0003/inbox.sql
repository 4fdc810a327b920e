CREATE TABLE tidings.muted_references (
    inbox_id   bigint NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    ref_type   text COLLATE "C" NOT NULL,
    ref_id     text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (inbox_id, tenant, ref_type, ref_id)
);
ALTER TABLE tidings.inboxes ADD has_muted_references boolean NOT NULL DEFAULT false;

DROP INDEX tidings.notifications_by_reference;
CREATE INDEX notifications_by_reference
    ON tidings.notifications (ref_id, ref_type, recipient_id, recipient_kind, id) WHERE ref_id IS NOT NULL;

INSERT INTO tidings.counters (inbox_id, place, type, category, priority, total, unread, unseen)
SELECT i.id, place, type, category, priority,
       count(*), count(*) FILTER (WHERE NOT is_read), count(*) FILTER (WHERE NOT is_read AND seen_at IS NULL)
FROM tidings.notifications n JOIN tidings.inboxes i USING (recipient_id, recipient_kind)
WHERE n.due_at IS NOT NULL AND place = 'snoozed' GROUP BY 1, 2, 3, 4, 5;
