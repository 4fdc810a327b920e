CREATE TABLE tidings.outbox_receipts (
    source_row_id bigint NOT NULL,
    created_at    timestamptz NOT NULL,
    event_id      text COLLATE "C" NOT NULL,
    PRIMARY KEY (source_row_id, created_at, event_id)
);
