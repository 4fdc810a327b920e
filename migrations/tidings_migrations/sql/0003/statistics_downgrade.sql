DROP TABLE tidings.cancelled_addresses, tidings.count_increments, tidings.notification_counts;
DROP INDEX tidings.channel_deliveries_failing;
ALTER TABLE tidings.channel_deliveries DROP failed_at;
DROP INDEX tidings.audit_log_sent_events;
ALTER TABLE tidings.scheduled_runs DROP next_run_at;
ALTER TABLE tidings.events DROP is_duplicate;

WITH old AS (DELETE FROM tidings.ending_counts RETURNING *)
INSERT INTO tidings.ending_counts
SELECT minute, replace(ending, 'duplicate', 'delivered'),
       CASE WHEN bucket < 0 THEN bucket
            ELSE width_bucket(bucket - 1, '{22,30,43,52,60,73,82,90,103,112,120,136,144,166,188,300}'::integer[]) END,
       sum(events), sum(seconds)
FROM old GROUP BY 1, 2, 3;
