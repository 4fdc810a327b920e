-- The type and reason of an event that failed validation (event_type is null) can quote its body. Erasure finds
-- events by their body, so the quotes are deleted with it, whether by pruning, cancellation or erasure.
CREATE OR REPLACE FUNCTION tidings.clear_quoted_input() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.type := NULL;
    NEW.reason := CASE WHEN NEW.state = 'rejected' THEN 'the event was invalid; its body has been deleted' END;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER clear_quoted_input BEFORE UPDATE OF body ON tidings.events FOR EACH ROW
WHEN (NEW.body IS NULL AND OLD.body IS NOT NULL AND NEW.event_type IS NULL)
EXECUTE FUNCTION tidings.clear_quoted_input();
