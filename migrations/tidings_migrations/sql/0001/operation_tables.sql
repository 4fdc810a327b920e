-- The catalog that every process uses, as the text of its files.
CREATE TABLE tidings.catalog (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision  bigint NOT NULL,
    sources   jsonb NOT NULL,  -- [{"name": ..., "text": ...}, ...]
    stored_at timestamptz NOT NULL DEFAULT now()
);

-- The last run of each schedule. Redis may forget; this does not.
CREATE TABLE tidings.scheduled_runs (
    name        text PRIMARY KEY,
    due_at      timestamptz,
    started_at  timestamptz,
    finished_at timestamptz,
    result      text
);

-- Who managed what. It names people and events by id alone.
CREATE TABLE tidings.audit_log (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    principal  text NOT NULL,
    action     text NOT NULL,
    subject    text NOT NULL,
    request_id text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX audit_log_by_age ON tidings.audit_log (created_at);
