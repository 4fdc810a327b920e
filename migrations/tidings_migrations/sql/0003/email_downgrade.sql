DROP TABLE tidings.unsubscribe_key;
ALTER TABLE tidings.inboxes DROP erased_at;
