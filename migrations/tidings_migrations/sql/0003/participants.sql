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
CREATE INDEX scheduled_addresses_by_id ON tidings.scheduled_addresses (id);
