CREATE TYPE tidings.notification_delta AS (
    sign            integer,
    id              bigint,
    recipient_kind  text COLLATE "C",
    recipient_id    text COLLATE "C",
    place           text COLLATE "C",
    type            text COLLATE "C",
    category        text COLLATE "C",
    priority        text COLLATE "C",
    is_read         boolean,
    is_seen         boolean,
    due_at          timestamptz,
    arrived_version bigint,
    change          text COLLATE "C"
);

CREATE TYPE tidings.message AS (
    event_id        text COLLATE "C",
    type            text COLLATE "C",
    category        text COLLATE "C",
    priority        text,
    icon            text,
    title           text,
    body            text,
    args            jsonb,
    ref_type        text,
    ref_id          text,
    expires_at      timestamptz,
    actor           jsonb,
    aggregation_key text COLLATE "C",
    mutable         boolean,
    webhooks        jsonb,
    announced_at    timestamptz,
    once_per_actor  boolean,
    is_read         boolean,
    record_id       bigint,
    is_scheduled    boolean,
    published_at    timestamptz
);

CREATE TYPE tidings.planned_delivery AS (
    message_index   integer,
    message         tidings.message,
    recipient_kind  text COLLATE "C",
    recipient_id    text COLLATE "C",
    inbox_id        bigint,
    inbox_version   bigint,
    arrived_at      timestamptz,
    actor_kind      text COLLATE "C",
    actor_id        text COLLATE "C",
    prior_outcome   text,
    outcome         text,
    notification_id bigint,
    is_arrival      boolean,
    is_known_actor  boolean
);

CREATE TYPE tidings.inbox_state AS (
    inbox_id          bigint,
    version           bigint,
    unread            bigint,
    unseen            bigint,
    is_stale          boolean,
    is_disabled       boolean,
    tokens_revoked_at timestamptz
);

CREATE TYPE tidings.import_row AS (
    line            bigint,
    event_id        text COLLATE "C",
    recipient_kind  text COLLATE "C",
    recipient_id    text COLLATE "C",
    type            text COLLATE "C",
    category        text,
    priority        text,
    icon            text,
    title           text,
    body            text,
    args            jsonb,
    ref_type        text,
    ref_id          text,
    actors          jsonb,
    actor_count     integer,
    aggregation_key text COLLATE "C",
    read_at         timestamptz,
    seen_at         timestamptz,
    archived_at     timestamptz,
    expires_at      timestamptz,
    activity_at     timestamptz,
    created_at      timestamptz,
    once_per_actor  boolean,
    inbox_id        bigint,
    inbox_version   bigint,
    outcome         text,
    notification_id bigint
);
