-- The current tables and types, for reading. The revisions build them, and a test compares the result
-- with this file. Functions, views and triggers are in functions/.

-- Committed events that no dispatcher has claimed yet. Hosts write here, so no input is
-- indexed or validated: a constraint could block or abort their transaction.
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

-- One row, which functions/watermark.sql maintains. The index finds its latest version first.
CREATE TABLE tidings.outbox_watermark (
    min_id       bigint PRIMARY KEY,  -- no outbox row has, or will have, a lower id
    settled_id   bigint NOT NULL,  -- no open transaction has inserted a row up to this id
    allocated_id bigint NOT NULL,  -- becomes settled_id when all `writers` have ended
    writers      text[] NOT NULL  -- pg_locks.virtualtransaction
);
INSERT INTO tidings.outbox_watermark VALUES (0, 0, 0, '{}');

-- Blocks of consecutive outbox ids, for functions/outbox_search.sql. They exist only during a backlog.
CREATE TABLE tidings.outbox_summaries (
    key_name text COLLATE "C" NOT NULL,
    first_id bigint NOT NULL,
    last_id  bigint NOT NULL,
    hashes   bytea NOT NULL,  -- the concatenated hashes of each row's key
    PRIMARY KEY (key_name, last_id)
);

-- Rows of external outboxes that are committed here, and may not be deleted there yet. See events/external_outbox.py.
CREATE TABLE tidings.outbox_receipts (
    source_row_id bigint NOT NULL,
    created_at    timestamptz NOT NULL,
    event_id      text COLLATE "C" NOT NULL,
    PRIMARY KEY (source_row_id, created_at, event_id)
);

-- One record per publish() call that has left the outbox. Records with the same event_id share a trace.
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
    run_at      timestamptz,  -- when a scheduled event or a retry is due
    created_at  timestamptz NOT NULL,
    finished_at timestamptz,
    queue       text COLLATE "C" NOT NULL DEFAULT '',  -- of a pending event: see dispatch/query_limits.py
    tenant      text COLLATE "C",
    is_duplicate boolean,  -- true if every recipient who has the event received it from an earlier record
    PRIMARY KEY (event_id, id)
);
-- A missing function means that the dispatcher is older than the schema. That must not consume an event's retries.
ALTER TABLE tidings.events ADD CONSTRAINT events_no_version_mismatch
    CHECK (state NOT IN ('pending', 'failed') OR reason <> 'internal error: UndefinedFunction') NOT VALID;
CREATE INDEX events_due ON tidings.events (state, run_at, id) WHERE run_at IS NOT NULL;
CREATE INDEX events_by_queue ON tidings.events (queue, run_at, id) WHERE state = 'pending' AND run_at IS NOT NULL;
CREATE INDEX events_by_state ON tidings.events (state, id) WHERE state IN ('pending', 'rejected', 'failed');
CREATE INDEX events_by_actor ON tidings.events (actor_id) WHERE actor_id IS NOT NULL;
CREATE INDEX events_by_tenant ON tidings.events (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX events_by_age ON tidings.events ((body IS NULL), finished_at);

-- Returns '' if Postgres cannot parse `body`. An index depends on it, so only a revision may change it.
CREATE FUNCTION tidings.extract_reference_id(body text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN left(body::json -> 'ref' ->> 'id', 128);
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN '';
END $$;
CREATE INDEX events_by_reference ON tidings.events (tidings.extract_reference_id(body))
    WHERE state IN ('pending', 'scheduled', 'rejected', 'failed');

-- The ids that a valid event names, in lower case, for export and erasure. It is '' if Postgres cannot parse the body.
CREATE FUNCTION tidings.extract_participant_ids(body text) RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    event jsonb;
BEGIN
    event := body;
    RETURN ARRAY(
        SELECT left(lower(id COLLATE "C"), 128) FROM jsonb_array_elements_text(jsonb_path_query_array(
            jsonb_build_array(event -> 'to', event -> 'actor', event -> 'exclude'), '$[*].id')) id);
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN '{""}';
END $$;
CREATE INDEX events_by_participant ON tidings.events USING gin (tidings.extract_participant_ids(body))
    WITH (gin_pending_list_limit = 256) WHERE state = 'scheduled';

-- Undelivered events whose reference was marked read. They arrive read.
CREATE TABLE tidings.pending_reads (
    record_id bigint PRIMARY KEY,  -- outbox.id and events.id
    event_id  text COLLATE "C" NOT NULL
);

-- Undelivered events and announcements whose reference was marked read, or withdrawn, for one recipient.
CREATE TABLE tidings.recipient_updates (
    event_id       text COLLATE "C" NOT NULL,
    record_id      bigint NOT NULL,  -- outbox.id and events.id; 0 for an announcement that revision 0001 stored
    recipient_kind text COLLATE "C" NOT NULL,
    recipient_id   text COLLATE "C" NOT NULL,
    is_withdrawn   boolean NOT NULL,  -- otherwise it arrives read
    PRIMARY KEY (event_id, record_id, recipient_kind, recipient_id)
);

-- Events that a withdrawal is about to cancel. See events/repository.py.
CREATE UNLOGGED TABLE tidings.withdrawal_requests (event_id text COLLATE "C" PRIMARY KEY);

-- The `to` entries of scheduled events, and of later events with the same event_id, which replace them.
CREATE TABLE tidings.scheduled_addresses (
    event_id  text COLLATE "C" NOT NULL,
    kind      text COLLATE "C" NOT NULL,
    id        text COLLATE "C" NOT NULL,
    record_id bigint NOT NULL,  -- events.id
    tenant    text COLLATE "C",
    PRIMARY KEY (event_id, kind, id, record_id)
);
CREATE INDEX scheduled_addresses_by_record ON tidings.scheduled_addresses (record_id);
CREATE INDEX scheduled_addresses_by_id ON tidings.scheduled_addresses (id);

-- The recipients in `to` of events that were cancelled before delivery, for `explain`.
CREATE TABLE tidings.cancelled_addresses (
    id         text COLLATE "C" NOT NULL,
    kind       text COLLATE "C" NOT NULL,
    record_id  bigint NOT NULL,  -- events.id
    event_id   text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (id, kind, record_id)
);
CREATE INDEX cancelled_addresses_by_record ON tidings.cancelled_addresses (record_id);

-- The recipients of a large event, resolved once and then delivered one chunk per transaction by any worker.
CREATE TABLE tidings.chunks (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event_id text COLLATE "C" NOT NULL,
    send_id  bigint NOT NULL,  -- events.id
    position integer NOT NULL,
    members  jsonb NOT NULL,  -- [[kind, id, preset outcome or 'topic' or null], ...]
    attempts integer NOT NULL DEFAULT 0,
    run_at   timestamptz NOT NULL DEFAULT now(),
    queue    text COLLATE "C" NOT NULL DEFAULT ''
);
CREATE INDEX chunks_by_queue ON tidings.chunks (queue, position, id);
CREATE INDEX chunks_by_send ON tidings.chunks (event_id, send_id);

-- How often a dispatcher crashed after claiming an event or a chunk. See events/crashes.py.
CREATE TABLE tidings.crash_counts (
    is_chunk    boolean NOT NULL,
    id          bigint NOT NULL,
    crash_count integer NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (is_chunk, id)
);

-- One row per event and recipient: the idempotency key, also read by traces and withdrawals. It outlives the notification.
CREATE TABLE tidings.deliveries (
    event_id        text COLLATE "C" NOT NULL,
    recipient_kind  text COLLATE "C" NOT NULL,
    recipient_id    text COLLATE "C" NOT NULL,
    inbox_id        bigint NOT NULL,
    type            text NOT NULL,
    outcome         text NOT NULL,  -- only 'unavailable' leaves the key unused
    in_conflict     boolean NOT NULL DEFAULT false,  -- the latest event record had another type or tenant
    notification_id bigint,
    actor_kind      text COLLATE "C",
    actor_id        text COLLATE "C",
    created_at      timestamptz NOT NULL DEFAULT now(),
    is_imported     boolean NOT NULL DEFAULT false,  -- pruned by age, because it has no event record
    tenant          text COLLATE "C",
    PRIMARY KEY (event_id, recipient_kind, recipient_id)
);
CREATE INDEX deliveries_by_inbox ON tidings.deliveries (inbox_id, notification_id);
CREATE INDEX deliveries_by_actor ON tidings.deliveries (actor_id) WHERE actor_id IS NOT NULL;
CREATE INDEX deliveries_by_tenant ON tidings.deliveries (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX deliveries_imported ON tidings.deliveries (created_at) WHERE is_imported;

-- An event for everyone of a kind. Each inbox copies it when it is next opened.
CREATE TABLE tidings.announcements (
    kind       text COLLATE "C" NOT NULL,
    number     bigint NOT NULL,  -- in commit order
    event_id   text COLLATE "C" NOT NULL,
    message    jsonb,  -- as tidings.deliver_messages takes it; null once withdrawn
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    tenant     text COLLATE "C",
    PRIMARY KEY (kind, number)
);
CREATE INDEX announcements_by_tenant ON tidings.announcements (coalesce(tenant, ''), kind, number);
CREATE INDEX announcements_by_event ON tidings.announcements (event_id, kind, number);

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
    payload         jsonb,  -- of an action
    failed_at       timestamptz  -- of the latest attempt, until the next one is claimed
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
CREATE INDEX channel_deliveries_failing ON tidings.channel_deliveries (channel, id) WHERE state = 'pending' AND attempts > 0;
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

-- Nothing is sent on this channel before ends_at, which is 'infinity' after a webhook's 410.
CREATE TABLE tidings.channel_suspensions (
    channel  text NOT NULL,
    url_hash bytea NOT NULL,  -- SHA-256 of a webhook's URL
    failure  text NOT NULL,
    ends_at  timestamptz NOT NULL,
    PRIMARY KEY (channel, url_hash)
);

-- The catalog settings that SQL needs for each recipient kind. Storing a catalog keeps the announcement numbers.

-- One row per browser that receives Web Push. See channels/push_subscriptions.py.
CREATE TABLE tidings.push_subscriptions (
    endpoint       text COLLATE "C" PRIMARY KEY,
    recipient_kind text COLLATE "C" NOT NULL,
    recipient_id   text COLLATE "C" NOT NULL,
    p256dh         text NOT NULL,
    auth           text NOT NULL,
    tenants        text[] COLLATE "C" NOT NULL,  -- granted by the token that saved it
    updated_at     timestamptz NOT NULL DEFAULT now(),
    retry_at       timestamptz  -- the time of its latest temporary failure, plus Retry-After
);
CREATE INDEX push_subscriptions_by_recipient ON tidings.push_subscriptions (recipient_id, recipient_kind);

-- The endpoints that accepted a message which is being retried for another endpoint.
CREATE TABLE tidings.push_receipts (
    endpoint   text COLLATE "C" NOT NULL REFERENCES tidings.push_subscriptions ON DELETE CASCADE,
    message_id uuid NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (endpoint, message_id)
);

-- The catalog settings that SQL needs for each recipient kind. Storing a catalog rewrites all but `announced`.
CREATE TABLE tidings.kinds (
    kind            text COLLATE "C" PRIMARY KEY,
    listed_types    text[] COLLATE "C" NOT NULL DEFAULT '{}',
    listed_are_open boolean NOT NULL,  -- whether listed_types are the visible types, or the hidden ones
    uses_directory  boolean NOT NULL DEFAULT true,  -- false when a host's query decides availability
    announced       bigint NOT NULL DEFAULT 0,  -- the number of the latest announcement without a tenant
    has_uuid_ids    boolean NOT NULL DEFAULT false,  -- its stored UUIDs have been converted to lower case
    tenant_announced bigint NOT NULL DEFAULT 0,  -- the number of the latest announcement with a tenant
    min_version     bigint NOT NULL DEFAULT 0  -- of an inbox: see functions/failover.sql
);

-- The server, timeline and copy of the schema that a web process last saw.
CREATE TABLE tidings.database_identity (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    identity text NOT NULL
);

-- Every writer locks these rows first, ordered by (recipient_id, recipient_kind).
CREATE TABLE tidings.inboxes (
    id                bigint GENERATED ALWAYS AS IDENTITY (CACHE 32) PRIMARY KEY,
    recipient_kind    text COLLATE "C" NOT NULL,
    recipient_id      text COLLATE "C" NOT NULL,
    version           bigint NOT NULL DEFAULT 0,
    due_at            timestamptz,  -- no expiry or end of a snooze precedes it
    announced         bigint NOT NULL DEFAULT 0,  -- the number of the last announcement copied that has no tenant
    muted_categories  text[] COLLATE "C",
    muted_types       text[] COLLATE "C",
    tokens_revoked_at timestamptz,
    created_at        timestamptz NOT NULL DEFAULT now(),
    tenant_announced  bigint,  -- set by erasure: the minimum of every tenant's watermark
    has_muted_references boolean NOT NULL DEFAULT false,  -- if false, delivery skips that lookup
    channel_preferences jsonb,  -- {channel or 'in_app': {muted_categories, muted_types, frequency}}
    quiet_start       time,
    quiet_end         time,
    timezone          text,
    erased_at         timestamptz,  -- the unsubscribe links of earlier messages are invalid
    UNIQUE (recipient_id, recipient_kind)
) WITH (fillfactor = 50);  -- free space for a fan-out to HOT-update every row of a page
CREATE INDEX inboxes_due ON tidings.inboxes (due_at) WHERE due_at IS NOT NULL;

-- An inbox's state for one tenant. A row exists only after a mute was saved or an announcement was copied.
CREATE TABLE tidings.inbox_tenants (
    inbox_id         bigint NOT NULL REFERENCES tidings.inboxes ON DELETE CASCADE,
    tenant           text COLLATE "C" NOT NULL,
    announced        bigint,  -- the number of the tenant's last announcement copied
    muted_categories text[] COLLATE "C",  -- both in addition to the inbox's own
    muted_types      text[] COLLATE "C",
    channel_preferences jsonb,  -- as in inboxes, without frequencies
    PRIMARY KEY (inbox_id, tenant)
);
CREATE INDEX inbox_tenants_by_tenant ON tidings.inbox_tenants (tenant, inbox_id);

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
    archived_at     timestamptz,  -- remains during a snooze, so that unsnoozing restores it
    snoozed_until   timestamptz,
    expired_at      timestamptz,
    swept_at        timestamptz,  -- when its expiry was applied to the counters; 'infinity' if it is hidden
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
    arrived_version bigint NOT NULL DEFAULT 0,  -- the inbox version of its latest arrival: see get_arrival_version()
    activity_at     timestamptz NOT NULL DEFAULT now(),
    created_at      timestamptz NOT NULL DEFAULT now(),
    updated_at      timestamptz NOT NULL DEFAULT now(),
    stays_read      boolean NOT NULL DEFAULT false,  -- read by reference while snoozed: the end of the snooze keeps it read
    -- An aggregate's state before a bump overwrote it, restored when every later bump is withdrawn.
    prior_read_at     timestamptz,
    prior_seen_at     timestamptz,
    prior_archived_at timestamptz,
    prior_woken_at    timestamptz,  -- the end of a snooze
    tenant          text COLLATE "C",  -- null for none
    completed_action  text,  -- the key that the recipient chose; a new arrival of the row clears it
    imported_link     text,  -- overrides the type's pattern, until an event changes the row
    prior_action      text,  -- the completed_action that a bump cleared, restored like prior_read_at
    prior_action_at   timestamptz,  -- the last_actor_at to which prior_action applies
    CONSTRAINT notifications_recipient CHECK (
        recipient_kind IN ('user', 'account', 'personal_customer') AND length(recipient_id) BETWEEN 1 AND 128),
    CONSTRAINT notifications_reference CHECK ((ref_type IS NULL) = (ref_id IS NULL)),
    CONSTRAINT notifications_read_state CHECK (read_at >= created_at)
);
ALTER SEQUENCE tidings.notification_ids OWNED BY tidings.notifications.id;
-- The included columns let a filter or a deep page skip rows without reading them.
CREATE INDEX notifications_in_order
    ON tidings.notifications (recipient_id, recipient_kind, place, coalesce(tenant, ''), activity_at, id)
    INCLUDE (type, category, priority, is_read, tenant);
CREATE UNIQUE INDEX notifications_aggregate
    ON tidings.notifications (recipient_id, recipient_kind, aggregation_key) WHERE aggregation_key IS NOT NULL;
CREATE INDEX notifications_due
    ON tidings.notifications (recipient_id, recipient_kind, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX notifications_by_tenant ON tidings.notifications (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX notifications_by_age ON tidings.notifications (category, activity_at);
CREATE INDEX notifications_by_reference
    ON tidings.notifications (ref_id, ref_type, recipient_id, recipient_kind, id) WHERE ref_id IS NOT NULL;

CREATE TABLE tidings.notification_actors (
    notification_id bigint NOT NULL,
    actor_kind      text COLLATE "C" NOT NULL,
    actor_id        text COLLATE "C" NOT NULL,
    name            text NOT NULL,
    avatar          text,
    args            jsonb,  -- in an aggregate: what it displays if this actor becomes the latest again
    events          integer NOT NULL DEFAULT 1,  -- the row remains until all of these are withdrawn
    created_at      timestamptz NOT NULL DEFAULT now(),
    bumped_at       timestamptz,  -- when the actor last bumped the aggregate; null means created_at
    expires_at      timestamptz,  -- of the event that `args` is from: 'infinity' for none, null if unknown
    published_at    timestamptz,  -- of that event; null means the time of the bump
    PRIMARY KEY (notification_id, actor_kind, actor_id)
);
-- The planner may use it to look up a primary key. Without notification_id, that would read all rows of the actor.
CREATE INDEX notification_actors_by_actor ON tidings.notification_actors (actor_id, notification_id);

-- The events of an actor who has more than one in an aggregate. The notification_actors row is derived from them.
CREATE TABLE tidings.actor_events (
    notification_id bigint NOT NULL,
    actor_kind      text COLLATE "C" NOT NULL,
    actor_id        text COLLATE "C" NOT NULL,
    id              bigint GENERATED ALWAYS AS IDENTITY,
    event_id        text COLLATE "C",  -- null in the first row, which is copied from notification_actors
    name            text,
    avatar          text,
    args            jsonb,
    expires_at      timestamptz,
    bumped_at       timestamptz,  -- null if once_per_actor prevented the bump
    published_at    timestamptz NOT NULL,
    PRIMARY KEY (notification_id, actor_kind, actor_id, id),
    FOREIGN KEY (notification_id, actor_kind, actor_id) REFERENCES tidings.notification_actors ON DELETE CASCADE
);
CREATE INDEX actor_events_by_publish_time ON tidings.actor_events (notification_id, actor_kind, actor_id, published_at, id);

-- The last published event of each collapse key. It outlives the notification, so that a retry or replay of an
-- earlier event cannot bring back obsolete content.
CREATE TABLE tidings.collapse_keys (
    inbox_id        bigint NOT NULL,
    key             text COLLATE "C" NOT NULL,
    tenant          text COLLATE "C" NOT NULL,  -- '' for none
    notification_id bigint,  -- null if the event had expired
    event_id        text COLLATE "C" NOT NULL,
    record_id       bigint NOT NULL,  -- events.id, which increases in the order of publication
    updated_at      timestamptz NOT NULL DEFAULT now(),
    arrival_event_id text COLLATE "C",  -- of the latest event that was not a silent replacement
    PRIMARY KEY (inbox_id, key, tenant)
);
CREATE INDEX collapse_keys_by_notification ON tidings.collapse_keys (notification_id);

-- One row per delivery that a throttle has counted. It outlives the notification.
CREATE TABLE tidings.throttle_entries (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    inbox_id       bigint NOT NULL,
    key            text COLLATE "C" NOT NULL,  -- the type, reference and tenant, as in aggregation_key
    published_at   timestamptz NOT NULL,
    window_ends_at timestamptz NOT NULL,
    tenant         text COLLATE "C"
);
CREATE INDEX throttle_entries_by_key ON tidings.throttle_entries (inbox_id, key, published_at);
CREATE INDEX throttle_entries_by_age ON tidings.throttle_entries (window_ends_at);

CREATE TABLE tidings.muted_references (
    inbox_id   bigint NOT NULL,
    tenant     text COLLATE "C" NOT NULL,  -- '' for none
    ref_type   text COLLATE "C" NOT NULL,
    ref_id     text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (inbox_id, tenant, ref_type, ref_id)
);

-- By type, because the current catalog decides which types are visible.
CREATE TABLE tidings.counters (
    inbox_id bigint NOT NULL,
    place    text COLLATE "C" NOT NULL,  -- 'inbox', 'archive' or 'snoozed'
    type     text COLLATE "C" NOT NULL,
    category text COLLATE "C" NOT NULL,
    priority text COLLATE "C" NOT NULL,
    total    integer NOT NULL,
    unread   integer NOT NULL,
    unseen   integer NOT NULL,
    tenant   text COLLATE "C" NOT NULL DEFAULT '',  -- '' for none
    PRIMARY KEY (inbox_id, place, tenant, type, category, priority)
) WITH (fillfactor = 50);
CREATE INDEX counters_by_tenant ON tidings.counters (tenant) WHERE tenant <> '';

-- One row per inbox version, without gaps, retained for a day or two: the source of live pushes and of resumption.
CREATE TABLE tidings.changes (
    inbox_id   bigint NOT NULL,
    version    bigint NOT NULL,
    change     text NOT NULL,
    ids        bigint[],
    created_at timestamptz NOT NULL DEFAULT now(),
    tenant     text COLLATE "C",  -- of all its ids
    PRIMARY KEY (inbox_id, version)
);
CREATE INDEX changes_by_age ON tidings.changes (created_at);

CREATE TABLE tidings.recipients (
    kind       text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    enabled    boolean NOT NULL DEFAULT true,
    deleted    boolean NOT NULL DEFAULT false,
    locale     text,
    attributes jsonb NOT NULL DEFAULT '{}',
    email      text,
    timezone   text,
    chat_url   text,  -- a secret
    PRIMARY KEY (id, kind)
);

CREATE TABLE tidings.groups (
    kind    text COLLATE "C" NOT NULL,
    id      text COLLATE "C" NOT NULL,
    enabled boolean NOT NULL DEFAULT true,
    PRIMARY KEY (kind, id)
);

CREATE TABLE tidings.group_members (
    group_kind  text COLLATE "C" NOT NULL,
    group_id    text COLLATE "C" NOT NULL,
    member_kind text COLLATE "C" NOT NULL,
    member_id   text COLLATE "C" NOT NULL,
    role        text,
    PRIMARY KEY (group_kind, group_id, member_kind, member_id)
);
CREATE INDEX group_members_by_member ON tidings.group_members (member_id, member_kind, group_kind, group_id);

CREATE TABLE tidings.resources (
    type       text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    group_kind text COLLATE "C",
    group_id   text COLLATE "C",
    PRIMARY KEY (type, id)
);

-- The catalog that every process uses, as the text of its files.
CREATE TABLE tidings.catalog (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision  bigint NOT NULL,
    sources   jsonb NOT NULL,  -- [{"name": ..., "text": ...}, ...]
    stored_at timestamptz NOT NULL DEFAULT now()
);

-- Authenticates the tokens in unsubscribe links. Unlike a setting, every process has it, and it is never rotated.
CREATE TABLE tidings.unsubscribe_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    key      bytea NOT NULL
);

-- The last run of each schedule. Unlike Redis, it is durable.
CREATE TABLE tidings.scheduled_runs (
    name        text PRIMARY KEY,
    due_at      timestamptz,
    started_at  timestamptz,
    finished_at timestamptz,
    result      text,
    next_run_at timestamptz
);

-- Management actions. They identify recipients and events only by id.
CREATE TABLE tidings.audit_log (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    principal  text NOT NULL,
    action     text NOT NULL,
    subject    text NOT NULL,
    request_id text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX audit_log_by_age ON tidings.audit_log (created_at);
CREATE INDEX audit_log_sent_events ON tidings.audit_log (id) WHERE action = 'send';

-- Rejected events that were stored without redaction. `tidings migrate` empties it.
CREATE TABLE tidings.redaction_queue (
    event_id text COLLATE "C" NOT NULL,
    id       bigint NOT NULL,
    PRIMARY KEY (event_id, id)
);

-- How far ahead of the web processes' clocks the `iat` of a valid token has been. Revocations allow for it.
CREATE TABLE tidings.issuer_clock_skews (
    seconds     integer PRIMARY KEY,
    observed_at timestamptz NOT NULL DEFAULT now()
);

-- The state that web processes share to throttle wrong operator passwords. It contains no password or password hash.
CREATE TABLE tidings.login_throttle (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    state    jsonb NOT NULL
);

-- The SHA-256 of functions/ as last installed.
CREATE TABLE tidings.function_checksum (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    checksum text NOT NULL
);

-- Throughput and delay, counted from tidings.events some time after dispatch. A row for '-infinity'
-- contains the all-time total. After a day, the rows of two hours are merged into their first minute.
CREATE TABLE tidings.ending_counts (
    minute  timestamptz NOT NULL,
    ending  text NOT NULL,
    bucket  integer NOT NULL,  -- of the delay; -1 for events whose delay does not measure dispatch
    events  bigint NOT NULL,
    seconds double precision NOT NULL,  -- the sum of their delays
    PRIMARY KEY (minute, ending, bucket)
);

CREATE TABLE tidings.ending_watermark (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    counted_until timestamptz NOT NULL
);

-- What delivery, reading and sending add to notification_counts. It is append-only and has no index, so writers
-- never wait for each other. roll_up_counts() empties it.
CREATE TABLE tidings.count_increments (
    created_at       timestamptz NOT NULL DEFAULT now(),
    delivered        integer NOT NULL DEFAULT 0,
    read             integer NOT NULL DEFAULT 0,
    acted            integer NOT NULL DEFAULT 0,
    muted            integer NOT NULL DEFAULT 0,
    failed           integer NOT NULL DEFAULT 0,
    channel          text COLLATE "C" NOT NULL DEFAULT 'in_app',
    type             text COLLATE "C" NOT NULL,
    notification_ids bigint[]  -- that were read or acted on, to credit the channels that had sent them
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
ALTER TABLE tidings.count_increments REPLICA IDENTITY FULL;  -- a host may publish all tables

-- The rollups behind /ops/statistics.
CREATE TABLE tidings.notification_counts (
    unit      text COLLATE "C" NOT NULL,  -- 'hour' or 'day', in UTC
    starts_at timestamptz NOT NULL,
    channel   text COLLATE "C" NOT NULL,
    type      text COLLATE "C" NOT NULL,
    delivered bigint NOT NULL,
    read      bigint NOT NULL,
    acted     bigint NOT NULL,
    muted     bigint NOT NULL,
    failed    bigint NOT NULL,
    PRIMARY KEY (unit, starts_at, channel, type)
) WITH (fillfactor = 80);

-- Which dispatcher waits for work, and until when: (seconds since 1970) * 1000 + its number, or 0.
-- A sequence, because it is read and set outside transactions. It is logged, because on Postgres 15 a newly created
-- unlogged sequence can be unreadable after a failover, which would make tidings.publish raise.
CREATE SEQUENCE tidings.idle_dispatcher MINVALUE 0;
-- Unused. Hosts' transactions lock it while revision 0003 runs, so only a later revision can drop it without blocking them.
CREATE UNLOGGED SEQUENCE tidings.dispatcher_waiting MINVALUE 0;

-- A row version of a notification, added (+1) or removed (-1). An update produces one of each.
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
    change          text COLLATE "C",
    tenant          text COLLATE "C"
);

-- One event, validated and rendered. announcements.message stores it as JSON with these keys.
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
    actor           jsonb,  -- {id, name, avatar, kind}
    aggregation_key text COLLATE "C",
    mutable         boolean,
    channels        jsonb,  -- [{key, kinds, after, has_digest}], `after` in seconds for a reminder
    announced_at    timestamptz,
    once_per_actor  boolean,
    is_read         boolean,  -- its reference was marked read before delivery
    record_id       bigint,  -- events.id
    is_scheduled    boolean,  -- it has a deliver_at, so a later event can replace it
    published_at    timestamptz,  -- or deliver_at if later. Lists are ordered by it, whatever the order of dispatch.
    tenant          text COLLATE "C",
    collapse_key    text COLLATE "C",
    is_silent       boolean,
    throttle_key    text COLLATE "C",
    throttle_limit  integer,
    throttle_seconds float8,
    is_hidden       boolean  -- true or null: see tidings.hide_message
);

-- One message for one recipient, with the outcome that tidings.store_messages will store.
CREATE TYPE tidings.planned_delivery AS (
    message_index   integer,  -- in its batch, from 1
    message         tidings.message,
    recipient_kind  text COLLATE "C",
    recipient_id    text COLLATE "C",
    inbox_id        bigint,
    inbox_version   bigint,
    arrived_at      timestamptz,
    actor_kind      text COLLATE "C",
    actor_id        text COLLATE "C",
    prior_outcome   text,  -- from tidings.deliveries, if the key has a row
    outcome         text,
    notification_id bigint,
    is_arrival      boolean,  -- it creates or bumps a notification, or replaces one and is not silent
    is_known_actor  boolean  -- its aggregate already counts its actor
);

CREATE TYPE tidings.inbox_state AS (
    inbox_id          bigint,
    version           bigint,
    unread            bigint,
    unseen            bigint,
    is_stale          boolean,  -- tidings.refresh_inboxes has work to do
    is_disabled       boolean,
    tokens_revoked_at timestamptz,
    unread_by_tenant  jsonb,  -- of the granted tenants that have a counter
    has_other_tenants boolean  -- it has a counter of a tenant that is not granted
);

-- One line of an import, validated and rendered. tidings.resolve_import_outcomes sets inbox_id to notification_id.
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
    args            jsonb,  -- null if it has literal text
    ref_type        text,
    ref_id          text,
    actors          jsonb,  -- newest first
    actor_count     integer,  -- may exceed the length of `actors`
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
    outcome         text,  -- 'delivered', 'merged', 'repeat' or 'conflict'
    notification_id bigint,
    tenant          text COLLATE "C",
    link            text
);
