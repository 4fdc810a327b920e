-- While any old snapshot is open, such as that of pg_dump, vacuum cannot remove the outbox's deleted rows. A scan
-- therefore starts at the watermark, below which no row exists and none can be committed.

-- One row. Postgres inlines it as a FROM item, so a claim needs no call. The ORDER BY skips the dead row versions.
CREATE OR REPLACE FUNCTION tidings.get_outbox_min_id() RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT min_id FROM tidings.outbox_watermark ORDER BY 1 DESC LIMIT 1), 0)
$$;

CREATE OR REPLACE FUNCTION tidings.reset_outbox_watermark() RETURNS void LANGUAGE sql AS $$
    UPDATE tidings.outbox_watermark SET (min_id, settled_id, allocated_id, writers) = (0, 0, 0, '{}');
    DELETE FROM tidings.outbox_summaries;
$$;

-- A row is below the watermark only after a manual change, such as a partial restore or a restarted sequence.
CREATE OR REPLACE FUNCTION tidings.sweep_outbox() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM tidings.outbox WHERE id < (SELECT * FROM tidings.get_outbox_min_id())) THEN
        PERFORM tidings.reset_outbox_watermark();
    END IF;
END $$;

-- An INSERT locks the table before it allocates an id, and holds the lock until its transaction ends. So once the
-- transactions that held the lock after an id was allocated have ended, every row up to that id is visible.
-- The order of the statements matters, and each needs its own snapshot.
CREATE OR REPLACE FUNCTION tidings.advance_outbox_watermark() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    min_lag CONSTANT integer := 500;
    current_min_id bigint := (SELECT * FROM tidings.get_outbox_min_id());
    last_id bigint := coalesce(pg_sequence_last_value('tidings.outbox_id_seq'), 0);
    stored tidings.outbox_watermark;
    advanced tidings.outbox_watermark;
    current_writers text[];
    has_prepared_writer boolean;
BEGIN
    IF last_id + 1 < current_min_id THEN  -- the sequence was restarted, or not copied by logical replication
        PERFORM tidings.reset_outbox_watermark();
        RETURN;
    END IF;
    -- A summary has hashes of recipient ids, so its deletion must not wait for further events.
    IF (last_id - current_min_id < min_lag AND NOT EXISTS (SELECT FROM tidings.outbox_summaries))
       OR current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN;
    END IF;
    SELECT * INTO stored FROM tidings.outbox_watermark WHERE min_id = current_min_id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- A prepared transaction has no pid, and a restart changes its virtualtransaction.
    SELECT array_agg(virtualtransaction), bool_or(pid IS NULL) INTO current_writers, has_prepared_writer FROM pg_locks
    WHERE relation = 'tidings.outbox'::regclass AND mode = 'RowExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    advanced := stored;
    IF current_writers IS NULL THEN
        advanced := ROW(stored.min_id, last_id, last_id, '{}');
    ELSIF NOT (has_prepared_writer OR current_writers && stored.writers) THEN
        advanced := ROW(stored.min_id, stored.allocated_id, last_id, current_writers);
    END IF;
    advanced.min_id := greatest(stored.min_id, least(
        advanced.settled_id + 1, (SELECT id FROM tidings.outbox WHERE id >= stored.min_id ORDER BY id LIMIT 1)));
    IF advanced <> stored THEN
        UPDATE tidings.outbox_watermark SET (min_id, settled_id, allocated_id, writers) = ROW(advanced.*)
        WHERE min_id = stored.min_id;
    END IF;
    DELETE FROM tidings.outbox_summaries s WHERE s.last_id < advanced.min_id;
END $$;

-- When the first row of the outbox was published, or null if it is empty.
CREATE OR REPLACE FUNCTION tidings.get_outbox_head_time() RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT created_at FROM tidings.outbox WHERE id >= (SELECT * FROM tidings.get_outbox_min_id()) ORDER BY id LIMIT 1
$$;
