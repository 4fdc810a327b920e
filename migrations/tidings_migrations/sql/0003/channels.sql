-- The delivery queue: one row per event, recipient and channel, kept for 30 days after it has finished.
-- A digest has a row of its own while it is being sent, which passes its final state to its members.
CREATE TABLE tidings.channel_deliveries (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    inbox_id        bigint NOT NULL,
    notification_id bigint,
    digest_id       bigint,  -- the id of the digest that is sending it
    created_at      timestamptz NOT NULL DEFAULT now(),
    due_at          timestamptz NOT NULL DEFAULT now(),  -- when `after` has elapsed, whatever the preferences
    run_at          timestamptz,  -- null once finished, and while digest_id is set
    bumped_at       timestamptz,  -- of the delivery that enqueued it, comparable with notifications.last_actor_at
    finished_at     timestamptz,
    message_id      uuid,  -- set before the first attempt
    attempts        integer NOT NULL DEFAULT 0,  -- failed ones
    is_deferred     boolean NOT NULL DEFAULT false,  -- until a digest is due or quiet hours end
    channel         text COLLATE "C" NOT NULL,  -- 'email', 'web_push', 'chat' or 'webhook:NAME'
    trigger         text COLLATE "C" NOT NULL,  -- 'delivered', 'unread', 'action' or 'digest'
    state           text COLLATE "C" NOT NULL DEFAULT 'pending',  -- or 'sent', 'failed', 'skipped', 'no_address'
    reason          text,  -- why it waits or was skipped, or its latest failure
    event_id        text COLLATE "C",  -- null for a digest
    type            text COLLATE "C",
    tenant          text COLLATE "C",
    payload         jsonb  -- of an action, until it is sent
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX channel_deliveries_due ON tidings.channel_deliveries (channel, is_deferred, run_at) WHERE run_at IS NOT NULL;
-- An unread aggregate has at most one pending reminder per channel, however often it is bumped.
CREATE UNIQUE INDEX channel_deliveries_one_reminder ON tidings.channel_deliveries (notification_id, channel)
    WHERE trigger = 'unread' AND state = 'pending';
CREATE INDEX channel_deliveries_by_inbox ON tidings.channel_deliveries (inbox_id, event_id);
CREATE INDEX channel_deliveries_deferred ON tidings.channel_deliveries (inbox_id, channel)
    WHERE is_deferred AND state = 'pending';
CREATE INDEX channel_deliveries_by_digest ON tidings.channel_deliveries (digest_id) WHERE digest_id IS NOT NULL;
CREATE INDEX channel_deliveries_finished ON tidings.channel_deliveries (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX channel_deliveries_failed ON tidings.channel_deliveries (channel, finished_at) WHERE state = 'failed';
CREATE INDEX channel_deliveries_by_tenant ON tidings.channel_deliveries (tenant) WHERE tenant IS NOT NULL;

-- The messages that count against a channel's rate_limit until expires_at.
CREATE TABLE tidings.channel_usage (
    channel       text COLLATE "C" NOT NULL,
    expires_at    timestamptz NOT NULL,
    message_count integer NOT NULL,
    PRIMARY KEY (channel, expires_at)
);

-- The address that a channel's provider rejected permanently.
CREATE TABLE tidings.suppressed_addresses (
    inbox_id     bigint NOT NULL,
    channel      text COLLATE "C" NOT NULL,
    address_hash bytea NOT NULL,  -- SHA-256
    reason       text,
    created_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (inbox_id, channel)
);

-- A call whose notification no longer exists has no inbox. It is skipped when it is claimed.
INSERT INTO tidings.channel_deliveries (
    inbox_id, notification_id, created_at, due_at, run_at, bumped_at, finished_at, message_id, attempts, channel,
    trigger, state, reason, event_id, type)
SELECT coalesce(i.id, 0), c.notification_id, c.created_at, coalesce(c.run_at, c.created_at), c.run_at, c.bumped_at,
       CASE WHEN c.run_at IS NULL THEN coalesce(c.failed_at, c.created_at) END, c.id, c.attempts, 'webhook:' || c.webhook,
       CASE WHEN c.only_if_unread THEN 'unread' ELSE 'delivered' END,
       CASE WHEN c.run_at IS NULL THEN 'failed' ELSE 'pending' END, c.failure, c.event_id, n.type
FROM tidings.webhook_calls c
LEFT JOIN (tidings.notifications n JOIN tidings.inboxes i USING (recipient_id, recipient_kind)) ON n.id = c.notification_id
ORDER BY c.created_at;
DROP TABLE tidings.webhook_calls;

ALTER TABLE tidings.webhook_suspensions RENAME TO channel_suspensions;
ALTER TABLE tidings.channel_suspensions RENAME webhook TO channel;
ALTER INDEX tidings.webhook_suspensions_pkey RENAME TO channel_suspensions_pkey;
UPDATE tidings.channel_suspensions SET channel = 'webhook:' || channel;

ALTER TYPE tidings.message RENAME ATTRIBUTE webhooks TO channels;
ALTER TYPE tidings.message ADD ATTRIBUTE is_hidden boolean;
ALTER TABLE tidings.recipients ADD email text, ADD timezone text, ADD chat_url text;
ALTER TABLE tidings.inboxes ADD channel_preferences jsonb, ADD quiet_start time, ADD quiet_end time, ADD timezone text;
ALTER TABLE tidings.inbox_tenants ADD channel_preferences jsonb;
