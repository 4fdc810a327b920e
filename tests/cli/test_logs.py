"""The JSON log format, and the log lines that `up` prints."""

import json
import subprocess
import sys

from tidings.devstack import supervisor

PROGRAM = """
import logging, threading
from tidings.ops.logs import configure_logging
configure_logging()
log = logging.getLogger("test")

def raise_error():
    try:
        raise KeyError("hunter2")
    except KeyError as error:
        raise ValueError("hunter2") from error

log.info("sent %s", "one\\ntwo \\ud83d", extra={"event_id": "e-1"})
log.warning("lost: %s", OSError("hunter2"), extra={"error": OSError("hunter2")})
thread = threading.Thread(target=raise_error)
thread.start()
thread.join()
raise_error()
"""


def capture_log():
    return subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr


def test_record_is_one_json_line_without_exception_message():
    text = capture_log()
    sent, lost, *uncaught = map(json.loads, text.splitlines())
    assert (sent["level"], sent["message"], sent["event_id"]) == ("info", "sent one\ntwo \ufffd", "e-1")
    assert " ".join(sent) == "time level logger pid message event_id"
    assert (lost["message"], lost["error"]) == ("lost: OSError", "OSError")
    assert [[link["class"] for link in line["exception"]] for line in uncaught] == [
        ["ValueError", "KeyError"]
    ] * 2
    assert uncaught[1]["exception"][0]["frames"][-1].endswith("in raise_error")
    assert "hunter2" not in text


def test_monitor_returns_only_new_errors_and_rotates_large_log(tmp_path, monkeypatch):
    path, text = tmp_path / "web.log", capture_log()
    path.write_text(text)
    monitor = supervisor.LogMonitor(path)
    path.write_text(text * 2)
    monkeypatch.setattr(supervisor, "MAX_LOG_BYTES", len(text))
    uncaught = "error: uncaught exception ValueError KeyError"
    assert list(monitor.read_new_errors()) == ["warning: lost: OSError error='OSError'", uncaught, uncaught]
    assert (path.read_text(), (tmp_path / "web.log.1").read_text()) == ("", text * 2)
