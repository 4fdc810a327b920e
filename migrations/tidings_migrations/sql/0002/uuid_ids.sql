ALTER TABLE tidings.kinds ADD COLUMN has_uuid_ids boolean NOT NULL DEFAULT false;
