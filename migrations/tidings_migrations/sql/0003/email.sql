-- Authenticates the tokens in unsubscribe links. Unlike a setting, every process has it, and it is never rotated.
CREATE TABLE tidings.unsubscribe_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    key      bytea NOT NULL
);
-- gen_random_uuid() is the only strong random source that needs no extension. Each value has 122 random bits.
INSERT INTO tidings.unsubscribe_key (key)
VALUES (sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())));

ALTER TABLE tidings.inboxes ADD erased_at timestamptz;
