-- Counts each finished event once, also with concurrent callers. Returns whether it stopped at row_limit.
CREATE OR REPLACE FUNCTION tidings.count_event_outcomes(row_limit integer, bucket_bounds float8[]) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    window_start timestamptz;
    horizon timestamptz;
    window_end timestamptz;
BEGIN
    SELECT counted_until INTO window_start FROM tidings.ending_watermark FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- finished_at is set before the commit, so stop before the start of every transaction that is writing events.
    -- Another role's xact_start is hidden, and is assumed to be one minute ago.
    SELECT least(now(), min(coalesce(a.xact_start, now() - interval '1 minute'))) - interval '1 microsecond'
    INTO horizon
    FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.relation = 'tidings.events'::regclass AND l.mode = 'RowExclusiveLock' AND a.datname = current_database();
    IF horizon <= window_start THEN
        RETURN false;
    END IF;
    -- Postgres rewrites `= false` into a form that no longer matches events_by_age.
    window_end := least(horizon, (
        SELECT finished_at FROM tidings.events WHERE (body IS NULL) IS FALSE AND finished_at > window_start
        ORDER BY finished_at OFFSET row_limit - 1 LIMIT 1));

    WITH counted AS (
        SELECT date_bin('1 minute', finished_at, 'epoch') AS minute,
               CASE WHEN state <> 'done' THEN state WHEN is_duplicate THEN 'duplicate'
                    ELSE coalesce(resolution, 'delivered') END AS ending,
               CASE WHEN state <> 'done' THEN -1
                    -- Only the body of a delayed event is searched, which keeps the usual case cheap.
                    WHEN finished_at - created_at > '1 second' AND strpos(body, '"deliver_at"') > 0
                         AND body ~ '"deliver_at"\s*:\s*"' THEN -1
                    ELSE width_bucket(date_part('epoch', finished_at - created_at), bucket_bounds) END AS bucket,
               CASE WHEN state = 'failed' THEN type END AS failed_type,
               count(*) AS events, greatest(extract(epoch FROM sum(finished_at - created_at)), 0) AS seconds
        FROM tidings.events WHERE (body IS NULL) = ANY ('{f,t}') AND finished_at > window_start AND finished_at <= window_end
        GROUP BY 1, 2, 3, 4
    ), failures AS (
        INSERT INTO tidings.count_increments (created_at, type, failed)
        SELECT minute, failed_type, events FROM counted WHERE failed_type IS NOT NULL)
    INSERT INTO tidings.ending_counts AS c
    SELECT coalesce(minute, '-infinity'), ending, bucket, sum(events), sum(seconds) FROM counted
    GROUP BY GROUPING SETS ((minute, ending, bucket), (ending, bucket))
    ON CONFLICT (minute, ending, bucket) DO UPDATE
    SET events = c.events + excluded.events, seconds = c.seconds + excluded.seconds;

    DELETE FROM tidings.ending_counts WHERE minute > '-infinity' AND minute < now() - interval '8 days';
    -- Once an hour, merge the minutes that only the chart of a week reads.
    IF date_trunc('hour', window_start) <> date_trunc('hour', window_end) THEN
        WITH merged AS (
            DELETE FROM tidings.ending_counts
            WHERE minute > '-infinity' AND minute < now() - interval '26 hours'
              AND minute <> date_bin('2 hours', minute, 'epoch') RETURNING *)
        INSERT INTO tidings.ending_counts AS c
        SELECT date_bin('2 hours', minute, 'epoch'), ending, bucket, sum(events), sum(seconds) FROM merged GROUP BY 1, 2, 3
        ON CONFLICT (minute, ending, bucket) DO UPDATE
        SET events = c.events + excluded.events, seconds = c.seconds + excluded.seconds;
    END IF;
    UPDATE tidings.ending_watermark SET counted_until = window_end;
    RETURN window_end < horizon;
END $$;
