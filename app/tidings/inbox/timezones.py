"""The time zone in which a recipient reads `datetime` arguments if the request names none."""

from collections.abc import Iterable
from zoneinfo import ZoneInfo

from tidings.catalog.model import Catalog
from tidings.db.database import Database
from tidings.domain import Recipient
from tidings.inbox.notifications import NotificationRecord
from tidings.recipients.contacts import read_contacts

_READ_PREFERENCES = """
    SELECT id, (SELECT timezone FROM tidings.inboxes WHERE recipient_id = requested.id AND recipient_kind = %s)
    FROM unnest(%s::text[]) AS requested (id)
"""


def find_timezones(
    db: Database, catalog: Catalog, records: Iterable[NotificationRecord]
) -> dict[Recipient, ZoneInfo]:
    """Return each owner's preference, or else their contact field. Queries only for records with a `datetime`."""
    ids_by_kind: dict[str, set[str]] = {}
    for record in records if catalog.datetime_types else ():
        if record.template_key in catalog.datetime_types:
            ids_by_kind.setdefault(record.recipient_kind, set()).add(record.recipient_id)
    names: dict[Recipient, str | None] = {}
    for kind, ids in ids_by_kind.items():
        with db.transaction() as conn:
            preferences = dict(conn.execute(_READ_PREFERENCES, [kind, list(ids)]).fetchall())
            names |= {Recipient(kind, id_): name for id_, name in preferences.items()}
            if unset_ids := [id_ for id_, name in preferences.items() if not name]:
                contacts = read_contacts(conn, catalog, kind, unset_ids)
                names |= {recipient: contact.timezone for recipient, contact in contacts.items()}
    return {recipient: ZoneInfo(name) for recipient, name in names.items() if name}
