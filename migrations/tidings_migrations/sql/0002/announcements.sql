ALTER TABLE tidings.announcements DROP CONSTRAINT announcements_event_id_kind_key;
CREATE INDEX announcements_by_event ON tidings.announcements (event_id, kind, number);
