-- A committing NOTIFY locks the whole instance, so it is sent only if an idle dispatcher has registered in
-- idle_dispatcher, and only to that dispatcher.
CREATE OR REPLACE FUNCTION tidings.wake_dispatcher() RETURNS boolean LANGUAGE sql AS $$
    SELECT CASE WHEN pg_sequence_last_value('tidings.idle_dispatcher') > date_part('epoch', clock_timestamp()) * 1000
                THEN pg_notify('tidings_outbox_' || pg_sequence_last_value('tidings.idle_dispatcher') % 1000, '')
                     IS NOT NULL END
$$;

-- Ensures that an idle dispatcher is registered for the next 5 to 10 seconds: dispatcher_number, unless another one is and
-- replaces_other is false. Null clears the registration. It writes only when it must, because setval() makes the commit of
-- an idle poll wait for the disk.
CREATE OR REPLACE FUNCTION tidings.register_idle_dispatcher(dispatcher_number integer, replaces_other boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    registration bigint := coalesce(pg_sequence_last_value('tidings.idle_dispatcher'), 0);
    now_seconds bigint := date_part('epoch', now());
BEGIN
    IF dispatcher_number IS NULL THEN
        IF registration <> 0 THEN
            PERFORM setval('tidings.idle_dispatcher', 0);
        END IF;
    ELSIF registration / 1000 <= now_seconds + 5 OR (replaces_other AND registration % 1000 <> dispatcher_number) THEN
        PERFORM setval('tidings.idle_dispatcher', (now_seconds + 10) * 1000 + dispatcher_number);
    END IF;
END $$;

-- Stores an event in the caller's transaction and returns its id. It never raises or blocks because of `event`:
-- the dispatcher validates it later. app/tidings/dispatch/__init__.py lists the steps that follow.
CREATE OR REPLACE FUNCTION tidings.publish(event text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    event_id_json json;
    event_id text;
    sanitized_event text;
    avatar json;
    has_notified boolean;  -- assigning costs less than PERFORM
BEGIN
    IF ascii(event) = 65279 THEN  -- the byte-order mark of a file
        event := substr(event, 2);
    END IF;
    -- Postgres initializes each expression that a transaction reaches, so the usual path has few of them.
    -- An escape sequence may encode the key "event_id".
    IF strpos(event COLLATE "C", 'event_id') > 0 OR strpos(event COLLATE "C", chr(92)) > 0 OR octet_length(event) > 65536
    THEN
        IF octet_length(event) <= 4194304 THEN
            BEGIN
                event_id_json := event::json -> 'event_id';
                -- An overlong avatar, such as a data: URL, is dropped anyway and must not count toward the size limit.
                IF octet_length(event) > 65536 THEN
                    avatar := event::json #> '{actor,avatar}';
                    IF length(avatar #>> '{}') > 2048 THEN
                        event := replace(event, avatar::text, 'null');
                    END IF;
                END IF;
            EXCEPTION WHEN OTHERS THEN
                -- Postgres cannot parse an escaped NUL or unpaired surrogate, so both become U+FFFD. Escaped
                -- backslashes and surrogate pairs, which may be part of event_id, are masked with chr(1) meanwhile.
                BEGIN
                    sanitized_event := regexp_replace(replace(event, E'\\\\', E'\001005c'),
                                               E'\\\\u(d[89ab]..)\\\\u(d[c-f]..)', E'\001\\1\001\\2', 'gi');
                    sanitized_event := regexp_replace(sanitized_event, E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'gi');
                    sanitized_event := replace(sanitized_event, chr(1), E'\\u');
                    -- Python and pandas write a missing number as NaN.
                    sanitized_event := regexp_replace(sanitized_event, E'(":\\s*)(NaN|-?Infinity)', E'\\1null', 'g');
                    event_id_json := sanitized_event::json -> 'event_id';
                EXCEPTION WHEN OTHERS THEN
                    NULL;
                END;
            END;
        END IF;
        IF json_typeof(event_id_json) = 'string' OR event_id_json::text ~ '^-?[0-9]+$' THEN
            event_id := event_id_json #>> '{}';
        END IF;
        -- One character past the limit is enough for the dispatcher to reject it as too large.
        event := left(event, 65537);
    END IF;
    IF event_id IS NULL OR length(event_id) NOT BETWEEN 1 AND 128 THEN
        event_id := gen_random_uuid();
    END IF;
    INSERT INTO tidings.outbox (event_id, body) VALUES (event_id, coalesce(event, 'null'));
    IF pg_sequence_last_value('tidings.idle_dispatcher') > 0 THEN
        -- PREPARE TRANSACTION fails after a NOTIFY, so a server that allows it sends none unless tidings.notify is on.
        IF coalesce(nullif(current_setting('tidings.notify', true), '') <> 'off',
                    current_setting('max_prepared_transactions') = '0') THEN
            has_notified := tidings.wake_dispatcher();
        END IF;
    END IF;
    RETURN event_id;
END $$;

CREATE OR REPLACE FUNCTION tidings.publish(event jsonb) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN tidings.publish(event::text);
END $$;
