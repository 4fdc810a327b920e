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
