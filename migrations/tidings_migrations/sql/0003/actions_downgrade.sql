DO $$
BEGIN
    IF EXISTS (SELECT FROM tidings.notifications WHERE completed_action IS NOT NULL OR imported_link IS NOT NULL) THEN
        RAISE 'tidings.notifications contains completed actions or imported links; a downgrade would lose them';
    END IF;
END $$;
ALTER TYPE tidings.import_row DROP ATTRIBUTE link;
ALTER TABLE tidings.notifications DROP completed_action, DROP imported_link, DROP prior_action, DROP prior_action_at;
