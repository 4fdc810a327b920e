ALTER TABLE tidings.notifications ADD completed_action text, ADD imported_link text,
    ADD prior_action text, ADD prior_action_at timestamptz;
ALTER TYPE tidings.import_row ADD ATTRIBUTE link text;
