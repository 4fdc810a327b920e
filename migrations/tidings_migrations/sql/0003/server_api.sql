CREATE TABLE tidings.recipient_updates (
    event_id       text COLLATE "C" NOT NULL,
    record_id      bigint NOT NULL,
    recipient_kind text COLLATE "C" NOT NULL,
    recipient_id   text COLLATE "C" NOT NULL,
    is_withdrawn   boolean NOT NULL,
    PRIMARY KEY (event_id, record_id, recipient_kind, recipient_id)
);

DROP INDEX tidings.group_members_by_member;
CREATE INDEX group_members_by_member ON tidings.group_members (member_id, member_kind, group_kind, group_id);
