ALTER TABLE tidings.events ADD COLUMN queue text COLLATE "C" NOT NULL DEFAULT '';
CREATE INDEX events_by_queue ON tidings.events (queue, run_at, id) WHERE state = 'pending' AND run_at IS NOT NULL;
ALTER INDEX tidings.events_troubled RENAME TO events_by_state;

ALTER TABLE tidings.chunks ADD COLUMN queue text COLLATE "C" NOT NULL DEFAULT '';
DROP INDEX tidings.chunks_in_turn;
CREATE INDEX chunks_by_queue ON tidings.chunks (queue, position, id);

CREATE TABLE tidings.crash_counts (
    is_chunk    boolean NOT NULL,
    id          bigint NOT NULL,
    crash_count integer NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (is_chunk, id)
);
