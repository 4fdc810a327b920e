CREATE TABLE tidings.outbox_watermark (
    min_id       bigint PRIMARY KEY,
    settled_id   bigint NOT NULL,
    allocated_id bigint NOT NULL,
    writers      text[] NOT NULL
);
INSERT INTO tidings.outbox_watermark VALUES (0, 0, 0, '{}');
