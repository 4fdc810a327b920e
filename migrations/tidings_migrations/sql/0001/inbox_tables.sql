-- What SQL needs to know of each kind of recipient. Storing a catalog rewrites all but `announced`.
CREATE TABLE tidings.kinds (
    kind            text COLLATE "C" PRIMARY KEY,
    listed_types    text[] COLLATE "C" NOT NULL DEFAULT '{}',
    listed_are_open boolean NOT NULL,  -- whether the list names the types shown, or those hidden
    uses_directory  boolean NOT NULL DEFAULT true,  -- false when a host's query decides availability
    announced       bigint NOT NULL DEFAULT 0  -- the number of the latest announcement
);
INSERT INTO tidings.kinds (kind, listed_are_open)
VALUES ('user', false), ('account', false), ('personal_customer', true);

-- Every writer locks these rows first, ordered by (recipient_id, recipient_kind).
CREATE TABLE tidings.inboxes (
    id                bigint GENERATED ALWAYS AS IDENTITY (CACHE 32) PRIMARY KEY,
    recipient_kind    text COLLATE "C" NOT NULL,
    recipient_id      text COLLATE "C" NOT NULL,
    version           bigint NOT NULL DEFAULT 0,
    due_at            timestamptz,  -- nothing in it expires or wakes before this
    announced         bigint NOT NULL DEFAULT 0,  -- the last announcement copied in
    muted_categories  text[] COLLATE "C",
    muted_types       text[] COLLATE "C",
    tokens_revoked_at timestamptz,
    created_at        timestamptz NOT NULL DEFAULT now(),
    UNIQUE (recipient_id, recipient_kind)
) WITH (fillfactor = 50);  -- room for every row of a page to be updated in place by one fan-out
CREATE INDEX inboxes_due ON tidings.inboxes (due_at) WHERE due_at IS NOT NULL;

CREATE SEQUENCE tidings.notification_ids;

CREATE TABLE tidings.notifications (
    id              bigint PRIMARY KEY DEFAULT nextval('tidings.notification_ids'),
    recipient_kind  text COLLATE "C" NOT NULL,
    recipient_id    text COLLATE "C" NOT NULL,
    type            text COLLATE "C" NOT NULL,
    category        text COLLATE "C" NOT NULL,
    priority        text COLLATE "C" NOT NULL DEFAULT 'NORMAL',
    icon            text,
    title           text NOT NULL,
    body            text NOT NULL DEFAULT '',
    template_key    text,
    template_args   jsonb NOT NULL DEFAULT '{}',
    ref_type        text COLLATE "C",
    ref_id          text COLLATE "C",
    is_read         boolean NOT NULL GENERATED ALWAYS AS (read_at IS NOT NULL) STORED,
    read_at         timestamptz,
    seen_at         timestamptz,
    archived_at     timestamptz,
    snoozed_until   timestamptz,
    expired_at      timestamptz,
    swept_at        timestamptz,  -- when its expiry was taken out of the counters
    place           text COLLATE "C" NOT NULL GENERATED ALWAYS AS (
                        CASE WHEN swept_at >= expired_at THEN 'expired'
                             WHEN snoozed_until IS NOT NULL THEN 'snoozed'
                             WHEN archived_at IS NOT NULL THEN 'archive'
                             ELSE 'inbox' END) STORED,
    due_at          timestamptz GENERATED ALWAYS AS (
                        CASE WHEN swept_at >= expired_at THEN NULL
                             ELSE least(expired_at, snoozed_until) END) STORED,
    aggregation_key text COLLATE "C",
    actor_count     integer NOT NULL DEFAULT 0,
    actors          jsonb NOT NULL DEFAULT '[]',  -- the latest three, newest first
    last_actor_at   timestamptz,
    arrived_version bigint NOT NULL DEFAULT 0,  -- the inbox version at which it last came to the top
    activity_at     timestamptz NOT NULL DEFAULT now(),
    created_at      timestamptz NOT NULL DEFAULT now(),
    updated_at      timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT notifications_recipient CHECK (
        recipient_kind IN ('user', 'account', 'personal_customer') AND length(recipient_id) BETWEEN 1 AND 128),
    CONSTRAINT notifications_reference CHECK ((ref_type IS NULL) = (ref_id IS NULL)),
    CONSTRAINT notifications_read_state CHECK (read_at >= created_at)
);
ALTER SEQUENCE tidings.notification_ids OWNED BY tidings.notifications.id;
-- The included columns let a filter or a deep page skip rows without reading them.
CREATE INDEX notifications_in_order
    ON tidings.notifications (recipient_id, recipient_kind, place, activity_at, id)
    INCLUDE (type, category, priority, is_read);
CREATE UNIQUE INDEX notifications_aggregate
    ON tidings.notifications (recipient_id, recipient_kind, aggregation_key) WHERE aggregation_key IS NOT NULL;
CREATE INDEX notifications_due
    ON tidings.notifications (recipient_id, recipient_kind, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX notifications_by_age ON tidings.notifications (category, activity_at);
CREATE INDEX notifications_by_reference ON tidings.notifications (ref_id, ref_type, id) WHERE ref_id IS NOT NULL;

CREATE TABLE tidings.notification_actors (
    notification_id bigint NOT NULL,
    actor_kind      text COLLATE "C" NOT NULL,
    actor_id        text COLLATE "C" NOT NULL,
    name            text NOT NULL,
    avatar          text,
    args            jsonb,  -- in an aggregate: what it shows if this actor becomes the latest again
    events          integer NOT NULL DEFAULT 1,  -- the actor stays until all of these are withdrawn
    created_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (notification_id, actor_kind, actor_id)
);
CREATE INDEX notification_actors_by_actor ON tidings.notification_actors (actor_id);

-- Kept by type, because which types a kind may see follows the current catalog.
CREATE TABLE tidings.counters (
    inbox_id bigint NOT NULL,
    place    text COLLATE "C" NOT NULL,  -- 'inbox' or 'archive'
    type     text COLLATE "C" NOT NULL,
    category text COLLATE "C" NOT NULL,
    priority text COLLATE "C" NOT NULL,
    total    integer NOT NULL,
    unread   integer NOT NULL,
    unseen   integer NOT NULL,
    PRIMARY KEY (inbox_id, place, type, category, priority)
) WITH (fillfactor = 50);

-- One row per inbox version, without gaps, for a day or two: what sockets are told, live or on return.
CREATE TABLE tidings.changes (
    inbox_id   bigint NOT NULL,
    version    bigint NOT NULL,
    change     text NOT NULL,
    ids        bigint[],
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (inbox_id, version)
);
CREATE INDEX changes_by_age ON tidings.changes (created_at);
