-- No call is made to this webhook and URL before ends_at, which is 'infinity' after a 410.
CREATE TABLE tidings.webhook_suspensions (
    webhook  text NOT NULL,
    url_hash bytea NOT NULL,  -- SHA-256
    failure  text NOT NULL,
    ends_at  timestamptz NOT NULL,
    PRIMARY KEY (webhook, url_hash)
);

ALTER TABLE tidings.webhook_calls ADD failed_at timestamptz, ADD bumped_at timestamptz;
