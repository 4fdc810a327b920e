-- A dispatcher of an earlier revision can claim due work once more just after the migration commits, and then
-- calls a function that was dropped. This rolls its transaction back, so the event consumes no retry.
UPDATE tidings.events SET reason = 'internal error: missing function'
WHERE state IN ('pending', 'failed') AND reason = 'internal error: UndefinedFunction';
ALTER TABLE tidings.events ADD CONSTRAINT events_no_version_mismatch
    CHECK (state NOT IN ('pending', 'failed') OR reason <> 'internal error: UndefinedFunction') NOT VALID;
