from contextlib import closing

import pytest

from tests.dispatch.harness import DeliveryHarness

PROCESS_TYPES = ["web", "relay", "dispatch"]


@pytest.fixture(scope="module")
def module_service(start_module_service):
    """For a module that announces, changes the catalog or kills a worker. A failing event has 3 attempts."""
    return start_module_service(process_types=PROCESS_TYPES, env={"TIDINGS_RETRY_DELAYS": "0,0"})


@pytest.fixture
def harness(db, database_url):
    with closing(DeliveryHarness(db, database_url)) as harness:
        yield harness
