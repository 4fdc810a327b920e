DO $$
BEGIN
    IF EXISTS (SELECT FROM tidings.recipient_updates) THEN
        RAISE 'cannot downgrade: tidings.recipient_updates has reads or withdrawals of undelivered events';
    END IF;
END $$;
DROP TABLE tidings.recipient_updates;

DROP INDEX tidings.group_members_by_member;
CREATE INDEX group_members_by_member ON tidings.group_members (member_id, member_kind);
