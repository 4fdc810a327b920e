"""Compares the service with the model after each random operation. MODEL_SEEDS=100 runs more sequences."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

import pytest

from chaos.sabotage import SCOPED_FUNCTIONS, apply_sabotage
from tests.model.checked_inbox import CheckedInbox
from tests.model.random_walk import RandomWalk
from tests.support.dispatching import open_dispatcher
from tests.support.inbox import PATHS
from tests.support.sockets import Socket
from tests.support.tenants import FULL_SCOPE, PARTIAL_SCOPES
from tidings.db.database import Database

STEP_COUNT = 120


@pytest.fixture(scope="module")
def service(start_module_service):
    service = start_module_service(Path(__file__).with_name("catalog.toml"), process_types=["web"])
    service.enable_keepalive()  # a walk sends thousands of requests
    return service


def run_walk(service, seed):
    service.execute_sql("UPDATE tidings.announcements SET message = NULL")
    kinds = [*PATHS, list(PATHS)[seed % len(PATHS)]]
    *connected, disconnected = [
        CheckedInbox(service.get_inbox(kind), PARTIAL_SCOPES[(seed + index) % len(PARTIAL_SCOPES)])
        for index, kind in enumerate(kinds)
    ]
    with ExitStack() as stack:
        for recipient in connected:
            for scope in (FULL_SCOPE, recipient.partial_scope):
                recipient.sockets[scope] = stack.enter_context(Socket(recipient.clients[scope]))
        db = stack.enter_context(closing(Database(service.settings)))
        walk = RandomWalk(
            Random(seed), service, db, stack.enter_context(open_dispatcher(db)), [*connected, disconnected]
        )
        for _ in range(STEP_COUNT):
            for recipient in set(walk.run_step()) - {disconnected}:
                recipient.assert_matches_model()
        # In every scope, so each socket gets a frame with the final version.
        walk.publish_to_all_recipients()
        for recipient in walk.recipients:
            recipient.assert_matches_model()
        for recipient in connected:
            for socket in recipient.sockets.values():
                socket.assert_mirrors_rest()
            recipient.assert_frames_in_scope()


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", 3))))
def test_lists_counts_summary_and_frames_agree_with_the_model(service, seed):
    run_walk(service, seed)


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        ("unscoped-rows", "a list differs"),
        ("unscoped-counts", "a count differs"),
        ("unscoped-frames", "a frame is outside the scope"),
    ],
)
def test_the_walk_detects_a_function_that_ignores_the_scope(service, sabotage, message):
    [(definition,)] = service.execute_sql(
        "SELECT pg_get_functiondef(%s::regproc)", [SCOPED_FUNCTIONS[sabotage]]
    )
    apply_sabotage(service.env["TIDINGS_DATABASE_URL"], sabotage)
    try:
        with pytest.raises(AssertionError, match=message):
            run_walk(service, 0)
    finally:
        service.execute_sql(definition)
