ALTER TABLE tidings.notifications
    ADD stays_read        boolean NOT NULL DEFAULT false,
    ADD prior_read_at     timestamptz,
    ADD prior_seen_at     timestamptz,
    ADD prior_archived_at timestamptz,
    ADD prior_woken_at    timestamptz;

ALTER TABLE tidings.notification_actors ADD bumped_at timestamptz, ADD expires_at timestamptz, ADD published_at timestamptz;

CREATE TABLE tidings.actor_events (
    notification_id bigint NOT NULL,
    actor_kind      text COLLATE "C" NOT NULL,
    actor_id        text COLLATE "C" NOT NULL,
    id              bigint GENERATED ALWAYS AS IDENTITY,
    event_id        text COLLATE "C",
    name            text,
    avatar          text,
    args            jsonb,
    expires_at      timestamptz,
    bumped_at       timestamptz,
    published_at    timestamptz NOT NULL,
    PRIMARY KEY (notification_id, actor_kind, actor_id, id),
    FOREIGN KEY (notification_id, actor_kind, actor_id) REFERENCES tidings.notification_actors ON DELETE CASCADE
);
CREATE INDEX actor_events_by_publish_time ON tidings.actor_events (notification_id, actor_kind, actor_id, published_at, id);
