"""The recipients, and the seeded stream of events for them."""

import random
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from chaos.config import Config
from chaos.history import Publication, get_tenant
from chaos.webhook_receiver import WEBHOOK_TYPE
from tidings.domain import ACCOUNT, CUSTOMER, KINDS, USER, Recipient

LARGE_SHOP_SIZE = 2500  # enough to be delivered in several chunks
EVENTS_BETWEEN_LARGE_FANOUTS = 20_000
POPULAR_USER_COUNT = 5


@dataclass(frozen=True, slots=True)
class Batch:
    """One transaction or request of the host."""

    mode: str  # sql or http; or rollback, savepoint or disconnect, which never commit
    publications: list[Publication]


def build_publication(event_id: str, *to: Recipient, expires_in: float | None = None) -> Publication:
    """The recipients in `to` must all have the same kind."""
    type, ref_type, args = {
        USER: ("SYSTEM_ANNOUNCEMENT", "SYSTEM", {"message": event_id}),
        ACCOUNT: ("system.notice", "asset", {"subject": event_id}),
        CUSTOMER: ("package.expiring", "package", {"package_name": event_id}),
    }[to[0].kind]
    event: dict[str, Any] = {
        "event_id": event_id,
        "type": type,
        "to": [{"kind": recipient.kind, "id": recipient.id} for recipient in to],
        "ref": {"type": ref_type, "id": event_id},
        "tenant": get_tenant(event_id),
        "args": args,
    }
    if expires_in or to[0].kind == CUSTOMER:
        event["expires_at"] = (datetime.now(UTC) + timedelta(seconds=expires_in or 86_400)).isoformat()
    return Publication(event, to, is_short_lived=bool(expires_in))


class Workload:
    def __init__(self, config: Config) -> None:
        self._random = random.Random(f"events {config.seed}")
        # Each id exists under all three kinds, as three different recipients.
        ids = [str(number) for number in range(config.recipient_count // len(KINDS))]
        self.recipients = [Recipient(kind, id) for id in ids for kind in KINDS]
        self._recipients_by_kind = {
            kind: [recipient for recipient in self.recipients if recipient.kind == kind] for kind in KINDS
        }
        self.shops = {
            "small": tuple(self._recipients_by_kind[ACCOUNT][:8]),
            "large": tuple(Recipient(ACCOUNT, str(number)) for number in range(LARGE_SHOP_SIZE)),
        }
        self._event_count = 0
        self._published: list[Publication] = []
        self._lock = threading.Lock()

    def generate_batch(self) -> Batch:
        with self._lock:
            mode_weights = {"sql": 50, "http": 40, "rollback": 6, "savepoint": 3, "disconnect": 1}
            [mode] = self._random.choices(list(mode_weights), list(mode_weights.values()))
            size = self._random.choice((1, 1, 3, 10, 25, 60))
            if mode in ("sql", "http"):
                return Batch(mode, [self._create_or_repeat() for _ in range(size)])
            return Batch(mode, [self._create_publication(is_rolled_back=True) for _ in range(size)])

    def _create_or_repeat(self) -> Publication:
        random_value = self._random.random()
        if self._published and random_value < 0.05:  # the original is probably still in flight
            return self._random.choice(self._published[-30:])
        if self._published and random_value < 0.1:
            return self._random.choice(self._published)
        self._published.append(self._create_publication())
        return self._published[-1]

    def _create_publication(self, is_rolled_back: bool = False) -> Publication:
        self._event_count += 1
        event_id, random_value = f"e{self._event_count}", self._random.random()
        if not is_rolled_back and len(self._published) % EVENTS_BETWEEN_LARGE_FANOUTS == 2000:
            return self._create_shop_event(event_id, "large")
        if random_value < 0.005:
            return self._create_shop_event(event_id, "small")
        if random_value < 0.25:
            # A rolled-back like has a unique actor, which distinguishes it from committed likes.
            return self._create_like(
                event_id, event_id if is_rolled_back else str(self._random.randrange(1000, 1200))
            )
        if 0.5 < random_value < 0.53:
            publication = build_publication(event_id, self._random.choice(self._recipients_by_kind[USER]))
            return Publication(
                publication.event | {"type": WEBHOOK_TYPE, "args": {}},
                publication.recipients,
                calls_webhook=True,
            )
        candidates = self._recipients_by_kind[self._random.choice(KINDS)]
        to = self._random.sample(candidates, 3 if random_value < 0.27 else 1)
        return build_publication(event_id, *to, expires_in=3 if random_value > 0.98 else None)

    def _create_like(self, event_id: str, actor: str) -> Publication:
        users = self._recipients_by_kind[USER]
        recipient = self._random.choice(users[:POPULAR_USER_COUNT] if self._random.random() < 0.3 else users)
        ref = f"listing-{recipient.id}-{self._random.randrange(4)}"
        event = {
            "event_id": event_id,
            "tenant": get_tenant(ref),
            "type": "LISTING_FAVORITED",
            "to": {"kind": recipient.kind, "id": recipient.id},
            "ref": {"type": "LISTING", "id": ref},
            "actor": {"id": actor, "name": f"Fan {actor}"},
        }
        return Publication(event, (recipient,))

    def _create_shop_event(self, event_id: str, shop: str) -> Publication:
        event = build_publication(event_id, self.shops[shop][0]).event
        return Publication(event | {"to": {"kind": "shop", "id": shop}}, self.shops[shop])
