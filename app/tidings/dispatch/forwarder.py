"""The loop that drains one external outbox. Each has its own thread and connections, so it delays no other."""

import time
from collections.abc import Callable
from contextlib import closing

from tidings.db.database import is_outage
from tidings.db.listener import OUTBOX_CHANNEL, Listener
from tidings.dispatch.dispatcher import MAX_LINGER_SECONDS
from tidings.dispatch.polling import POLL_SECONDS
from tidings.events.claims import MAX_CLAIM_ROWS
from tidings.events.external_outbox import ExternalOutbox
from tidings.retry import UnconditionalRetry, run_with_retry


def run_forwarder(outbox: ExternalOutbox, should_stop: Callable[[], bool]) -> None:
    with closing(outbox.source), closing(Listener(outbox.source, f"{OUTBOX_CHANNEL}_0")) as listener:

        def forward_or_wait() -> None:
            if not outbox.request_notify():
                listener.wait_for_notify(POLL_SECONDS)
                return
            while (event_count := outbox.forward_batch()) > 1 and not should_stop():
                listener.wait_for_notify(0)  # unread messages would fill the server's NOTIFY queue
                if event_count < MAX_CLAIM_ROWS:
                    time.sleep(MAX_LINGER_SECONDS)

        retry = UnconditionalRetry(f"cannot drain the outbox in {outbox.name}; retrying", is_outage)
        run_with_retry(forward_or_wait, retry, should_stop=should_stop)
