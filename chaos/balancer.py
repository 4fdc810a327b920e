"""An HTTP client that picks a random web node per attempt, and retries until one responds."""

import random
import threading
import time
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from chaos.cluster import Cluster
from chaos.history import History

TIMEOUT_SECONDS = 120


class StoppedError(Exception):
    """The run has ended."""


class Balancer:
    """Replaces the `Service` of an `Inbox`. A 5xx status other than 503 is recorded as an unexpected error."""

    def __init__(self, cluster: Cluster, history: History) -> None:
        self.nodes = cluster.list_processes("web")
        self.mint_token = cluster.service.mint_token
        self.stopping = threading.Event()
        self._api_key = cluster.service.env["TIDINGS_API_KEY"]
        self._history = history
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.mount("http://", HTTPAdapter(pool_maxsize=100))

    def send_request(self, method: str, path: str, **options: Any) -> requests.Response:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                response = self._session.request(
                    method, random.choice(self.nodes).url + path, timeout=30, **options
                )
            except requests.RequestException:
                pass
            else:
                if response.status_code >= 500 and response.status_code != 503:
                    self._history.unexpected_errors.append(f"{method} {path} returned {response.status_code}")
                elif response.status_code != 503:
                    return response
            self._history.increment_counter("retried requests")
            self.wait_before_retry()
        raise TimeoutError(f"{method} {path} got no response in {TIMEOUT_SECONDS} s")

    def call_api(self, method: str, path: str, body: object) -> None:
        response = self.send_request(
            method, path, headers={"Authorization": f"Bearer {self._api_key}"}, json=body
        )
        if not response.ok:
            raise RuntimeError(f"{method} {path} returned {response.status_code}: {response.text[:300]}")

    def wait_before_retry(self) -> None:
        if self.stopping.wait(random.uniform(0.1, 0.6)):
            raise StoppedError

    def close(self) -> None:
        self.stopping.set()
        self._session.close()
