-- The columns of NotificationRecord. Timestamps are in UTC, independently of the session's time zone.
CREATE OR REPLACE VIEW tidings.notification_records AS
SELECT id, recipient_kind, recipient_id, tenant, CASE WHEN swept_at = 'infinity' THEN 'hidden' ELSE place END AS place,
       type, category, priority, icon, title, body, template_key,
       template_args, ref_type, ref_id, actor_count, actors -> 0 AS latest_actor,
       read_at AT TIME ZONE 'UTC' AS read_at, seen_at AT TIME ZONE 'UTC' AS seen_at,
       CASE WHEN snoozed_until IS NULL THEN archived_at END AT TIME ZONE 'UTC' AS archived_at,
       snoozed_until AT TIME ZONE 'UTC' AS snoozed_until,
       nullif(expired_at, '9999-12-31 00:00+00') AT TIME ZONE 'UTC' AS expired_at,  -- see tidings.get_max_expiry
       activity_at AT TIME ZONE 'UTC' AS activity_at,
       created_at AT TIME ZONE 'UTC' AS created_at, completed_action, imported_link
FROM tidings.notifications;
