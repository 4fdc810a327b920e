"""The categories and types that a recipient has muted. They affect only later deliveries.

An identity with a selected tenant reads and writes that tenant's mutes, which add to the recipient's own.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tidings.auth import Identity
from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.domain import ChangeType
from tidings.inbox.access import execute_as_recipient, open_inbox
from tidings.inbox.commands import record_change

_GET_PREFERENCES = """
    SELECT coalesce(muted_categories, '{}'), coalesce(muted_types, '{}')
    FROM tidings.open_inbox(%s, %s, %s, %s) state LEFT JOIN tidings.inboxes ON id = state.inbox_id
"""
_GET_TENANT_PREFERENCES = """
    SELECT coalesce(muted_categories, '{}'), coalesce(muted_types, '{}')
    FROM tidings.open_inbox(%s, %s, %s, %s) state
    LEFT JOIN tidings.inbox_tenants t ON t.inbox_id = state.inbox_id AND t.tenant = %s
"""
_UPSERT_TENANT_PREFERENCES = """
    INSERT INTO tidings.inbox_tenants AS t (inbox_id, tenant, muted_categories, muted_types)
    SELECT id, %(tenant)s, %(categories)s, %(types)s FROM tidings.inboxes WHERE id = %(id)s FOR NO KEY UPDATE
    ON CONFLICT (inbox_id, tenant) DO UPDATE SET muted_categories = %(categories)s, muted_types = %(types)s
    WHERE (coalesce(t.muted_categories, '{}'), coalesce(t.muted_types, '{}')) <> (%(categories)s, %(types)s)
"""
_UPDATE_PREFERENCES = """
    UPDATE tidings.inboxes SET muted_categories = %(categories)s, muted_types = %(types)s
    WHERE id = %(id)s
      AND (coalesce(muted_categories, '{}'), coalesce(muted_types, '{}')) <> (%(categories)s, %(types)s)
"""


@dataclass(frozen=True, slots=True)
class Preferences:
    """The names that are muted."""

    categories: Collection[str]
    types: Collection[str]


@dataclass(frozen=True, slots=True)
class PreferenceOption:
    """A category or a type on a settings screen."""

    name: str
    label: str
    muted: bool
    mutable: bool
    types: Sequence[PreferenceOption] = ()


def get_preferences(conn: Connection, identity: Identity) -> Preferences:
    if tenant := identity.scope.selected:
        [row] = execute_as_recipient(conn, identity, _GET_TENANT_PREFERENCES, tenant)
    else:
        [row] = execute_as_recipient(conn, identity, _GET_PREFERENCES)
    return Preferences(*row)


def get_inherited_preferences(conn: Connection, identity: Identity) -> Preferences | None:
    """Return the recipient's own mutes if a tenant is selected."""
    if not identity.scope.selected:
        return None
    return get_preferences(conn, replace(identity, scope=replace(identity.scope, selected=None)))


def save_preferences(conn: Connection, identity: Identity, muted: Preferences) -> None:
    """Replace the preferences. Opening the inbox first applies the previous ones to pending announcements."""
    inbox_id, tenant = open_inbox(conn, identity), identity.scope.selected
    params = {"id": inbox_id, "categories": sorted(set(muted.categories)), "types": sorted(set(muted.types))}
    statement = _UPSERT_TENANT_PREFERENCES if tenant else _UPDATE_PREFERENCES
    if conn.execute(statement, params | {"tenant": tenant}).rowcount:
        record_change(conn, inbox_id, ChangeType.PREFERENCES, tenant)


def list_preference_options(
    catalog: Catalog, kind: str, accept_language: str, muted: Preferences
) -> list[PreferenceOption]:
    """Return the categories visible to `kind`, with their unretired types. A category mutes its mutable types."""
    options = []
    for category in catalog.get_visible_categories(kind):
        is_muted = category.name in muted.categories
        types = []
        for each in catalog.get_visible_types(kind):
            if each.category is category and not each.retired:
                is_type_muted = each.mutable and (is_muted or each.name in muted.types)
                label = each.get_label(accept_language)
                types.append(PreferenceOption(each.name, label, is_type_muted, each.mutable))
        if types:
            label, is_mutable = category.get_label(accept_language), any(each.mutable for each in types)
            options.append(PreferenceOption(category.name, label, is_muted, is_mutable, types))
    return options
