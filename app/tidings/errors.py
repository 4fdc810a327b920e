"""The exceptions that Tidings reports to a caller or an operator without a traceback."""

from collections.abc import Iterable
from dataclasses import dataclass

from tidings.validation import sanitize_text


@dataclass(frozen=True, slots=True)
class Problem:
    """A validation error in one field. `message` never quotes a value that could be secret."""

    field: str
    message: str
    is_secret: bool = False

    def __str__(self) -> str:
        return sanitize_text(f"{self.field}: {self.message}" if self.field else self.message)


class TidingsError(Exception):
    """Base class. The message is safe to display and to log."""


class InvalidError(TidingsError):
    """The input failed validation, so a retry cannot succeed (HTTP 422)."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("; ".join(map(str, self.problems)))

    @classmethod
    def from_field(cls, field: str, message: str) -> InvalidError:
        return cls([Problem(field, message)])


class SettingsError(TidingsError):
    """A setting is missing or malformed."""


class UnauthorizedError(TidingsError):
    """The credential is missing or invalid (HTTP 401)."""


class ForbiddenError(TidingsError):
    """The credential is valid but not authorized for this resource (HTTP 403)."""


class NotFoundError(TidingsError):
    """The resource does not exist (HTTP 404)."""


class ConflictError(TidingsError):
    """The request contradicts the stored state (HTTP 409)."""


class TooManyRequestsError(TidingsError):
    """The caller exceeded a rate limit (HTTP 429)."""


class UnavailableError(TidingsError):
    """A dependency is unavailable, so a retry may succeed (HTTP 503)."""


class HostQueryError(UnavailableError):
    """A catalog query on the host's tables failed or timed out."""
