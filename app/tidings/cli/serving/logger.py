"""Routes gunicorn's log records to the JSON log."""

import logging
from typing import Any, override

from gunicorn import glogging

from tidings.ops.logs import configure_logging

# After these prefixes gunicorn quotes the request, which may contain a token.
_REDACTED_PREFIXES = ("Invalid request", "Error handling request")


def _redact_request(record: logging.LogRecord) -> bool:
    for prefix in _REDACTED_PREFIXES:
        if str(record.msg).startswith(prefix):
            record.msg, record.args = prefix, ()
    return True


class Logger(glogging.Logger):  # type: ignore[misc]
    @override
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        configure_logging()
        self.error_log.handlers.clear()
        self.error_log.propagate = True
        self.error_log.addFilter(_redact_request)
