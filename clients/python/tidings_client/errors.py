"""The client's exceptions. No message contains an argument's value or a secret."""

from collections.abc import Mapping


class TidingsError(Exception):
    """The base class of this package's exceptions."""


class InvalidError(TidingsError, ValueError):
    """An argument is invalid. Nothing was sent."""


class RefusedError(TidingsError):
    """The server rejected the request, and a retry would not help. `errors` maps fields to messages."""

    def __init__(self, message: str, status: int = 0, errors: Mapping[str, list[str]] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.errors = dict(errors or {})


class NotFoundError(RefusedError):
    """The event or the directory entry does not exist (HTTP 404)."""


class UnavailableError(TidingsError):
    """The retries are exhausted. An attempt may still have taken effect.

    After a publish, `event_ids` contains the ids that were sent. Retrying with them creates no duplicates.
    """

    event_ids: tuple[str, ...] = ()
