-- Lookups in a large outbox. An index there would slow every host transaction, so the first lookup that finds a backlog
-- stores the hashes of its keys in tidings.outbox_summaries, and later ones read only the blocks of ids that match.

CREATE OR REPLACE FUNCTION tidings.hash_outbox_key(key text) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT int4send(hashtext(key))
$$;

-- The ids that an unvalidated body names, in lower case. It is '' if the body may name someone in another notation,
-- which only privacy/mentions.py can decide: in an unknown field, type or kind, or in a malformed address.
CREATE OR REPLACE FUNCTION tidings.list_outbox_participants(body text, fields text[], types text[], kinds text[])
RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    event jsonb;
    addresses jsonb;
    address jsonb;
    ids text[];
BEGIN
    event := body;
    IF (event - fields = '{}' AND event ->> 'type' = ANY (types)) IS NOT TRUE THEN
        RETURN '{""}';
    END IF;
    addresses := '[]' || coalesce(event -> 'to', '[]') || coalesce(nullif(event -> 'exclude', 'null'), '[]');
    IF event -> 'actor' <> 'null' THEN
        addresses := addresses || jsonb_build_array('{"kind": "user"}' || (event -> 'actor'));
    END IF;
    FOR index IN 0 .. jsonb_array_length(addresses) - 1 LOOP
        address := addresses -> index;
        IF (address - '{kind,id,name,avatar}'::text[] = '{}' AND address ->> 'kind' = ANY (kinds)
            AND (address -> 'id')::text ~ '^("|[0-9]+$)') IS NOT TRUE THEN
            RETURN '{""}';
        END IF;
        ids := ids || lower((address ->> 'id') COLLATE "C");
    END LOOP;
    RETURN ids;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN '{""}';
END $$;

-- Summarizes up to max_rows further ids by p_key_name. The other arguments are for tidings.list_outbox_participants.
CREATE OR REPLACE FUNCTION tidings.summarize_outbox(
    p_key_name text, fields text[] DEFAULT NULL, types text[] DEFAULT NULL, kinds text[] DEFAULT NULL)
RETURNS void LANGUAGE plpgsql
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    min_rows CONSTANT integer := 2000;
    max_rows CONSTANT integer := 200000;
    block_size CONSTANT integer := 400;  -- with one key per row, a summary is too small for TOAST
    start_id bigint := tidings.get_unsummarized_id(p_key_name);
    end_id bigint;
BEGIN
    IF coalesce(pg_sequence_last_value('tidings.outbox_id_seq'), 0) - start_id < min_rows
       OR current_setting('transaction_read_only')::boolean THEN
        RETURN;
    END IF;
    IF NOT pg_try_advisory_xact_lock(hashtext('tidings.summarize_outbox'), hashtext(p_key_name)) THEN
        RETURN;
    END IF;
    PERFORM tidings.advance_outbox_watermark();
    start_id := tidings.get_unsummarized_id(p_key_name);
    SELECT least(settled_id + 1, start_id + max_rows) INTO end_id FROM tidings.outbox_watermark;
    INSERT INTO tidings.outbox_summaries
    SELECT p_key_name, first_id, first_id + block_size - 1, (
        SELECT coalesce(string_agg(tidings.hash_outbox_key(key), ''), '') FROM (
            SELECT unnest(CASE p_key_name
                WHEN 'event_id' THEN ARRAY[event_id]
                WHEN 'reference_id' THEN ARRAY[tidings.extract_reference_id(body)]
                WHEN 'participant_id' THEN tidings.list_outbox_participants(body, fields, types, kinds) END) AS key
            FROM tidings.outbox WHERE id >= first_id AND id < first_id + block_size) block)
    FROM generate_series(start_id, end_id - block_size, block_size) first_id;
END $$;

-- Every outbox row below this id is in a summary.
CREATE OR REPLACE FUNCTION tidings.get_unsummarized_id(p_key_name text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest((SELECT * FROM tidings.get_outbox_min_id()),
                    (SELECT max(last_id) + 1 FROM tidings.outbox_summaries WHERE key_name = p_key_name));
END $$;

CREATE OR REPLACE FUNCTION tidings.find_outbox_ranges(p_key_name text, keys text[])
RETURNS TABLE (first_id bigint, last_id bigint) LANGUAGE plpgsql STABLE ROWS 2 AS $$
DECLARE
    key_hashes bytea[] := ARRAY(SELECT tidings.hash_outbox_key(key) FROM unnest(keys) key);
BEGIN
    RETURN QUERY
    SELECT s.first_id, s.last_id FROM tidings.outbox_summaries s
    WHERE key_name = p_key_name AND EXISTS (SELECT FROM unnest(key_hashes) hash WHERE position(hash IN hashes) > 0)
    UNION ALL
    SELECT tidings.get_unsummarized_id(p_key_name), 9223372036854775807;
END $$;

-- Returns the rows that have one of `keys`, and others: the caller filters them. It uses the caller's snapshot.
CREATE OR REPLACE FUNCTION tidings.search_outbox(key_name text, VARIADIC keys text[]) RETURNS SETOF tidings.outbox
LANGUAGE sql STABLE AS $$
    SELECT o.* FROM tidings.find_outbox_ranges(key_name, keys) block,
    LATERAL (SELECT * FROM tidings.outbox WHERE id BETWEEN block.first_id AND block.last_id OFFSET 0) o
$$;
