"""Registries in Redis of the live processes, and of the installations that share the Redis database."""

import atexit
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from redis import Redis, RedisError

from tidings.queues import QUEUES
lazy from tidings.db.database import Connection  # the relay and the scheduler do not load psycopg

WEB, RELAY, SCHEDULER = "web", "relay", "scheduler"
PROCESS_TYPES = (WEB, RELAY, SCHEDULER, *QUEUES)
HEARTBEAT_INTERVAL_SECONDS = 2
HEARTBEAT_TTL_SECONDS = 8

_PROCESS_INDEX_KEY = "tidings:processes"


@dataclass(frozen=True, slots=True)
class ProcessInfo:
    """Stored as JSON, which other releases read during an upgrade."""

    part: str  # one of PROCESS_TYPES
    host: str
    pid: int
    started_at: float
    sockets: int = 0
    is_ready: bool = True


class Heartbeat:
    """Renews a Redis key for each of `parts`. `get_details` returns the fields of ProcessInfo that change."""

    def __init__(self, redis: Redis, *parts: str, get_details: Callable[[], dict[str, Any]] = dict) -> None:
        self._redis = redis
        self._get_details = get_details
        self._identity = (socket.gethostname(), os.getpid(), time.time())
        # Containers can share both a host name and a process id.
        self._keys = {part: f"tidings:process:{secrets.token_hex(8)}" for part in parts}
        self._is_stopped = threading.Event()
        self._lock = threading.Lock()
        self.last_error: RedisError | None = None  # of the latest periodic heartbeat

    def start(self) -> None:
        threading.Thread(target=self._run_heartbeat_loop, daemon=True).start()
        atexit.register(self._unregister_process)

    def send_heartbeat(self) -> None:
        pipeline, details = self._redis.pipeline(), self._get_details()
        for part, key in self._keys.items():
            entry = msgspec.json.encode(ProcessInfo(part, *self._identity, **details))
            pipeline.set(key, entry, ex=HEARTBEAT_TTL_SECONDS)
        pipeline.sadd(_PROCESS_INDEX_KEY, *self._keys.values())
        pipeline.execute()

    def _run_heartbeat_loop(self) -> None:
        while not self._is_stopped.is_set():
            with self._lock:
                try:
                    self.send_heartbeat()
                except RedisError as error:
                    self.last_error = error
                    # After a failover the host resolves to the new primary, but open connections use the old one.
                    # The whole process shares this pool.
                    self._redis.connection_pool.disconnect(inuse_connections=False)
                else:
                    self.last_error = None
            self._is_stopped.wait(HEARTBEAT_INTERVAL_SECONDS)

    def _unregister_process(self) -> None:
        self._is_stopped.set()
        # If a heartbeat is blocked on Redis, let the key expire instead of delaying the exit.
        if self._lock.acquire(timeout=0.2):
            with suppress(RedisError):
                self.send_heartbeat()
                self._redis.delete(*self._keys.values())


def list_live_processes(redis: Redis) -> list[ProcessInfo]:
    keys = list(redis.smembers(_PROCESS_INDEX_KEY))
    entries = dict(zip(keys, redis.mget(keys), strict=True)) if keys else {}
    if expired_keys := [key for key, entry in entries.items() if entry is None]:
        redis.srem(_PROCESS_INDEX_KEY, *expired_keys)
    processes = [msgspec.json.decode(entry, type=ProcessInfo) for entry in entries.values() if entry]
    return sorted(processes, key=lambda process: (process.part, process.host, process.pid))


REGISTRATION_TTL_SECONDS = 120

_INSTALLATIONS_KEY = "tidings:installations"
# Unchanged by a restart, and by a failover to a physical replica.
_INSTALLATION_ID = """
    SELECT system_identifier || ':' || oid FROM pg_control_system(), pg_database WHERE datname = current_database()
"""


def register_installation(redis: Redis, conn: Connection) -> None:
    [(installation_id,)] = conn.execute(_INSTALLATION_ID)
    redis.zadd(_INSTALLATIONS_KEY, {installation_id: time.time() + REGISTRATION_TTL_SECONDS})
    redis.zremrangebyscore(_INSTALLATIONS_KEY, 0, time.time())


def count_installations(redis: Redis) -> int:
    return redis.zcount(_INSTALLATIONS_KEY, time.time(), "+inf")
