"""Events for recipients who have no tab, and the checks of the messages that the channels send them."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from chaos.balancer import Balancer
from chaos.history import History
from chaos.host import Host
from chaos.providers import CHANNEL_TYPE, EMAIL_DELAY_SECONDS, Providers, Receipt
from chaos.workload import Batch, build_publication
from tests.support.inbox import Inbox
from tidings.domain import USER, Recipient

RECIPIENT_COUNT = 20
MIN_EVENT_COUNT = 60
EVENT_INTERVAL_SECONDS = 0.2
# A message that was accepted this long before a crash may not have been committed, on a loaded machine.
COMMIT_SECONDS = 5
# The faults that can separate a provider's acceptance from its commit. A failover may lose a commit.
_CRASHES = ("kill webhooks", "kill Postgres primary", "kill Redis primary")

type MessageKey = tuple[str, str, str]  # channel, recipient id, event id


class ChannelTraffic:
    """Every third event is marked read by its reference as soon as it is published."""

    def __init__(self, providers: Providers, balancer: Balancer, history: History) -> None:
        self._providers = providers
        self._balancer = balancer
        self._history = history
        self._recipient_ids = [f"absent-{number}" for number in range(RECIPIENT_COUNT)]
        self._expected: set[MessageKey] = set()
        self._optional: set[MessageKey] = set()  # a fault delayed the read until the e-mail may have been due
        self._crash_intervals: list[tuple[float, float]] = []

    def register_recipients(self) -> None:
        for recipient_id in self._recipient_ids:
            contact = self._providers.build_contact(recipient_id)
            self._balancer.call_api("PUT", f"/api/v1/recipients/{USER}/{recipient_id}", contact)
            # A subscription gets the notifications of the tenants that its token grants, so these events have none.
            browser = self._providers.push_service.subscribe_inbox(Inbox(self._balancer, USER, recipient_id))
            self._providers.push_owners[browser.endpoint] = recipient_id

    def publish_events(self, host: Host, faults_finished: threading.Event) -> None:
        for number in itertools.count():
            if faults_finished.wait(EVENT_INTERVAL_SECONDS) and number >= MIN_EVENT_COUNT:
                return
            # Two consecutive events share a recipient, so that digests have several members.
            event_id, recipient_id = f"away{number}", self._recipient_ids[number // 2 % RECIPIENT_COUNT]
            publication = build_publication(event_id, Recipient(USER, recipient_id))
            event = publication.event | {"type": CHANNEL_TYPE, "args": {"text": event_id}, "tenant": None}
            started = time.monotonic()
            host.publish_batch(Batch("sql" if number % 2 else "http", [replace(publication, event=event)]))
            self._expected |= {(channel, recipient_id, event_id) for channel in ("chat", "web_push")}
            if number % 3:
                self._expected.add(("email", recipient_id, event_id))
                continue
            self._balancer.call_api("POST", f"/api/v1/references/SYSTEM/{event_id}/read", {})
            if time.monotonic() < started + EMAIL_DELAY_SECONDS:
                self._history.increment_counter("reads before e-mail")
            else:
                self._optional.add(("email", recipient_id, event_id))

    def record_fault(self, name: str, started: float) -> None:
        if name in _CRASHES:
            self._crash_intervals.append((started - COMMIT_SECONDS, time.monotonic() + 1))

    def find_violations(self) -> dict[str, list[str]]:
        receipts: dict[MessageKey, list[Receipt]] = defaultdict(list)
        for receipt in self._providers.receipts:
            receipts[receipt.channel, receipt.recipient_id, receipt.event_id].append(receipt)
            self._history.increment_counter(f"sent by {receipt.channel}")
        return {
            "no lost messages": [*map(str, self._expected - receipts.keys())],
            "no message after a read, or to another recipient": [
                *map(str, receipts.keys() - self._expected - self._optional)
            ],
            "messages repeat only after a crash": list(self._find_repeats(receipts)),
        }

    def _find_repeats(self, receipts: dict[MessageKey, list[Receipt]]) -> Iterator[str]:
        for key, copies in receipts.items():
            if len({copy.message_id for copy in copies}) > 1:
                yield f"{key} was repeated with another Message-ID"
            for copy in copies[:-1]:
                self._history.increment_counter("repeated messages")
                if not any(start <= copy.accepted_at <= end for start, end in self._crash_intervals):
                    yield f"{key} was repeated without a crash"
