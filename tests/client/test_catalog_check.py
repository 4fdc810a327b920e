"""Validation of captured events against a catalog."""

import json
import subprocess
import sys

import pytest

from tests.client.hosts import open_sqlalchemy
from tests.support.commands import invoke_tidings
from tests.support.pages import Page
from tidings_client import Client, Event, TidingsError, catalog_check, user
from tidings_client.testing import capture

CLIENT = Client("http://127.0.0.1", "key")  # its requests are captured
HOST_TESTS = """
from tidings_client import Client, user

def publish_review(number):
    args = {"project": "api", "number": number}
    Client("http://127.0.0.1", "key").publish("review_requested", to=user(7), ref=("issue", 1), args=args)

def test_valid(published):
    publish_review(1)

def test_invalid(published):
    publish_review("one")
"""


def test_errors_name_the_type_and_field_of_each_invalid_event(published):
    CLIENT.publish(Event("ACCOUNT_WELCOME", to=user(7), args={"name": "line\nbreak \u2028 通知"}))
    published.assert_valid("marketplace")
    CLIENT.publish("CREDIT_LOV", to=user(7))
    CLIENT.publish("CREDIT_LOW", to=("account", 7), args={"x\ny": 1})
    with pytest.raises(AssertionError) as caught:
        published.assert_valid(["marketplace"])
    _, unknown_type, invalid_fields = str(caught.value).splitlines()
    assert "did you mean CREDIT_LOW?" in unknown_type
    assert invalid_fields.startswith("  CREDIT_LOW: args.x y: is not an argument")
    assert "does not allow recipient kind account" in invalid_fields


def test_capture_checks_rolled_back_and_cleared_events(tmp_path):
    def publish_and_roll_back():
        with capture("marketplace") as published, open_sqlalchemy(f"sqlite:///{tmp_path}/db") as host:
            with host.begin_transaction(commit=False):
                host.publish_event("PAYMENT_SUCCESS", to=user(7))
            published.clear()

    with pytest.raises(AssertionError, match="PAYMENT_SUCCESS: ref: is required"):
        publish_and_roll_back()


def test_unloadable_catalog_or_missing_command_is_an_error(published, monkeypatch):
    CLIENT.publish("CREDIT_LOW", to=user(7))
    with pytest.raises(TidingsError, match=r"missing\.toml: is neither a file nor a preset"):
        published.assert_valid("missing.toml")
    monkeypatch.setattr(catalog_check.shutil, "which", lambda *_, **__: None)
    with pytest.raises(TidingsError, match="needs the `tidings` command"):
        published.assert_valid("missing.toml")


def test_documented_pytest_option_checks_every_test(tmp_path):
    Page("typed-events.md").save_files(tmp_path)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_host.py").write_text(HOST_TESTS)
    argv = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "tidings_client.pytest_plugin"]
    output = subprocess.run(argv, cwd=tmp_path / "tests", capture_output=True, text=True).stdout
    assert "ERROR at teardown of test_invalid" in output
    assert "review_requested: args.number: must be an integer" in output
    assert "2 passed, 1 error" in output


def test_command_prints_one_line_per_input_line():
    event = json.dumps({"type": "CREDIT_LOW", "to": {"kind": "user", "id": 7}})
    assert invoke_tidings("catalog", "check-events", "marketplace", input=event).returncode == 0
    result = invoke_tidings("catalog", "check-events", "marketplace", input=f"{{\n{event}\n")
    assert [line[:18] for line in result.stdout.splitlines()] == ["event: is not JSON", "ok"]
    assert result.returncode == 1
