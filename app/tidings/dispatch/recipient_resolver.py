"""Resolves an event's `to` into recipients, and checks their availability in the host's tables."""

from collections.abc import Iterable, Iterator

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.dispatch.query_limits import LARGE, DeferredError, QueryBudget, QueryLimits
from tidings.dispatch.row_buffer import BufferedRows, RowBuffer
from tidings.domain import EVERYONE, KINDS, TOPIC, DeliveryOutcome, Recipient
from tidings.errors import HostQueryError
from tidings.events.validation import Address, Event
from tidings.recipients import host_queries

CHUNK_SIZE = 1000

# Kind, id, and a tag for tidings.resolve_delivery_outcomes: a predetermined DeliveryOutcome, TOPIC if only a
# topic addresses the recipient, or None. A plain tuple, because millions are serialized as JSON.
ResolvedRecipient = tuple[str, str, str | None]
type _GroupKey = tuple[Address, str | None]  # with the value of :tenant


class RecipientResolver:
    """Resolves the events of one batch, with one query per group, on the connection of the claim.

    Members are buffered because that connection cannot write chunks while it streams a query's rows.
    """

    def __init__(self, conn: Connection, catalog: Catalog, limits: QueryLimits) -> None:
        self._conn = conn
        self._catalog = catalog
        self._allows_large_groups = limits.tier.after_timeout is None
        # Separate budgets, so that a slow group does not shorten the timeout of an availability query.
        self.group_budget = QueryBudget(conn, limits)
        self._availability_budget = QueryBudget(conn, limits)
        self._groups: dict[_GroupKey, BufferedRows | HostQueryError | DeferredError] = {}
        self._buffer = RowBuffer[tuple[str, str]]()

    def close(self) -> None:
        self._buffer.close()

    def is_cached(self, event: Event) -> bool:
        """Whether resolving `event` needs neither a query nor a scan of a large group."""
        return all(
            isinstance(group := self._groups.get(self._get_key(address, event.tenant)), Exception)
            or (group is not None and group.row_count <= CHUNK_SIZE)
            for address in _get_groups(event)
        )

    def list_recipients(self, event: Event) -> list[ResolvedRecipient] | None:
        """Return the distinct recipients, or None if there are more than CHUNK_SIZE.

        Raises DeferredError if a group is too slow or too large for this tier.
        """
        if not ((groups := _get_groups(event)) or event.excluded):
            return [(*address, None) for address in event.to if address.kind in KINDS]
        # All groups are read first, so that an event with a slow group never enters the LARGE tier.
        for address in groups:
            self._load_group(address, event.tenant)
        recipients: dict[tuple[str, str], ResolvedRecipient] = {}
        for recipient in self._iterate_recipients(event, event.to):
            # Any other address takes precedence over a topic, because a topic excludes the actor.
            if (key := recipient[:2]) not in recipients or recipients[key][2]:
                recipients[key] = recipient
            if groups and len(recipients) > CHUNK_SIZE:
                self._require_large_tier(groups[0])
                return None
        return list(recipients.values())

    def stream_recipients(self, event: Event) -> Iterator[ResolvedRecipient]:
        """A member of two groups is yielded twice. `deliveries` deduplicates them."""
        return self._iterate_recipients(event, sorted(event.to, key=lambda address: address.kind == TOPIC))

    def stream_members(self, address: Address, tenant: str | None) -> Iterator[tuple[str, str]]:
        """Raises DeferredError if the group is too slow or too large for this tier."""
        if (group := self._load_group(address, tenant)).row_count > CHUNK_SIZE:
            self._require_large_tier(address)
        return self._buffer.read_rows(group)

    def find_unavailable(self, kind: str, recipients: Iterable[ResolvedRecipient]) -> set[Recipient]:
        """Return the recipients of `kind` that its `available` query does not return."""
        if not (ids := {recipient[1] for recipient in recipients if recipient[0] == kind}):
            return set()
        with self._availability_budget.limit_query(self._catalog.recipients[kind]) as timeout:
            available = host_queries.query_available_recipients(self._conn, self._catalog, kind, ids, timeout)
        return {Recipient(kind, recipient_id) for recipient_id in ids.difference(available)}

    def _iterate_recipients(self, event: Event, addresses: Iterable[Address]) -> Iterator[ResolvedRecipient]:
        recipients = self._expand_addresses(event, addresses)
        if not (excluded := event.excluded):
            return recipients
        return (
            (*each[:2], DeliveryOutcome.EXCLUDED) if each[:2] in excluded else each for each in recipients
        )

    def _expand_addresses(self, event: Event, addresses: Iterable[Address]) -> Iterator[ResolvedRecipient]:
        for address in addresses:
            if address.kind in KINDS:
                yield (*address, None)
            elif address.kind == EVERYONE:
                # An exclusion uses the idempotency key now, so that the inbox never copies the announcement.
                yield from ((*each, None) for each in sorted(event.excluded) if each.kind == address.id)
            else:
                # Only a topic can have members of a kind that the type does not allow.
                tag, allowed_kinds = TOPIC if address.kind == TOPIC else None, event.type.kinds
                for kind, member_id in self._buffer.read_rows(self._load_group(address, event.tenant)):
                    yield kind, member_id, tag if kind in allowed_kinds else DeliveryOutcome.UNAVAILABLE

    def _require_large_tier(self, address: Address) -> None:
        if not self._allows_large_groups:
            raise DeferredError(LARGE.get_queue(host_queries.get_members_query(self._catalog, address.kind)))

    def _get_key(self, address: Address, tenant: str | None) -> _GroupKey:
        """All tenants share the result of a query that does not bind :tenant."""
        return address, tenant if ":tenant" in host_queries.get_members_query(
            self._catalog, address.kind
        ).sql else None

    def _load_group(self, address: Address, tenant: str | None) -> BufferedRows:
        if (key := self._get_key(address, tenant)) not in self._groups:
            try:
                self._groups[key] = self._query_group(*key)
            except (HostQueryError, DeferredError) as error:
                self._groups[key] = error
        if isinstance(group := self._groups[key], Exception):
            raise group.with_traceback(None)
        return group

    def _query_group(self, address: Address, tenant: str | None) -> BufferedRows:
        row_limit = None if self._allows_large_groups else CHUNK_SIZE + 1
        query = host_queries.get_members_query(self._catalog, address.kind)
        with self.group_budget.limit_query(query) as timeout:
            rows = host_queries.stream_group_members(
                self._conn, self._catalog, *address, tenant, row_limit, timeout
            )
            if self._catalog.uuid_kinds:
                rows = ((kind, self._catalog.normalize_id(kind, member_id)) for kind, member_id in rows)
            return self._buffer.write_rows(rows)


def _get_groups(event: Event) -> list[Address]:
    return [address for address in event.to if address.kind not in KINDS and address.kind != EVERYONE]
