import pytest

from tests.support.inbox import PATHS


@pytest.fixture(params=list(PATHS))
def inbox(request, service):
    """A new recipient of each kind."""
    return service.get_inbox(request.param)
