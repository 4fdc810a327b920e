"""Stores the catalog in Postgres, where every process reads it. Owns tidings.catalog and tidings.kinds."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from math import inf

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from tidings.catalog import loader
from tidings.catalog.loader import CatalogSource, build_catalog
from tidings.catalog.model import Catalog
from tidings.db import tables
from tidings.db.database import Connection, Database
from tidings.db.listener import CATALOG_CHANNEL
from tidings.domain import CUSTOMER, KINDS, ChangeType
from tidings.errors import UnavailableError

REFRESH_INTERVAL_SECONDS = 1.0

_RECORD_RESYNC = """
    SELECT tidings.record_change(ARRAY(
        SELECT DISTINCT i.id FROM tidings.counters c JOIN tidings.inboxes i ON i.id = c.inbox_id
        WHERE (i.recipient_kind, c.type) IN (SELECT * FROM unnest(%s::text[], %s::text[]))), %s)
"""


def install_catalog(
    db: Database, names: Sequence[str], default_names: Sequence[str] = loader.DEFAULT_PRESETS
) -> Catalog:
    """Validate and store the files and presets in `names`. If it is empty, update the stored catalog's presets."""
    with db.transaction() as conn:
        # Not a table lock, which needs a privilege that the runtime role lacks.
        conn.execute("SELECT pg_advisory_xact_lock(hashtext('tidings.catalog'))")
        stored = read_stored_sources(conn)
        if stored and not names:
            sources = loader.refresh_presets(stored)
        else:
            sources = loader.read_sources(names or default_names)
        catalog = build_catalog(sources, is_stored=bool(stored and not names))
        if stored != sources:
            _store_sources(conn, sources)
            conn.execute("SELECT pg_notify(%s, '')", [CATALOG_CHANNEL])
            _store_visibility(conn, catalog)
    # One transaction per kind, because each call locks inboxes and then a row of tidings.kinds.
    with db.connect() as conn:
        for kind in KINDS:
            conn.execute("SELECT tidings.set_uuid_ids(%s, %s)", [kind, kind in catalog.uuid_kinds])
    return catalog


def read_stored_sources(conn: Connection) -> list[CatalogSource]:
    """The list is empty before the first `install_catalog`."""
    rows = conn.execute_core(select(tables.catalog.c.sources))
    return [CatalogSource(**source) for row in rows for source in row.sources]


def _store_sources(conn: Connection, sources: Sequence[CatalogSource]) -> None:
    stored = tables.catalog.c
    row = insert(tables.catalog).values(revision=1, sources=[asdict(source) for source in sources])
    upsert = row.on_conflict_do_update(
        index_elements=[stored.only_row],
        set_={"revision": stored.revision + 1, "sources": row.excluded.sources, "stored_at": func.now()},
    )
    conn.execute_core(upsert)


def _store_visibility(conn: Connection, catalog: Catalog) -> None:
    # listed_types is an allowlist for customers. For other kinds it is a denylist, so removed types stay visible.
    listed = {
        kind: {name for name, type_ in catalog.types.items() if (kind in type_.kinds) == (kind == CUSTOMER)}
        for kind in KINDS
    }
    kinds = tables.kinds
    rows = conn.execute_core(select(kinds.c.kind, kinds.c.listed_types))
    changed = [(row.kind, name) for row in rows for name in listed[row.kind] ^ set(row.listed_types)]
    # The same lock order as a dispatcher: all inboxes in one statement, then tidings.kinds.
    if changed:
        conn.execute(_RECORD_RESYNC, [*map(list, zip(*changed, strict=True)), ChangeType.RESYNC])
    for kind in sorted(KINDS):
        values = {"listed_types": sorted(listed[kind]), "uses_directory": kind not in catalog.recipients}
        conn.execute_core(update(kinds).where(kinds.c.kind == kind).values(values))


class CatalogCache:
    """A process's copy of the stored catalog, at most REFRESH_INTERVAL_SECONDS out of date."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._revision = 0
        self._catalog: Catalog | None = None
        self._refreshed_at = -inf

    def get_catalog(self, max_age_seconds: float = REFRESH_INTERVAL_SECONDS) -> Catalog:
        if self._catalog is None or time.monotonic() >= self._refreshed_at + max_age_seconds:
            return self.refresh_catalog()
        return self._catalog

    def get_at_revision(self, revision: int | None, conn: Connection) -> Catalog:
        """For a caller that has just read `revision` on `conn`. A reload uses `conn`, not a second connection."""
        if self._catalog is None or revision != self._revision:
            return self._load_catalog(conn)
        return self._catalog

    def refresh_catalog(self, conn: Connection | None = None) -> Catalog:
        self._refreshed_at = time.monotonic()
        with nullcontext(conn) if conn else self._db.connect() as conn:
            return self._load_catalog(conn)

    def _load_catalog(self, conn: Connection) -> Catalog:
        # SQL text, because requests run this query.
        query = "SELECT revision, sources FROM tidings.catalog WHERE revision <> %s"
        for revision, sources in conn.execute(query, [self._revision]).fetchall():
            if revision != self._revision:  # another thread may have loaded it during the query
                self._catalog = build_catalog([CatalogSource(**source) for source in sources], is_stored=True)
                self._revision = revision
        if self._catalog is None:
            raise UnavailableError("the database contains no catalog; run `tidings migrate`")
        return self._catalog
