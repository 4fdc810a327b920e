CREATE TABLE tidings.scheduled_addresses (
    event_id  text COLLATE "C" NOT NULL,
    kind      text COLLATE "C" NOT NULL,
    id        text COLLATE "C" NOT NULL,
    record_id bigint NOT NULL,
    PRIMARY KEY (event_id, kind, id, record_id)
);
CREATE INDEX scheduled_addresses_by_record ON tidings.scheduled_addresses (record_id);

-- A scheduled event has passed validation, so its body is JSON that Postgres can parse.
INSERT INTO tidings.scheduled_addresses (event_id, kind, id, record_id)
SELECT DISTINCT e.event_id, address ->> 'kind', address ->> 'id', e.id
FROM tidings.events e, LATERAL (SELECT e.body::json -> 'to' AS addresses OFFSET 0) parsed,
     json_array_elements(CASE json_typeof(addresses) WHEN 'array' THEN addresses ELSE json_build_array(addresses) END) address
WHERE e.state = 'scheduled' AND e.run_at IS NOT NULL;
