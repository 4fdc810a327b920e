CREATE FUNCTION tidings.extract_reference_id(body text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN left(body::json -> 'ref' ->> 'id', 128);
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN '';
END $$;
CREATE INDEX events_by_reference ON tidings.events (tidings.extract_reference_id(body))
    WHERE state IN ('pending', 'scheduled', 'rejected', 'failed');

CREATE TABLE tidings.pending_reads (
    record_id bigint PRIMARY KEY,
    event_id  text COLLATE "C" NOT NULL
);

CREATE UNLOGGED TABLE tidings.withdrawal_requests (event_id text COLLATE "C" PRIMARY KEY);
