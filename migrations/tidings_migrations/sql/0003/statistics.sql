-- The delay histogram gains buckets. Each old one becomes the new one with the same upper bound.
WITH old AS (DELETE FROM tidings.ending_counts WHERE bucket >= 0 RETURNING *)
INSERT INTO tidings.ending_counts
SELECT minute, ending, ('{22,30,43,52,60,73,82,90,103,112,120,136,144,166,188,300}'::integer[])[bucket + 1], events, seconds
FROM old ORDER BY 3;  -- the sort deletes every row before the first insert

ALTER TABLE tidings.scheduled_runs ADD next_run_at timestamptz;

CREATE INDEX audit_log_sent_events ON tidings.audit_log (id) WHERE action = 'send';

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

ALTER TABLE tidings.channel_deliveries ADD failed_at timestamptz;
UPDATE tidings.channel_deliveries SET failed_at = now() WHERE state = 'pending' AND attempts > 0;
CREATE INDEX channel_deliveries_failing ON tidings.channel_deliveries (channel, id) WHERE state = 'pending' AND attempts > 0;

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

ALTER TABLE tidings.events ADD is_duplicate boolean;
