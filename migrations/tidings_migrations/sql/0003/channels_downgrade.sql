DO $$
BEGIN
    IF EXISTS (SELECT FROM tidings.recipients WHERE num_nonnulls(email, timezone, chat_url) > 0) THEN
        RAISE 'tidings.recipients contains contact fields, which a downgrade would lose';
    ELSIF EXISTS (SELECT FROM tidings.inboxes WHERE num_nonnulls(channel_preferences, quiet_start, timezone) > 0)
       OR EXISTS (SELECT FROM tidings.inbox_tenants WHERE channel_preferences IS NOT NULL) THEN
        RAISE 'tidings.inboxes contains channel preferences, which a downgrade would lose';
    ELSIF EXISTS (SELECT FROM tidings.channel_deliveries WHERE state = 'pending'
                  AND (channel NOT LIKE 'webhook:%' OR trigger IN ('action', 'digest'))) THEN
        RAISE 'tidings.channel_deliveries contains pending messages, which a downgrade would lose';
    END IF;
END $$;
ALTER TABLE tidings.inbox_tenants DROP channel_preferences;
ALTER TABLE tidings.inboxes DROP channel_preferences, DROP quiet_start, DROP quiet_end, DROP timezone;
ALTER TABLE tidings.recipients DROP email, DROP timezone, DROP chat_url;
ALTER TYPE tidings.message DROP ATTRIBUTE is_hidden;
ALTER TYPE tidings.message RENAME ATTRIBUTE channels TO webhooks;

DELETE FROM tidings.channel_suspensions WHERE channel NOT LIKE 'webhook:%';
UPDATE tidings.channel_suspensions SET channel = substring(channel FROM '^webhook:(.*)');
ALTER INDEX tidings.channel_suspensions_pkey RENAME TO webhook_suspensions_pkey;
ALTER TABLE tidings.channel_suspensions RENAME channel TO webhook;
ALTER TABLE tidings.channel_suspensions RENAME TO webhook_suspensions;

CREATE TABLE tidings.webhook_calls (
    id              uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    webhook         text NOT NULL,
    event_id        text COLLATE "C" NOT NULL,
    notification_id bigint NOT NULL,
    only_if_unread  boolean NOT NULL,
    attempts        integer NOT NULL DEFAULT 0,
    run_at          timestamptz,
    failure         text,
    created_at      timestamptz NOT NULL DEFAULT now(),
    failed_at       timestamptz,
    bumped_at       timestamptz
);
CREATE INDEX webhook_calls_due ON tidings.webhook_calls (webhook, run_at);
CREATE UNIQUE INDEX webhook_calls_one_reminder ON tidings.webhook_calls (notification_id, webhook)
    WHERE only_if_unread AND run_at IS NOT NULL;
INSERT INTO tidings.webhook_calls
SELECT coalesce(message_id, gen_random_uuid()), substring(channel FROM '^webhook:(.*)'), event_id, notification_id,
       trigger = 'unread', attempts, run_at, reason, created_at, finished_at, bumped_at
FROM tidings.channel_deliveries
WHERE channel LIKE 'webhook:%' AND state IN ('pending', 'failed') AND trigger IN ('delivered', 'unread');
DROP TABLE tidings.channel_deliveries, tidings.channel_usage, tidings.suppressed_addresses;
