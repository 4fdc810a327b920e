"""`tidings publish`."""

import json

import pytest

from tests.support.commands import invoke_tidings, run_tidings
from tests.support.factories import build_message


def wait_for_resolutions(service, result):
    assert result.returncode == 0, result.stderr
    return [service.wait_for_trace(event_id)["resolution"] for event_id in result.stdout.split()]


def invoke_publish(service, *args, **options):
    return invoke_tidings("publish", *args, env=service.env, **options)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_with_windows_encoding_is_published(service, tmp_path, encoding):
    inbox, path = service.get_inbox(), tmp_path / "events.json"
    path.write_text(
        json.dumps([build_message(inbox, "Trần")] * 2, indent=2, ensure_ascii=False), encoding, newline="\r\n"
    )
    assert wait_for_resolutions(service, invoke_publish(service, path)) == ["delivered"] * 2
    assert ["Trần" in item["title"] + item["body"] for item in inbox.list_items()] == [True, True]


def test_json_is_read_from_stdin_or_argument(service):
    inbox = service.get_inbox()
    assert wait_for_resolutions(
        service, run_tidings("publish", env=service.env, input=json.dumps(build_message(inbox)))
    ) == ["delivered"]
    inline = invoke_publish(service, json.dumps(build_message(inbox, event_id=f"hello-{inbox.id}")))
    assert inline.stdout == f"hello-{inbox.id}\n"
    inbox.wait_for_count(2)


def test_options_build_event(service):
    first, second = service.get_inbox(), service.get_inbox(id="urn:user:2")
    options = f"--type LISTING_FAVORITED --to user:{first.id} --to user:{second.id} --ref LISTING:9"
    result = invoke_publish(service, *options.split(), "--arg", "listing_title=007", "--actor", "5:An Lê")
    assert wait_for_resolutions(service, result) == ["delivered"]
    (item,) = second.list_items()
    assert (item["refId"], item["latestActor"]["name"]) == ("9", "An Lê")
    assert "007" in item["title"] + item["body"]
    assert first.get_unread_count() == 1


def test_arguments_are_converted_to_declared_types(service):
    user, account = service.get_inbox(), service.get_inbox("account")
    digest = f"--type DAILY_DIGEST --to user:{user.id} --arg count=3"
    approval = f"--type approval.result --to account:{account.id} --arg subject=true --arg approved=True"
    for options in (digest, approval):
        assert wait_for_resolutions(service, invoke_publish(service, *options.split())) == ["delivered"]


def test_one_invalid_event_is_reported_and_none_is_stored(service):
    inbox = service.get_inbox()
    events = [build_message(inbox, event_id=f"good-{inbox.id}"), build_message(inbox, args={"colour": "red"})]
    result = invoke_publish(service, json.dumps(events))
    assert (result.returncode, result.stdout) == (1, "")
    assert "args.colour" in result.stderr
    assert service.call_api("GET", f"/api/v1/events/good-{inbox.id}").status_code == 404


@pytest.mark.parametrize(
    ("args", "stdin", "expected_message"),
    [
        (["missing.json"], "", "cannot read missing.json"),
        (['{"type": }'], "", "is not JSON: Expecting value at line 1, column 10"),
        (['{"type": “A”}'], "", "column 10; replace the curly quote"),
        ([], "{}\n{}\n", "converts JSON Lines to a list"),
        (["-"], "\n", "contains no event"),
        pytest.param([], "[" * 100_000, "is nested too deeply", id="deep"),
        pytest.param([], " " * (5 << 20), "larger than 4 MiB", id="large"),
        (["--type", "CREDIT_LOW", "--to", "7"], "", "expected --to KIND:ID"),
        (["{}", "--type", "CREDIT_LOW"], "", "not both"),
    ],
)
def test_invalid_input_is_reported(service, args, stdin, expected_message):
    result = invoke_publish(service, *args, input=stdin)
    assert result.returncode != 0
    assert expected_message in result.stderr.splitlines()[-1]
