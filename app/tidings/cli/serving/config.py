"""gunicorn's settings. Its command line and GUNICORN_CMD_ARGS override them."""

import gc
import os
import signal
from importlib import import_module
from typing import Any

from gevent import monkey

from tidings.cli.main import configure_gc
from tidings.cli.serving.balancing import ConnectionCounter
from tidings.errors import SettingsError
from tidings.settings import Settings

# Reserved for HTTP requests at TIDINGS_MAX_SOCKETS. Under TLS, a WebSocket counts as a connection.
RESERVED_CONNECTIONS = 2000

configure_gc()
try:
    worker_connections = Settings.from_env().max_sockets + RESERVED_CONNECTIONS
except SettingsError as error:
    raise SystemExit(f"Error: {error}") from None

worker_class = "tidings.cli.serving.worker.Worker"
logger_class = "tidings.cli.serving.logger.Logger"
workers = int(os.environ.get("WEB_CONCURRENCY", 2))
# Each worker creates the application, with its own greenlets and connections. `on_starting` imports its code.
preload_app = False
# nginx keeps an idle connection for 60 s and Heroku's router for 90 s. The proxy must close it first.
keepalive = 95
graceful_timeout = 10
backlog = 4096
# Its default path is shared by every gunicorn of the same user.
control_socket_disable = True


def on_starting(master: Any) -> None:
    """Import once in the master, so that several workers share the memory and a new worker starts at once."""
    monkey.patch_all()  # psycopg cooperates with gevent only if it is imported after this
    # gevent's versions deliver SIGCHLD through its event loop, which the master never runs. It would then not
    # replace a dead worker.
    for module, name in ((os, "fork"), (os, "waitpid"), (signal, "signal")):
        setattr(module, name, monkey.get_original(module.__name__, name))
    # A single worker shares with no other, and the master would keep a copy of each page that it writes to.
    if master.num_workers > 1:
        import_module("tidings.web.app")
    gc.freeze()  # a collection in a worker would otherwise write to the shared pages


def pre_fork(master: Any, worker: Any) -> None:
    """Allocate in the master, which alone knows all workers, including those that a reload is stopping."""
    counters = (other.counter for other in master.WORKERS.values())
    worker.counter = ConnectionCounter.allocate_slot(counters, master.num_workers)


def child_exit(_master: Any, worker: Any) -> None:
    """A killed worker leaves a nonzero count. It may have no counter if the host overrides `pre_fork`."""
    if counter := getattr(worker, "counter", None):
        counter.reset_count()
