"""Runs the publishing threads and the tabs, from the first event until the system is quiescent."""

import random
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from chaos.balancer import TIMEOUT_SECONDS, Balancer, StoppedError
from chaos.channels import ChannelTraffic
from chaos.cluster import Cluster
from chaos.config import Config
from chaos.history import History
from chaos.host import Host
from chaos.providers import Providers
from chaos.tab import Tab
from chaos.workload import Batch, Workload, build_publication
from tests.support.servers import execute_sql
from tests.support.tenants import FULL_SCOPE, PARTIAL_SCOPES
from tests.support.waiting import wait_until
from tidings.domain import USER, Recipient

HOST_THREAD_COUNT = 4
PROBE = Recipient(USER, "probe")
SCOPES = (FULL_SCOPE, *PARTIAL_SCOPES)

_HAS_PENDING_WORK_SQL = """
    SELECT EXISTS (SELECT FROM tidings.outbox) OR EXISTS (SELECT FROM tidings.chunks)
        OR EXISTS (SELECT FROM tidings.events WHERE state = 'pending')
        OR EXISTS (SELECT FROM tidings.notifications WHERE due_at < now() + interval '1 hour')
"""
_PENDING_MESSAGES_SQL = "SELECT FROM tidings.channel_deliveries WHERE run_at IS NOT NULL LIMIT 1"
_VERSIONS_SQL = "SELECT recipient_kind, recipient_id, version FROM tidings.inboxes"


class Traffic:
    def __init__(self, config: Config, cluster: Cluster, history: History, providers: Providers) -> None:
        self._config = config
        self._service = cluster.service
        self._history = history
        self._balancer = Balancer(cluster, history)
        self._workload = Workload(config)
        self._faults_finished = threading.Event()
        self._publishers: list[threading.Thread] = []
        self._probes: list[Tab] = []
        self.tabs: list[Tab] = []
        self.channels = ChannelTraffic(providers, self._balancer, history)

    def start(self) -> None:
        self._fill_directory()
        self.channels.register_recipients()
        balancer, history, seed = self._balancer, self._history, self._config.seed
        # Sampled with replacement from the first half, so some recipients have several tabs and others none.
        connected_recipients = self._workload.recipients[: self._config.recipient_count // 2]
        tab_recipients = random.Random(f"tabs {seed}").choices(
            connected_recipients, k=self._config.socket_count
        )
        urls, action_interval = [node.ws_url for node in balancer.nodes], self._config.action_interval
        self._probes = [Tab(PROBE, balancer, history, [url]) for url in urls]
        self.tabs = [
            Tab(to, balancer, history, urls, action_interval, f"{seed} {index}", SCOPES[index % len(SCOPES)])
            for index, to in enumerate(tab_recipients)
        ]
        self.tabs += self._probes
        for tab in self.tabs:
            self._start_thread(tab.run)
        wait_until(lambda: all(tab.count for tab in self.tabs), TIMEOUT_SECONDS, "every tab to connect")
        self._publishers = [
            self._start_thread(partial(self._run_publisher, index)) for index in range(HOST_THREAD_COUNT)
        ]
        self._publishers.append(self._start_thread(self._run_channel_publisher))

    def measure_recovery(self, name: str, timeout: float) -> float | None:
        """Return the seconds until one event by SQL and one by HTTP reach a socket of every web node."""
        started = time.monotonic()
        refs = {mode: f"probe-{name}-{mode}" for mode in ("sql", "http")}
        with closing(self._create_host()) as host:
            for mode, ref in refs.items():
                host.publish_batch(Batch(mode, [build_publication(ref, PROBE)]))
        if _try_wait_until(
            lambda: all(tab.has_item(ref) for tab in self._probes for ref in refs.values()), timeout
        ):
            return time.monotonic() - started
        return None

    def wait_for_quiescence(self) -> None:
        """Publish the remaining events, stop the tabs' actions, and wait for dispatch, expiry and the last frames."""
        self._faults_finished.set()
        for publisher in self._publishers:
            publisher.join()
        # A run without faults can end before the tabs have sent enough actions.
        _try_wait_until(
            lambda: self._history.counters["actions"] >= 3 * len(self.tabs), self._config.recovery_seconds
        )
        for tab in self.tabs:
            tab.actions_enabled = False
        wait_until(
            lambda: not any(tab.is_action_in_flight for tab in self.tabs), TIMEOUT_SECONDS, "the last actions"
        )
        outbox_url = self._service.env["TIDINGS_OUTBOX_URLS"]
        _try_wait_until(
            lambda: not execute_sql(outbox_url, "SELECT FROM tidings.outbox LIMIT 1"), TIMEOUT_SECONDS
        )
        if not _try_wait_until(
            lambda: self._service.execute_sql(_HAS_PENDING_WORK_SQL) == [(False,)], TIMEOUT_SECONDS
        ):
            self._history.unexpected_errors.append("events, expiries or snoozes are still pending")
        # The lease of a message that a killed worker had claimed lasts up to 55 s.
        _try_wait_until(lambda: not self._service.execute_sql(_PENDING_MESSAGES_SQL), TIMEOUT_SECONDS)
        versions = {
            Recipient(kind, id): version for kind, id, version in self._service.execute_sql(_VERSIONS_SQL)
        }
        lagging_tabs = list(self.tabs)

        def is_current(tab: Tab) -> bool:
            return tab.version == versions[tab.to] or (
                not tab.has_all_grants and tab.get_snapshot() == tab.fetch_rest_snapshot()
            )

        def remove_current_tabs() -> bool:
            lagging_tabs[:] = [tab for tab in lagging_tabs if not is_current(tab)]
            return not lagging_tabs

        # A tab that is still lagging fails its comparison with REST.
        _try_wait_until(remove_current_tabs, self._config.recovery_seconds)

    def close(self) -> None:
        self._balancer.close()

    def _fill_directory(self) -> None:
        accounts = [{"kind": account.kind, "id": account.id} for account in self._workload.shops["large"]]
        self._balancer.call_api("PUT", "/api/v1/recipients", accounts)
        for shop, shop_accounts in self._workload.shops.items():
            members = [
                {"kind": account.kind, "id": account.id, "role": "salesperson"} for account in shop_accounts
            ]
            self._balancer.call_api("PUT", f"/api/v1/groups/shop/{shop}", {"members": members})

    def _create_host(self, uses_external_outbox: bool = True) -> Host:
        url = self._service.env["TIDINGS_OUTBOX_URLS" if uses_external_outbox else "TIDINGS_DATABASE_URL"]
        return Host(url, self._balancer, self._history)

    def _run_publisher(self, index: int) -> None:
        # Sabotage is installed only in the database of Tidings, so it needs every host there.
        uses_external_outbox = index % 2 == 1 and not self._config.sabotage
        with closing(self._create_host(uses_external_outbox)) as host:
            while not self._balancer.stopping.is_set() and not (
                self._faults_finished.is_set()
                and len(self._history.committed) >= self._config.min_event_count
            ):
                batch = self._workload.generate_batch()
                next_at = (
                    time.monotonic()
                    + len(batch.publications) * HOST_THREAD_COUNT / self._config.events_per_second
                )
                host.publish_batch(batch)
                self._faults_finished.wait(next_at - time.monotonic())

    def _run_channel_publisher(self) -> None:
        # Marking a reference read does not reach an event that is still in an external outbox.
        with closing(self._create_host(uses_external_outbox=False)) as host:
            self.channels.publish_events(host, self._faults_finished)

    def _start_thread(self, target: Callable[[], None]) -> threading.Thread:
        def run_target() -> None:
            try:
                with suppress(StoppedError):
                    target()
            except Exception:
                self._history.unexpected_errors.append(traceback.format_exc(limit=-2))

        thread = threading.Thread(target=run_target, daemon=True)
        thread.start()
        return thread


def _try_wait_until(condition: Callable[[], bool], timeout: float) -> bool:
    with suppress(AssertionError):
        return wait_until(condition, timeout)
    return False
