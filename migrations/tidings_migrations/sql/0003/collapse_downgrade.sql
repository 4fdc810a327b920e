DO $$
BEGIN
    IF EXISTS (SELECT FROM tidings.collapse_keys) THEN
        RAISE 'tidings.collapse_keys contains rows; a downgrade would lose them';
    ELSIF EXISTS (SELECT FROM tidings.deliveries WHERE outcome IN ('excluded', 'throttled')) THEN
        RAISE 'tidings.deliveries contains excluded or throttled outcomes; revision 0002 cannot read them';
    END IF;
END $$;
DROP TABLE tidings.collapse_keys, tidings.throttle_entries;
ALTER TYPE tidings.message
    DROP ATTRIBUTE collapse_key, DROP ATTRIBUTE is_silent,
    DROP ATTRIBUTE throttle_key, DROP ATTRIBUTE throttle_limit, DROP ATTRIBUTE throttle_seconds;
