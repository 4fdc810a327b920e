CREATE TABLE tidings.recipients (
    kind       text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    enabled    boolean NOT NULL DEFAULT true,
    deleted    boolean NOT NULL DEFAULT false,
    locale     text,
    attributes jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (id, kind)
);

CREATE TABLE tidings.groups (
    kind    text COLLATE "C" NOT NULL,
    id      text COLLATE "C" NOT NULL,
    enabled boolean NOT NULL DEFAULT true,
    PRIMARY KEY (kind, id)
);

CREATE TABLE tidings.group_members (
    group_kind  text COLLATE "C" NOT NULL,
    group_id    text COLLATE "C" NOT NULL,
    member_kind text COLLATE "C" NOT NULL,
    member_id   text COLLATE "C" NOT NULL,
    role        text,
    PRIMARY KEY (group_kind, group_id, member_kind, member_id)
);
CREATE INDEX group_members_by_member ON tidings.group_members (member_id, member_kind);

CREATE TABLE tidings.resources (
    type       text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    group_kind text COLLATE "C",
    group_id   text COLLATE "C",
    PRIMARY KEY (type, id)
);
