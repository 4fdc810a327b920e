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
