"""Parses TIDINGS_SMTP_URL."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from urllib.parse import parse_qsl, unquote, urlsplit

from tidings.addresses import is_loopback
from tidings.errors import SettingsError

_DEFAULT_PORTS = {"smtp": 587, "smtps": 465}
_INTEGER_PARAMETERS = {"timeout": (30, 600), "connections": (4, 64)}  # (default, maximum)


class TlsMode(StrEnum):
    VERIFIED = auto()
    UNVERIFIED = auto()  # required, with any certificate
    OPTIONAL = auto()  # STARTTLS if the server offers it, with any certificate
    OFF = auto()


@dataclass(frozen=True, slots=True)
class SmtpServer:
    host: str
    port: int
    has_implicit_tls: bool
    tls_mode: TlsMode
    timeout_seconds: int
    connection_count: int
    user: str = field(repr=False)
    password: str = field(repr=False)


def parse_smtp_url(url: str) -> SmtpServer:
    try:
        return _parse_url(url)
    except ValueError as error:
        raise SettingsError(f"TIDINGS_SMTP_URL {error}") from None


def _parse_url(url: str) -> SmtpServer:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
    except ValueError, KeyError:  # the message could quote the password
        host = None
    # Text after the host is usually a password with an unencoded /, ? or #, of which the host is then a part.
    if (
        not host
        or parts.scheme not in _DEFAULT_PORTS
        or parts.path.strip("/")
        or parts.fragment
        or "@" in parts.query
    ):
        raise ValueError(
            "must be smtp://user:password@host:port or smtps://…, with a percent-encoded password"
        )
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if not (user + password).isascii() or (password and not user):
        raise ValueError("must have a user name with its password, both in ASCII")
    parameters = dict(parse_qsl(parts.query, keep_blank_values=True))
    if parameters.keys() - {"tls", *_INTEGER_PARAMETERS}:
        raise ValueError("accepts only the parameters tls, timeout and connections")
    has_implicit_tls = parts.scheme == "smtps"
    modes = [TlsMode.VERIFIED, TlsMode.UNVERIFIED] if has_implicit_tls else list(TlsMode)
    default_mode = TlsMode.OPTIONAL if is_loopback(host) and not has_implicit_tls else TlsMode.VERIFIED
    if (mode := parameters.get("tls", default_mode)) not in modes:
        raise ValueError(f"parameter tls must be one of {', '.join(modes)}")
    timeout_seconds, connection_count = (_parse_integer(parameters, name) for name in _INTEGER_PARAMETERS)
    return SmtpServer(
        host, port, has_implicit_tls, TlsMode(mode), timeout_seconds, connection_count, user, password
    )


def _parse_integer(parameters: dict[str, str], name: str) -> int:
    default, maximum = _INTEGER_PARAMETERS[name]
    text = parameters.get(name, str(default))
    if not (text.isdecimal() and 1 <= int(text) <= maximum):
        raise ValueError(f"parameter {name} must be an integer from 1 to {maximum}")
    return int(text)
