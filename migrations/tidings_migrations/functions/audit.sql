-- Records a change of the catalog, whichever command or role stores it, with the files that differ.
CREATE OR REPLACE FUNCTION tidings.audit_catalog_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tidings.audit_log (principal, action, subject)
    SELECT 'role:' || session_user, 'change catalog',
           concat_ws(': ', 'revision ' || NEW.revision, string_agg(
               name || CASE WHEN previous.text IS NULL THEN ' added' WHEN stored.text IS NULL THEN ' removed'
                            ELSE ' changed' END, ', ' ORDER BY name))
    FROM jsonb_to_recordset(OLD.sources) AS previous (name text, text text)
    FULL JOIN jsonb_to_recordset(NEW.sources) AS stored (name text, text text) USING (name)
    WHERE previous.text IS DISTINCT FROM stored.text;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER audit_catalog_change AFTER UPDATE ON tidings.catalog
    FOR EACH ROW WHEN (OLD.sources <> NEW.sources) EXECUTE FUNCTION tidings.audit_catalog_change();
