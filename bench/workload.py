"""The events that every system receives: a seeded mix of types, texts, actors and recipients."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

ACTOR_NAMES = ("Ana Souza", "Trần Minh Khoa", "王小明", "Priya Nair", "Jonas Müller", "O'Neil", "Zoë 🎉")
LISTING_TITLES = (
    "Road bike, 54 cm",
    "Căn hộ 2 phòng ngủ, Quận 7",
    "二手相机",
    'Oak table 72" & six chairs',
    "Sofa",
)
PLANS = ("Starter", "Pro yearly", "Gói Doanh nghiệp")
DEVICES = ("Firefox on Linux", "Safari on iPhone", "Chrome on Windows")
TENANTS = tuple(f"tenant-{number}" for number in range(100))

# type, weight, reference type, text argument, its values, whether it has an actor
EVENT_MIX = (
    ("PAYMENT_SUCCESS", 4, "PAYMENT_ORDER", None, (), False),
    ("WALLET_TOPUP_SUCCESS", 2, "WALLET", None, (), False),
    ("LISTING_APPROVED", 4, "LISTING", "listing_title", LISTING_TITLES, False),
    ("LISTING_EXPIRING", 2, "LISTING", "listing_title", LISTING_TITLES, False),
    ("PACKAGE_RENEWED", 2, "USER_PACKAGE", "package_name", PLANS, False),
    ("NEW_DEVICE_LOGIN", 2, "USER", "device", DEVICES, False),
    ("LISTING_FAVORITED", 3, "LISTING", "listing_title", LISTING_TITLES, True),
    ("INQUIRY_RECEIVED", 1, "INQUIRY", "listing_title", LISTING_TITLES, True),
)

_id_blocks = itertools.count(1)


@dataclass(frozen=True, slots=True)
class Event:
    """One notification for one user. No two share a `ref`, which identifies its frame."""

    user: int
    type: str
    ref_type: str
    ref: str
    args: dict[str, Any]
    actor: str | None
    expected_text: str  # a substring of the rendered text

    @property
    def peer_text(self) -> str:
        """The notification text for peers, which have no templates."""
        return f"{self.actor or 'Update'}: {' '.join(map(str, self.args.values()))} is ready for you to see."


class Workload:
    def __init__(self) -> None:
        self._random = random.Random(1)
        self._ref_counter = itertools.count(1)
        self._mix = [entry for entry in EVENT_MIX for _ in range(entry[1])]

    def generate_events(self, count: int, users: Sequence[int]) -> list[Event]:
        return [self.generate_event(self._random.choice(users)) for _ in range(count)]

    def generate_group_event(self) -> Event:
        """Return an event without an actor, for a group recipient."""
        return next(event for event in map(self.generate_event, itertools.repeat(0)) if not event.actor)

    def generate_event(self, user: int) -> Event:
        choose = self._random.choice
        type_, _, ref_type, argument, values, has_actor = choose(self._mix)
        if argument:
            expected_text = choose(values)
            args: dict[str, Any] = {argument: expected_text}
        else:
            amount = self._random.randrange(1, 1000)
            expected_text, args = str(amount), {"amount": amount, "currency": choose(("USD", "VND", "EUR"))}
        actor = choose(ACTOR_NAMES) if has_actor else None
        return Event(user, type_, ref_type, str(next(self._ref_counter)), args, actor, expected_text)


def allocate_ids(count: int) -> range:
    """Return `count` recipient ids that no other case uses."""
    first = next(_id_blocks) * 2_000_000
    return range(first, first + count)


def get_user_ids(count: int) -> range:
    return range(1, count + 1)
