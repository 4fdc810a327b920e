CREATE SEQUENCE tidings.idle_dispatcher MINVALUE 0;
ALTER TABLE tidings.kinds ADD min_version bigint NOT NULL DEFAULT 0;
CREATE TABLE tidings.database_identity (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    identity text NOT NULL
);
