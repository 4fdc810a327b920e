-- Rejected events that were stored without redaction. `tidings migrate` empties this table
-- after the revision commits, because detecting secrets requires Python.
CREATE TABLE tidings.redaction_queue (
    event_id text COLLATE "C" NOT NULL,
    id       bigint NOT NULL,
    PRIMARY KEY (event_id, id)
);
INSERT INTO tidings.redaction_queue
SELECT event_id, id FROM tidings.events WHERE state = 'rejected' AND body IS NOT NULL;

-- What the trigger clear_quoted_input does from now on. The reason for an oversized event quotes nothing.
UPDATE tidings.events
SET type = NULL,
    reason = CASE WHEN state = 'rejected' THEN 'the event was invalid; its body has been deleted' END
WHERE (body IS NULL) = true AND event_type IS NULL AND reason IS DISTINCT FROM 'event: is larger than 64 KiB';
