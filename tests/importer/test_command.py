"""`tidings import`, on files in various encodings and layouts."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from tests.importer.samples import build_line
from tests.support.commands import ROOT, TIDINGS, build_environment, run_tidings
from tests.support.sockets import Socket
from tidings.cli.main import main
from tidings.importer.lines import MAX_LINE_LENGTH

PAGE = (ROOT / "docs" / "import.md").read_text()


def get_example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def format_jsonl(*lines):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in lines)


@pytest.fixture
def run_import(database_url, tmp_path):
    """Runs the command in this process, which avoids the start-up time of an interpreter."""
    env = {name: None for name in os.environ if name.startswith("TIDINGS_")}
    runner = CliRunner(env=env | {"TIDINGS_DATABASE_URL": database_url}, catch_exceptions=False)

    def run_command(content, *args, name="old.jsonl"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return runner.invoke(main, ["import", str(path), *args])

    return run_command


def test_the_first_example_can_be_checked_imported_and_repeated(run_import):
    assert run_import(get_example("json"), "--check").stdout == "Valid: 2 (1 with their own text).\n"
    result = run_import(get_example("csv"), name="old.csv")
    assert (result.exit_code, result.stderr, result.stdout) == (
        0,
        "",
        get_example("console").partition("\n")[2],
    )
    assert run_import(get_example("json")).stdout == "Imported 0; 2 already imported.\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read_and_its_blank_lines_are_counted(driver, run_import, encoding):
    text = (
        "\n"
        + format_jsonl(build_line(1, title="Trần\u2028🎉"))
        + " \n"
        + format_jsonl(build_line(2, type=None), build_line(3, title="Last"))
    )
    result = run_import(text.rstrip().replace("\n", "\r\n").encode(encoding))
    assert (result.exit_code, result.stderr) == (1, "line 4: type: is required\n")
    assert driver.select_notifications("title") == [("Trần\u2028🎉",), ("Last",)]


def test_malformed_lines_are_reported_by_number_and_the_rest_are_imported(run_import):
    malformed_lines = [
        b'{"id": ',
        b'{"title": "caf\xe9"}',
        b"7",
        b"x" * (2 * MAX_LINE_LENGTH + 9),
        json.dumps(build_line(9, "\x1b[2J")).encode(),
    ]
    result = run_import(
        format_jsonl(build_line(1)).encode()
        + b"\n".join([*malformed_lines, format_jsonl(build_line(2)).encode()])
    )
    assert result.stderr.splitlines() == [
        "line 2: is not JSON: Expecting value at column 7",
        "line 3: is not UTF-8",
        "line 4: must be a JSON object",
        "line 5: is longer than 1,048,576 characters",
        r"line 6: type: \x1b[2J is not in the catalog, so the line needs a title and a category",
    ]
    assert (result.exit_code, result.stdout) == (1, "Imported 2; 5 rejected.\n")


@pytest.mark.parametrize(
    ("content", "message"), [("\n", "has no rows"), (json.dumps([build_line(1)], indent=2), "one JSON list")]
)
def test_wrong_file_format_prints_one_error(run_import, content, message):
    result = run_import(content)
    assert (result.exit_code, result.stderr.count("\n"), message in result.stderr) == (1, 1, True)


def test_errors_stop_printing_after_20_and_the_total_follows(run_import):
    lines = [build_line(index, type=None if index % 200 == 0 else "CREDIT_LOW") for index in range(5000)]
    result = run_import(format_jsonl(*lines), "--check")
    assert result.stderr.splitlines() == [
        *(f"line {index + 1}: type: is required" for index in range(0, 4000, 200)),
        "Only the first 20 of 25 errors are shown.",
    ]
    assert (result.exit_code, result.stdout) == (1, "Valid: 4,975; 25 rejected.\n")


def test_options_describe_a_spreadsheet_export(driver, run_import):
    text = "User ID;Type;Title;Notes;Created At\r\n7;CREDIT_LOW;Café;x;01.07.2024 09:00\r\n"
    content, options = text.encode("windows-1252"), ["--format", "csv"]
    for option in (["--ignore-column", "notes"], ["--encoding", "cp1252"], ["--timezone", "Europe/Paris"]):
        assert option[0] in run_import(content, *options).stderr
        options += option
    assert run_import(content, *options).exit_code == 0
    assert driver.select_notifications("title, created_at") == [("Café", datetime(2024, 7, 1, 7, tzinfo=UTC))]


@pytest.mark.parametrize("option", [("--timezone", "CST"), ("--encoding", "base64")])
def test_invalid_option_value_is_a_usage_error(run_import, option):
    result = run_import(format_jsonl(build_line(1)), *option)
    assert (result.exit_code, option[1] in result.stderr) == (2, True)


def test_a_terminal_gets_a_progress_bar(database_url, tmp_path):
    (path := tmp_path / "old.jsonl").write_text(format_jsonl(*map(build_line, range(4500))))
    controller_fd, terminal_fd = pty.openpty()
    env, output = build_environment({"TIDINGS_DATABASE_URL": database_url}), b""
    with subprocess.Popen([TIDINGS, "import", path], env=env, stdout=terminal_fd, stderr=terminal_fd):
        os.close(terminal_fd)
        with suppress(OSError):
            while chunk := os.read(controller_fd, 4096):
                output += chunk
    os.close(controller_fd)
    assert re.search(
        r"Importing .* 2,000 lines.* 100% .*4,500 lines.*Imported 4,500\.", output.decode(), re.DOTALL
    )


def test_open_socket_receives_a_resync_and_no_new_items(service):
    inbox = service.get_inbox()
    inbox.send("ACCOUNT_WELCOME")
    version = inbox.get()["version"]
    lines = format_jsonl(build_line(1, to=inbox.to), build_line(2, "VIP_FLASH_DEAL", to=inbox.to, read=True))
    with Socket(inbox) as socket:
        assert run_tidings("import", "-", env=service.env, input=lines).stdout == "Imported 2.\n"
        socket.wait_for_count(2)
        assert (socket.items, socket.changes) == ([], [{"change": "resync"}])
    assert [(item["type"], item["read"]) for item in inbox.list_items()] == [
        ("ACCOUNT_WELCOME", False),
        ("VIP_FLASH_DEAL", True),
        ("CREDIT_LOW", False),
    ]
    assert inbox.send_action("/read-all", upTo=version).json() == {"updated": 1}
