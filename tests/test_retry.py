from types import SimpleNamespace

import pytest

from tidings import retry
from tidings.retry import OutageRetry, UnconditionalRetry, run_with_retry


@pytest.fixture(autouse=True)
def sleeps(monkeypatch):
    durations = []
    monkeypatch.setattr(retry, "time", SimpleNamespace(sleep=durations.append, monotonic=lambda: 0))
    return durations


def is_os_error(error):
    return isinstance(error, OSError)


def run_iterations(policy, errors, interval_seconds=0):
    """Run one iteration per entry of `errors`, which raises that entry unless it is None."""

    def run_iteration():
        if error := errors.pop(0):
            raise error

    run_with_retry(run_iteration, policy, interval_seconds, should_stop=lambda: not errors)


def test_outage_is_logged_when_it_begins_and_ends(caplog, sleeps):
    caplog.set_level("INFO")

    run_iterations(OutageRetry("outage", is_os_error, 2), [OSError, OSError, None, None, OSError], 7)

    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO", "WARNING"]
    assert sleeps == [2, 7, 2, 7, 7, 7, 2]


def test_error_that_is_not_transient_propagates():
    with pytest.raises(KeyError):
        run_iterations(OutageRetry("outage", is_os_error), [OSError, KeyError, None])


def test_unconditional_retry_logs_each_error_class_once_per_interval(caplog):
    run_iterations(UnconditionalRetry("error", is_os_error), [OSError, KeyError, None, OSError, KeyError])

    logged = [(record.failure, bool(record.exc_info)) for record in caplog.records]
    assert logged == [("OSError", False), ("KeyError", True)]


def test_unconditional_retry_does_not_suppress_exit():
    with pytest.raises(SystemExit):
        run_iterations(UnconditionalRetry("error", is_os_error), [SystemExit, None])
