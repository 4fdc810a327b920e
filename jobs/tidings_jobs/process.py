"""The process behind `tidings worker`: one thread for each queue, so that no queue can block another."""

import gc
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from functools import partial
from threading import Event

from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database
from tidings.dispatch.dispatcher import Dispatcher
from tidings.dispatch.forwarder import run_forwarder
from tidings.dispatch.query_limits import BACKGROUND_THREAD_COUNT
from tidings.dispatch.relay import run_relay
from tidings.events.external_outbox import create_external_outboxes
from tidings.ops.heartbeat import RELAY, SCHEDULER, Heartbeat
from tidings.queues import DISPATCH, QUEUES, connect_redis
from tidings.settings import Settings
from tidings.threads import join_threads, start_daemon_thread
from tidings.tracing import configure_tracing
from tidings_jobs.schedules import run_scheduler
from tidings_jobs.tasks import WorkerContext
from tidings_jobs.worker import process_queue

# One for a dispatcher's main loop and one for each of its threads. A scheduled run needs up to 4.
MIN_CONNECTIONS_PER_QUEUE = 1 + BACKGROUND_THREAD_COUNT
FORWARDER_STOP_TIMEOUT_SECONDS = 0.5


def run_worker(settings: Settings, queue_name: str | None, should_stop: Callable[[], bool]) -> None:
    """Run the queue `queue_name`. If it is None, run the relay, the scheduler and every queue.

    An error that ends one thread stops the others and is raised, so that the process is restarted whole.
    """
    if settings.tracing:
        configure_tracing()
    redis, has_thread_ended = connect_redis(settings), Event()
    queue_names = [queue_name] if queue_name else QUEUES
    # The threads share idle connections, but the limit is the sum of theirs, so none waits for another's.
    pool_size = max(settings.pool_size, MIN_CONNECTIONS_PER_QUEUE) * len(queue_names) + len(
        settings.outbox_urls
    )

    def is_stopping() -> bool:
        return should_stop() or has_thread_ended.is_set()

    with closing(Database(replace(settings, pool_size=pool_size))) as db:
        create_context = partial(WorkerContext, settings, db, CatalogCache(db), redis, is_stopping)
        contexts = {name: create_context() for name in queue_names}
        loops = {name: partial(process_queue, name, context) for name, context in contexts.items()}
        outboxes = create_external_outboxes(settings, db) if DISPATCH in queue_names else []
        auxiliary_loops = []  # these have no heartbeat
        if not queue_name:
            loops[RELAY] = partial(run_relay, redis, is_stopping)
            loops[SCHEDULER] = partial(run_scheduler, redis, is_stopping)
            assistant, dispatcher = Dispatcher(db, settings), contexts[DISPATCH].dispatcher
            auxiliary_loops.append(partial(assistant.assist_dispatcher, dispatcher, is_stopping))
        Heartbeat(redis, *loops).start()
        gc.freeze()  # objects from startup are never freed
        # An unresponsive application database must not block the exit. An interrupted batch is forwarded again.
        forwarders = [start_daemon_thread(run_forwarder, outbox, is_stopping) for outbox in outboxes]
        _run_threads([*loops.values(), *auxiliary_loops], has_thread_ended)
        join_threads(forwarders, FORWARDER_STOP_TIMEOUT_SECONDS)


def _run_threads(loops: Collection[Callable[[], None]], has_thread_ended: Event) -> None:
    with ThreadPoolExecutor(len(loops), "worker") as executor:
        futures = [executor.submit(loop) for loop in loops]
        wait(futures, return_when=FIRST_COMPLETED)
        has_thread_ended.set()
    for future in futures:
        future.result()
