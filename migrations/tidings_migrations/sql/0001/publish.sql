-- Which dispatcher waits for work, and until when: (seconds since 1970) * 1000 + its number, or 0.
-- A sequence, because it is read and set outside transactions.
CREATE UNLOGGED SEQUENCE tidings.dispatcher_waiting MINVALUE 0;

-- A committing NOTIFY locks the whole instance, so one is sent only in a lull, and to the one
-- dispatcher that waits. Hosts that use PREPARE TRANSACTION, which forbids it, set tidings.notify to off.
CREATE FUNCTION tidings.wake_dispatcher() RETURNS boolean LANGUAGE sql AS $$
    SELECT CASE WHEN pg_sequence_last_value('tidings.dispatcher_waiting') > date_part('epoch', clock_timestamp()) * 1000
                     AND current_setting('tidings.notify', true) IS DISTINCT FROM 'off'
                THEN pg_notify('tidings_outbox_' || pg_sequence_last_value('tidings.dispatcher_waiting') % 1000, '')
                     IS NOT NULL END
$$;

-- Stores an event in the caller's transaction and returns its id. Whatever the text holds, this
-- neither fails nor waits: the dispatcher judges it later.
CREATE FUNCTION tidings.publish(event text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given json;
    event_id text;
    has_woken boolean;  -- assigning costs less than PERFORM
BEGIN
    IF ascii(event) = 65279 THEN  -- the byte-order mark of a file
        event := substr(event, 2);
    END IF;
    IF octet_length(event) <= 4194304 THEN
        BEGIN
            given := event::json -> 'event_id';
        EXCEPTION WHEN OTHERS THEN
            -- Postgres cannot read past a NUL or half an emoji. The event will be rejected, but
            -- its sender should still find the reason under their own id.
            BEGIN
                given := regexp_replace(event, E'\\\\u(0000|d[89a-f][0-9a-f]{2})', E'\\\\ufffd', 'gi')::json
                         -> 'event_id';
            EXCEPTION WHEN OTHERS THEN
                NULL;
            END;
        END;
    END IF;
    IF json_typeof(given) = 'string' OR given::text ~ '^-?[0-9]+$' THEN
        event_id := given #>> '{}';
    END IF;
    IF event_id IS NULL OR length(event_id) NOT BETWEEN 1 AND 128 THEN
        event_id := gen_random_uuid();
    END IF;
    -- One character past the limit is enough for the dispatcher to see that it is too large.
    INSERT INTO tidings.outbox (event_id, body) VALUES (event_id, left(coalesce(event, 'null'), 65537));
    has_woken := tidings.wake_dispatcher();
    RETURN event_id;
END $$;

CREATE FUNCTION tidings.publish(event jsonb) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN tidings.publish(event::text);
END $$;

-- Takes the oldest committed events that nobody else holds. A rollback puts them back.
-- In a lull the dispatcher asks to be woken; with a backlog it calls the others in.
CREATE FUNCTION tidings.claim(most integer, dispatcher integer) RETURNS SETOF tidings.outbox
LANGUAGE plpgsql AS $$
DECLARE
    taken integer;
BEGIN
    RETURN QUERY
    DELETE FROM tidings.outbox
    WHERE id = ANY (ARRAY(SELECT id FROM tidings.outbox ORDER BY id LIMIT most FOR UPDATE SKIP LOCKED))
    RETURNING *;
    GET DIAGNOSTICS taken = ROW_COUNT;
    PERFORM setval('tidings.dispatcher_waiting',
                   CASE WHEN taken <= 1 THEN (date_part('epoch', now())::bigint + 2) * 1000 + dispatcher ELSE 0 END);
    IF taken = most THEN
        PERFORM pg_notify('tidings_outbox', '');
    END IF;
END $$;

-- Waits for the dispatcher that claimed the events just before this one, so that notifications
-- keep the order of their publishing. A stuck dispatcher is not waited for long.
CREATE FUNCTION tidings.await_turn(first_id bigint) RETURNS void LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
BEGIN
    PERFORM FROM tidings.outbox WHERE id BETWEEN first_id - 50 AND first_id - 1 FOR KEY SHARE;
EXCEPTION WHEN lock_not_available THEN
    NULL;
END $$;

-- What waits outside the outbox and is due, in one cheap look for an idle dispatcher.
CREATE FUNCTION tidings.due_work(OUT scheduled boolean, OUT pending boolean, OUT chunks boolean)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT (SELECT min(run_at) FROM tidings.events WHERE state = 'scheduled') <= now(),
           (SELECT min(run_at) FROM tidings.events WHERE state = 'pending') <= now(),
           EXISTS (SELECT FROM tidings.chunks WHERE run_at <= now())
    INTO scheduled, pending, chunks;
END $$;
