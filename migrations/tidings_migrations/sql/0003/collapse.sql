CREATE TABLE tidings.collapse_keys (
    inbox_id        bigint NOT NULL,
    key             text COLLATE "C" NOT NULL,
    tenant          text COLLATE "C" NOT NULL,
    notification_id bigint,
    event_id        text COLLATE "C" NOT NULL,
    record_id       bigint NOT NULL,
    updated_at      timestamptz NOT NULL DEFAULT now(),
    arrival_event_id text COLLATE "C",
    PRIMARY KEY (inbox_id, key, tenant)
);
CREATE INDEX collapse_keys_by_notification ON tidings.collapse_keys (notification_id);

CREATE TABLE tidings.throttle_entries (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    inbox_id       bigint NOT NULL,
    key            text COLLATE "C" NOT NULL,
    published_at   timestamptz NOT NULL,
    window_ends_at timestamptz NOT NULL,
    tenant         text COLLATE "C"
);
CREATE INDEX throttle_entries_by_key ON tidings.throttle_entries (inbox_id, key, published_at);
CREATE INDEX throttle_entries_by_age ON tidings.throttle_entries (window_ends_at);

ALTER TYPE tidings.message
    ADD ATTRIBUTE collapse_key text COLLATE "C", ADD ATTRIBUTE is_silent boolean,
    ADD ATTRIBUTE throttle_key text COLLATE "C", ADD ATTRIBUTE throttle_limit integer,
    ADD ATTRIBUTE throttle_seconds float8;
