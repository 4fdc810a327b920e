"""Sends one channel's messages on its own threads and connections, so that it delays no other channel."""

import logging
import random
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from math import inf

from tidings.channels import limits, repository
from tidings.channels.claims import ClaimedMessage, claim_messages
from tidings.channels.interface import ChannelContext, Sender, SendResult, SendStatus, Transport
from tidings.channels.repository import DeliveryUpdate
from tidings.domain import ChannelState
from tidings.tracing import record_spans

# A fast channel claims as many additional messages as it sent in this time, so that its threads do not wait.
PREFETCH_SECONDS = 0.1
MAX_PREFETCH_COUNT = 128
MAX_WAIT_SECONDS = 1  # a message that waited longer for a thread is requeued, because its check is outdated
MAX_EXTRA_ROWS = 500
MAX_THROTTLED_ATTEMPTS = 2  # further 429s neither lengthen the delay nor use a retry

_FINAL_STATES = {
    SendStatus.SENT: ChannelState.SENT,
    SendStatus.NO_ADDRESS: ChannelState.NO_ADDRESS,
    SendStatus.FAILED: ChannelState.FAILED,
    SendStatus.SUPPRESS: ChannelState.FAILED,
}

log = logging.getLogger(__name__)


class ChannelExecutor:
    def __init__(self, context: ChannelContext, transport: Transport) -> None:
        self.context = context
        self._transport = transport
        self._threads = ThreadPoolExecutor(transport.max_concurrency, context.channel.key)
        self._idle_senders: list[Sender] = []
        self._busy_senders: set[Sender] = set()
        self._concurrency = transport.max_concurrency
        self._sent_times: deque[float] = deque(maxlen=MAX_PREFETCH_COUNT)
        self._extra_rows = 0
        self._is_closed = False
        self._paused_at = -inf
        # A result of None means that the message was not attempted.
        self._results: list[
            tuple[ClaimedMessage, SendResult | None]
        ] = []  # retained until they are committed
        self.in_flight: dict[Future[SendResult | None], ClaimedMessage] = {}
        self.claim_at = 0.0  # by time.monotonic(); no claim can succeed earlier

    @property
    def capacity(self) -> int:
        while self._sent_times and self._sent_times[0] < time.monotonic() - PREFETCH_SECONDS:
            self._sent_times.popleft()
        is_limited = self.context.channel.rate_limit or self._concurrency < self._transport.max_concurrency
        return max(0, self._concurrency + (0 if is_limited else len(self._sent_times)) - len(self.in_flight))

    def start_messages(self) -> bool:
        """Claim due deliveries and start their messages. Return whether more rows may need processing at once."""
        if not (capacity := self.capacity):
            return False
        result = claim_messages(self.context, self._transport, capacity, self._extra_rows)
        claimed_at = time.monotonic()
        self.claim_at = claimed_at + result.retry_seconds
        self._extra_rows = min(2 * result.unsent_count, MAX_EXTRA_ROWS)
        for claimed in result.messages:
            self.in_flight[self._threads.submit(self._send_message, claimed, claimed_at)] = claimed
        return result.unsent_count > 0 and len(result.messages) < capacity

    def record_results(self) -> None:
        for future in list(filter(Future.done, self.in_flight)):
            result = None if future.cancelled() else future.result()
            self._results.append((claimed := self.in_flight.pop(future), result))
            if result:
                self._update_concurrency(result)
                self._log_result(claimed, result)
        if not self._results:
            return
        with repository.open_transaction(self.context.db) as conn:
            for claimed, result in self._results:
                if result and result.pause_seconds is not None:
                    limits.suspend_channel(
                        conn, self.context.channel, result.reason or "", result.pause_seconds
                    )
                if result and result.status == SendStatus.SUPPRESS:
                    limits.suppress_address(conn, claimed.delivery_id, claimed.message.address, result.reason)
            repository.update_deliveries(conn, [self._build_update(*each) for each in self._results])
        self._results = []

    def cancel_waiting_messages(self) -> None:
        for future in self.in_flight:
            future.cancel()

    def abort_messages(self) -> None:
        """The aborted messages are due again once `record_results` has run, and use no retry."""
        self.cancel_waiting_messages()
        for future in [future for future in self.in_flight if not future.done()]:
            self._results.append((self.in_flight.pop(future), None))
        self.close()
        for sender in self._busy_senders.copy():
            sender.abort_message()

    def close(self) -> None:
        """A busy sender is closed by its thread."""
        self._is_closed = True
        self._threads.shutdown(wait=False)
        self._close_idle_senders()

    def _close_idle_senders(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle_senders.pop().close()

    def _send_message(self, claimed: ClaimedMessage, claimed_at: float) -> SendResult | None:
        """Runs on a thread of the pool."""
        if (
            self._is_closed
            or self._paused_at > claimed_at
            or time.monotonic() > claimed_at + MAX_WAIT_SECONDS
        ):
            return None
        try:
            sender = self._idle_senders.pop()
        except IndexError:
            sender = self._transport.create_sender()
        self._busy_senders.add(sender)
        started_at_ns = time.time_ns()
        try:
            result = sender.send_message(claimed.message)
        except Exception as error:  # its message may contain an address or a secret
            result = SendResult(SendStatus.RETRY, type(error).__name__)
            sender.close()
        else:
            self._idle_senders.append(sender)
        self._busy_senders.discard(sender)
        attributes = {
            "event_id": claimed.message.event_id,
            "message_id": claimed.message.id,
            "status": result.status,
        }
        record_spans(
            f"send {self.context.channel.key}", claimed.traceparents, started_at_ns, attributes, result.reason
        )
        if result.pause_seconds is not None:
            self._paused_at = time.monotonic()
        if self._is_closed:
            self._close_idle_senders()
        return result

    def _update_concurrency(self, result: SendResult) -> None:
        """After a pause, restart with one message at a time."""
        if result.pause_seconds is None:
            self._concurrency = min(self._concurrency + 1, self._transport.max_concurrency)
            self._sent_times.append(time.monotonic())
        else:
            self._concurrency = 1

    def _is_exhausted(self, claimed: ClaimedMessage, result: SendResult) -> bool:
        """THROTTLED never exhausts the retries, because a backlog can exceed a provider's limit many times."""
        delays = self.context.settings.webhook_retry_delays
        return (
            result.status == SendStatus.RETRY
            and result.pause_seconds != inf
            and claimed.attempts >= len(delays)
        )

    def _log_result(self, claimed: ClaimedMessage, result: SendResult) -> None:
        if result.status in (SendStatus.SENT, SendStatus.NO_ADDRESS):
            return
        fields = {
            "channel": self.context.channel.key,
            "event_id": claimed.message.event_id,
            "failure": result.reason,
        }
        if result.pause_seconds == inf:
            log.error("channel disabled until an operator resumes it", extra=fields)
        elif result.status in _FINAL_STATES:
            log.error("message was rejected permanently", extra=fields)
        elif self._is_exhausted(claimed, result):
            log.error("message exhausted its retries", extra=fields)
        else:
            log.warning("message will be retried", extra=fields)

    def _build_update(self, claimed: ClaimedMessage, result: SendResult | None) -> DeliveryUpdate:
        if result is None:
            return DeliveryUpdate(claimed.delivery_id)
        state = (
            ChannelState.FAILED if self._is_exhausted(claimed, result) else _FINAL_STATES.get(result.status)
        )
        if state:
            return DeliveryUpdate(
                claimed.delivery_id, state, result.reason, is_failure=state == ChannelState.FAILED
            )
        delays = self.context.settings.webhook_retry_delays or (0,)
        # The jitter spreads the retries of messages that failed together.
        seconds = max(delays[min(claimed.attempts, len(delays) - 1)], result.retry_after) * random.uniform(
            1, 1.2
        )
        if result.pause_seconds == inf:  # the suspension delays it until the channel is resumed
            seconds = 0
        is_failure = result.status != SendStatus.THROTTLED or claimed.attempts < MAX_THROTTLED_ATTEMPTS
        return DeliveryUpdate(
            claimed.delivery_id, reason=result.reason, delay_seconds=seconds, is_failure=is_failure
        )
