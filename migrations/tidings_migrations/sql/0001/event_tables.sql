-- Committed events that no dispatcher has taken yet. Hosts write here, so nothing they send is
-- indexed or checked: a constraint could block or abort their transaction.
CREATE TABLE tidings.outbox (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event_id   text COLLATE "C" NOT NULL,
    body       text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 1000,
    vacuum_truncate = false  -- truncating takes a lock that hosts would wait for
);

-- One row per send that has left the outbox. Sends of one event_id share a trace.
CREATE TABLE tidings.events (
    event_id    text COLLATE "C" NOT NULL,
    id          bigint NOT NULL,  -- the id it had in the outbox
    type        text,
    event_type  text,
    state       text NOT NULL
                CHECK (state IN ('pending', 'scheduled', 'done', 'rejected', 'failed', 'cancelled')),
    resolution  text,
    reason      text,
    body        text,
    actor_id    text COLLATE "C",
    attempts    integer NOT NULL DEFAULT 0,
    run_at      timestamptz,  -- when a scheduled send or a retry is due
    created_at  timestamptz NOT NULL,
    finished_at timestamptz,
    PRIMARY KEY (event_id, id)
);
CREATE INDEX events_due ON tidings.events (state, run_at, id) WHERE run_at IS NOT NULL;
CREATE INDEX events_troubled ON tidings.events (state, id) WHERE state IN ('pending', 'rejected', 'failed');
CREATE INDEX events_by_actor ON tidings.events (actor_id) WHERE actor_id IS NOT NULL;
CREATE INDEX events_by_age ON tidings.events ((body IS NULL), finished_at);

-- The recipients of a large send, resolved once and then delivered a chunk at a time by any worker.
CREATE TABLE tidings.chunks (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event_id text COLLATE "C" NOT NULL,
    send_id  bigint NOT NULL,
    position integer NOT NULL,
    members  jsonb NOT NULL,  -- [[kind, id, outcome decided already or null], ...]
    attempts integer NOT NULL DEFAULT 0,
    run_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX chunks_in_turn ON tidings.chunks (position, id);
CREATE INDEX chunks_by_send ON tidings.chunks (event_id, send_id);

-- The ledger: the idempotency key, the trace, and what a withdrawal follows. It outlives the notification.
CREATE TABLE tidings.deliveries (
    event_id        text COLLATE "C" NOT NULL,
    recipient_kind  text COLLATE "C" NOT NULL,
    recipient_id    text COLLATE "C" NOT NULL,
    inbox_id        bigint NOT NULL,
    type            text NOT NULL,
    outcome         text NOT NULL,  -- 'unavailable' alone leaves the key unused
    in_conflict     boolean NOT NULL DEFAULT false,  -- the latest send had another type
    notification_id bigint,
    actor_kind      text COLLATE "C",
    actor_id        text COLLATE "C",
    created_at      timestamptz NOT NULL DEFAULT now(),
    is_imported     boolean NOT NULL DEFAULT false,  -- it has no send to be forgotten with
    PRIMARY KEY (event_id, recipient_kind, recipient_id)
);
CREATE INDEX deliveries_by_inbox ON tidings.deliveries (inbox_id, notification_id);
CREATE INDEX deliveries_by_actor ON tidings.deliveries (actor_id) WHERE actor_id IS NOT NULL;
CREATE INDEX deliveries_imported ON tidings.deliveries (created_at) WHERE is_imported;

-- An event for everyone of a kind. Each inbox copies it in when its owner next looks.
CREATE TABLE tidings.announcements (
    kind       text COLLATE "C" NOT NULL,
    number     bigint NOT NULL,  -- in commit order
    event_id   text COLLATE "C" NOT NULL,
    message    jsonb,  -- as tidings.deliver takes it; null once withdrawn
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (kind, number),
    UNIQUE (event_id, kind)
);

CREATE TABLE tidings.webhook_calls (
    id              uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    webhook         text NOT NULL,
    event_id        text COLLATE "C" NOT NULL,
    notification_id bigint NOT NULL,
    only_if_unread  boolean NOT NULL,
    attempts        integer NOT NULL DEFAULT 0,
    run_at          timestamptz,  -- null once it has been given up
    failure         text,
    created_at      timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX webhook_calls_due ON tidings.webhook_calls (webhook, run_at);
-- An aggregate that keeps growing while unread is worth one reminder at a time.
CREATE UNIQUE INDEX webhook_calls_one_reminder ON tidings.webhook_calls (notification_id, webhook)
    WHERE only_if_unread AND run_at IS NOT NULL;
