DROP INDEX tidings.events_by_participant, tidings.scheduled_addresses_by_id;
DROP FUNCTION tidings.extract_participant_ids;
