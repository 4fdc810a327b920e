CREATE TABLE tidings.outbox_summaries (
    key_name text COLLATE "C" NOT NULL,
    first_id bigint NOT NULL,
    last_id  bigint NOT NULL,
    hashes   bytea NOT NULL,
    PRIMARY KEY (key_name, last_id)
);
