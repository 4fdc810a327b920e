CREATE SCHEMA tracker;

CREATE TABLE tracker.users (id text PRIMARY KEY, name text NOT NULL);
CREATE TABLE tracker.organizations (id text PRIMARY KEY, name text NOT NULL);
CREATE TABLE tracker.memberships (
    organization_id text REFERENCES tracker.organizations,
    user_id         text REFERENCES tracker.users,
    PRIMARY KEY (organization_id, user_id)
);
CREATE TABLE tracker.issues (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organization_id text NOT NULL REFERENCES tracker.organizations,
    project         text NOT NULL,
    number          integer NOT NULL,
    title           text NOT NULL,
    review_state    text CHECK (review_state IN ('requested', 'approved', 'declined')),
    requester_id    text REFERENCES tracker.users,
    reviewer_id     text REFERENCES tracker.users,
    UNIQUE (organization_id, project, number)
);
CREATE TABLE tracker.watchers (
    issue_id bigint REFERENCES tracker.issues,
    user_id  text REFERENCES tracker.users,
    PRIMARY KEY (issue_id, user_id)
);
CREATE TABLE tracker.comments (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    issue_id  bigint NOT NULL REFERENCES tracker.issues,
    author_id text NOT NULL REFERENCES tracker.users,
    text      text NOT NULL
);
CREATE TABLE tracker.exports (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organization_id text NOT NULL REFERENCES tracker.organizations,
    content         text
);

-- Demo data. Ann and Bao are in both organizations.
INSERT INTO tracker.users VALUES ('ann', 'Ann'), ('bao', 'Bao'), ('carla', 'Carla'), ('dev', 'Dev');
INSERT INTO tracker.organizations VALUES ('acme', 'Acme'), ('globex', 'Globex');
INSERT INTO tracker.memberships VALUES
    ('acme', 'ann'), ('acme', 'bao'), ('acme', 'carla'), ('globex', 'ann'), ('globex', 'bao'), ('globex', 'dev');
INSERT INTO tracker.issues (organization_id, project, number, title) VALUES
    ('acme', 'WEB', 12, 'Sign-in fails after a password reset'),
    ('acme', 'WEB', 15, 'Add a dark theme to the dashboard'),
    ('acme', 'API', 7, 'Paginate the orders endpoint'),
    ('acme', 'API', 9, 'Rotate the webhook signing key'),
    ('globex', 'WEB', 12, 'The pricing page is slow on phones'),
    ('globex', 'OPS', 3, 'Move the backups to a second region');
INSERT INTO tracker.watchers SELECT id, user_id FROM tracker.issues JOIN tracker.memberships USING (organization_id);
