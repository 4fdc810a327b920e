"""The `TIDINGS_*` environment variables, with their defaults and parsers."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from dataclass_settings import Context, Env, load_settings

from tidings.errors import SettingsError
from tidings.validation import validate_kind

MIN_JWT_SECRET_BYTES = 32
VENDOR_PUSH_HOSTS = (
    "fcm.googleapis.com:443",
    "jmt17.google.com:443",  # Chromium, and Chrome's prerelease channels
    "updates.push.services.mozilla.com:443",
    "*.push.apple.com:443",
    "*.notify.windows.com:443",
)

_BOOLEANS = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


def _parse_list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def _parse_urls(text: str) -> tuple[str, ...]:
    """A comma separates only if a scheme follows it, because a URL can list several hosts."""
    return tuple(re.split(r"[,\s]+(?=[a-zA-Z][\w+:]*://)", text.strip(", ")))


def _parse_pairs(text: str) -> tuple[tuple[str, str], ...]:
    pairs = [item.partition("=") for item in _parse_list(text)]
    if not all(name and equals for name, equals, _ in pairs):
        raise ValueError("must be name=value pairs, separated by commas")
    return tuple((name.strip(), value.strip()) for name, _, value in pairs)


def _parse_integer(text: str, minimum: int = 0) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise ValueError(f"must be an integer, {minimum} or more")
    return int(text)


def _parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("must be on or off")
    return _BOOLEANS[text.lower()]


def _validate_jwt_secret(text: str) -> str:
    if len(text.encode()) < MIN_JWT_SECRET_BYTES:
        raise ValueError(f"must be {MIN_JWT_SECRET_BYTES} bytes or more; use `openssl rand -hex 32`")
    return text


def _validate_timezone(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except KeyError, ValueError, OSError:
        raise ValueError("must name a time zone, such as Asia/Ho_Chi_Minh") from None


def _validate_base_url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text):
        raise ValueError("must be an http or https URL with no query, such as https://shop.example")
    return text


def _validate_vapid_key(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9+/_-]{43}=?", text):
        raise ValueError("must be the base64 of 32 bytes; use `openssl rand -base64 32`")
    return text


def _validate_vapid_subject(text: str) -> str:
    if not re.fullmatch(r"mailto:[^\s@]+@[^\s@]+|https://\S+", text):
        raise ValueError("must be a mailto: or https: URL at which a push service can contact you")
    return text


def _parse_hosts(text: str) -> tuple[str, ...]:
    hosts = _parse_list(text.lower())
    if not all(re.fullmatch(r"(\*\.)?[a-z0-9.-]+(:[0-9]+)?", host) for host in hosts):
        raise ValueError("must list hosts such as push.example, *.push.example or push.example:8443")
    return hosts


class _Variable(Env):
    """Treats a blank variable as unset, and reports an invalid one by its name, never its value.

    `load_settings` passes the result of `parse` to the field's type, and uses the default if that raises.
    So `parse` must do all validation.
    """

    def __init__(self, parse: Callable[[str], object] = str) -> None:
        super().__init__()
        self._parse = parse

    def load(self, context: Context, state: Any) -> object:
        name = get_variable_name(context.name)
        try:
            return self._parse(text) if (text := state.value.get(name, "").strip()) else None
        except ValueError as error:
            raise SettingsError(f"{name} {error}") from None


_Text = Annotated[str, _Variable()]
_TextList = Annotated[tuple[str, ...], _Variable(_parse_list)]
_Boolean = Annotated[bool, _Variable(_parse_boolean)]
_Integer = Annotated[int, _Variable(_parse_integer)]
_PositiveInteger = Annotated[int, _Variable(lambda text: _parse_integer(text, minimum=1))]
_IntegerList = Annotated[tuple[int, ...], _Variable(lambda text: [*map(_parse_integer, _parse_list(text))])]
_JwtSecret = Annotated[str, _Variable(_validate_jwt_secret)]


@dataclass(frozen=True, slots=True, repr=False)
class Settings:
    """The field `x_y` is read from `TIDINGS_X_Y`. docs/settings.md describes each."""

    database_url: _Text = ""
    listen_url: _Text = ""
    outbox_urls: Annotated[tuple[str, ...], _Variable(_parse_urls)] = ()
    prepared_statements: _Boolean = True
    pool_size: _PositiveInteger = 8
    redis_url: _Text = ""
    catalog: _TextList = ()
    timezone: Annotated[ZoneInfo, _Variable(_validate_timezone)] = ZoneInfo("UTC")  # noqa: RUF009 - immutable
    retry_delays: _IntegerList = (1, 2, 4, 8, 15, 30, 60, 180)
    webhook_retry_delays: _IntegerList = (5, 30, 120, 600, 1800, 7200, 21600, 57600)
    webhook_timeout: _PositiveInteger = 10
    smtp_url: _Text = ""
    url: _Text = ""
    app_url: Annotated[str, _Variable(_validate_base_url)] = ""
    vapid_private_key: Annotated[str, _Variable(_validate_vapid_key)] = ""
    vapid_subject: Annotated[str, _Variable(_validate_vapid_subject)] = ""
    web_push_hosts: Annotated[tuple[str, ...], _Variable(_parse_hosts)] = VENDOR_PUSH_HOSTS

    api_key: _Text = ""
    api_previous_key: _Text = ""
    ops_password: _Text = ""
    jwt_secret: _JwtSecret = ""
    jwt_previous_secret: _JwtSecret = ""
    jwt_public_key: _Text = ""
    jwt_jwks_url: _Text = ""
    jwt_issuer: _Text = ""
    jwt_audience: _Text = ""
    jwt_leeway: _Integer = 10
    jwt_id_claim: _Text = "sub"
    jwt_kind_claim: _Text = "kind"
    jwt_tenant_claim: _Text = "tenant"
    jwt_kind: Annotated[str, _Variable(validate_kind)] = ""
    jwt_required_claims: Annotated[tuple[tuple[str, str], ...], _Variable(_parse_pairs)] = ()

    cors_origins: _TextList = ()
    rate_limit: _Integer = 200
    max_sockets: _PositiveInteger = 10_000
    max_sockets_per_recipient: _PositiveInteger = 100
    access_log: _Boolean = True
    tracing: _Boolean = False
    demo: _Boolean = False

    @classmethod
    def from_env(cls, environ: Mapping[str, str] = os.environ) -> Settings:
        return load_settings(cls, loaders=_Variable.load_with(env=dict(environ)))

    def require_values(self, *names: str) -> None:
        """Raise SettingsError unless each field in `names` is set."""
        if missing := [get_variable_name(name) for name in names if not getattr(self, name)]:
            raise SettingsError(f"{' and '.join(missing)} must be set (see docs/settings.md)")

    def allows_origin(self, origin: str) -> bool:
        allowed = [entry.lower().rstrip("/") for entry in self.cors_origins]
        return not allowed or "*" in self.cors_origins or origin.lower() in allowed


def get_variable_name(field_name: str) -> str:
    return f"TIDINGS_{field_name.upper()}"
