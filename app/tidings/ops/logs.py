"""Logging to stderr, one JSON object per line.

An exception's message may quote an argument, a token or a URL, so only its class and frames are logged.
"""

import logging
import sys
import threading
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, override

from pythonjsonlogger.msgspec import MsgspecFormatter

from tidings.validation import sanitize_text

# The id of the current request or job. It is added to every log record.
current_request_id: ContextVar[str | None] = ContextVar("tidings.request_id", default=None)


def describe_exception(error: BaseException | None) -> list[dict[str, object]]:
    """Return the class and frames of `error` and of each exception in its chain."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return [{"class": type(cause).__name__, "frames": _format_frames(cause)} for cause in chain]


def _format_frames(error: BaseException) -> list[str]:
    return [
        f"{frame.f_code.co_filename}:{line_number} in {frame.f_code.co_name}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
    ]


def _redact_exception(value: object) -> object:
    return type(value).__name__ if isinstance(value, BaseException) else value


def _to_text(value: object) -> str:
    return sanitize_text(str(_redact_exception(value)))


class _RedactingFormatter(MsgspecFormatter):
    @override
    def add_fields(self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: Any) -> None:
        args = tuple(map(_redact_exception, record.args)) if isinstance(record.args, tuple) else record.args
        template = _to_text(record.msg)
        log_data.update(
            time=datetime.fromtimestamp(record.created, UTC),
            level=record.levelname.lower(),
            logger=record.name,
            pid=record.process,
            message=sanitize_text(template % args) if args else template,
        )
        if request_id := current_request_id.get():
            log_data["request_id"] = request_id
        # message_dict is not passed on, because it contains the traceback with the exception's message.
        extra_fields: dict[str, Any] = {}
        super().add_fields(extra_fields, record, {})
        for name, value in extra_fields.items():
            log_data.setdefault(name, sanitize_text(value) if isinstance(value, str) else value)
        if record.exc_info and record.exc_info[1]:
            log_data["exception"] = describe_exception(record.exc_info[1])


def log_uncaught_exception(error: BaseException | None) -> None:
    logging.getLogger("tidings").error("uncaught exception", exc_info=error)


def configure_logging() -> None:
    """Send this process's log records, warnings and uncaught exceptions to stderr as JSON."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_RedactingFormatter(json_default=_to_text))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # At INFO, these log every job or migration step.
    for name in ("alembic", "rq.worker", "rq.job", "rq_scheduler"):
        logging.getLogger(name).setLevel(logging.WARNING)
    sys.excepthook = lambda _class, error, _traceback: log_uncaught_exception(error)
    threading.excepthook = lambda args: log_uncaught_exception(args.exc_value)
