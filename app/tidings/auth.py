"""Verification and minting of recipient tokens (JWT)."""

import json
import math
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import lru_cache
from typing import Any

import jwt
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from tidings.domain import ALL_TENANTS, KINDS, NO_TENANTS, Recipient, TenantScope
from tidings.errors import ForbiddenError, SettingsError, UnauthorizedError
from tidings.key_set import KeySet
from tidings.settings import Settings
from tidings.validation import validate_id

MAX_TOKEN_LENGTH = 8192
MAX_GRANTED_TENANTS = 100
TOKEN_CACHE_SIZE = 20_000
# A key that is removed from the JWKS stays valid for at most this plus key_set.CACHE_SECONDS.
TOKEN_CACHE_SECONDS = 300

_PUBLIC_KEY_ALGORITHMS = [family + bits for family in ("RS", "PS", "ES") for bits in ("256", "384", "512")]
_PUBLIC_KEY_ALGORITHMS.append("EdDSA")
_HMAC_ALGORITHMS = ("HS256", "HS384", "HS512")

# As seconds this is after the year 9999; as milliseconds it is in 2001.
_MIN_MILLISECOND_TIMESTAMP = 10**12
# Where JWT libraries and identity providers mark a refresh token, and the values that they use.
_TOKEN_TYPE_CLAIMS = ("token_type", "tokenType", "token_use", "type", "typ")
_REFRESH_TOKEN_TYPES = ("refresh", "refresh_token", "refreshtoken", "offline", "refresh+jwt", "rt+jwt")

# Settings enforces 32 bytes, which is 256 bits of key for HS384 and HS512 too.
warnings.filterwarnings("ignore", "The HMAC key", jwt.InsecureKeyLengthWarning)


@dataclass(frozen=True, slots=True)
class Identity:
    """The subject of a verified token. Timestamps are in seconds since the epoch."""

    recipient: Recipient
    issued_at: float | None
    expires_at: float
    scope: TenantScope = NO_TENANTS

    def select_tenant(self, tenant: str | None) -> Identity:
        """Narrow the scope to `tenant`, unless it is empty. Raises ForbiddenError if it is not granted."""
        if not tenant:
            return self
        if not self.scope.is_granted(tenant):
            raise ForbiddenError("tenant: is not granted by the token")
        return replace(self, scope=replace(self.scope, selected=tenant))


def build_server_identity(recipient: Recipient, tenant: str | None = None) -> Identity:
    """The host's access to an inbox, in `tenant` or in all tenants.

    tidings.open_inbox admits an infinite `issued_at` even for a disabled recipient. A token's is always finite.
    """
    return Identity(recipient, math.inf, math.inf, ALL_TENANTS).select_tenant(tenant)


def parse_bearer_token(header: str | None) -> str:
    scheme, _, token = (header or "").strip().partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise UnauthorizedError("Authorization: must be `Bearer <token>`")
    return token.strip()


class TokenVerifier:
    """Calls `on_future_token` with the recipient and `iat` of a valid token whose `iat` is in the future."""

    def __init__(
        self, settings: Settings, on_future_token: Callable[[Recipient, float], None] | None = None
    ) -> None:
        if not (settings.jwt_secret or settings.jwt_public_key or settings.jwt_jwks_url):
            raise SettingsError(
                "TIDINGS_JWT_SECRET must be set, or TIDINGS_JWT_PUBLIC_KEY or TIDINGS_JWT_JWKS_URL"
            )
        self._settings = settings
        self._on_future_token = on_future_token
        secrets = [secret for secret in (settings.jwt_secret, settings.jwt_previous_secret) if secret]
        self._hmac_keys = {
            algorithm: [_load_hmac_key(secret, algorithm) for secret in secrets]
            for algorithm in _HMAC_ALGORITHMS
        }
        self._public_keys = [_load_public_key(settings.jwt_public_key)] if settings.jwt_public_key else []
        self._key_set = KeySet(settings.jwt_jwks_url) if settings.jwt_jwks_url else None
        self._verify_cached = lru_cache(TOKEN_CACHE_SIZE)(self._verify_uncached)
        self._period = 0.0

    def verify_token(self, token: str) -> Identity:
        """Raise UnauthorizedError with the cause if `token` is invalid or has expired."""
        if len(token) > MAX_TOKEN_LENGTH or not token.isascii():
            raise UnauthorizedError(f"token: must be a JWT of at most {MAX_TOKEN_LENGTH} characters")
        now = time.time()
        if (period := now // TOKEN_CACHE_SECONDS) != self._period:
            self._period = period
            self._verify_cached.cache_clear()
        # `period` is in the cache key because a call that waits for the JWKS can finish after cache_clear().
        identity = self._verify_cached(token, period)
        if identity.expires_at <= now:
            raise UnauthorizedError("token: has expired")
        return identity

    def _verify_uncached(self, token: str, _period: float) -> Identity:
        try:
            header = jwt.get_unverified_header(token)
            claims = self._decode_claims(token, header)
            _reject_refresh_token(header, claims)
            identity = self._build_identity(claims)
        except jwt.InvalidSignatureError:
            raise UnauthorizedError("token: is not signed with a known key") from None
        except jwt.DecodeError:
            raise UnauthorizedError("token: is not a well-formed JWT") from None
        except jwt.PyJWTError as error:
            raise UnauthorizedError(f"token: {error}") from None
        except TypeError, ValueError, OverflowError, RecursionError:
            raise UnauthorizedError("token: its header or claims are malformed") from None
        if self._on_future_token and identity.issued_at and identity.issued_at > time.time():
            self._on_future_token(identity.recipient, identity.issued_at)
        return identity

    def _find_keys(self, header: dict[str, Any]) -> Sequence[jwt.Key | jwt.PyJWK]:
        if (algorithm := header.get("alg")) in _HMAC_ALGORITHMS:
            return self._hmac_keys[algorithm]
        if algorithm not in _PUBLIC_KEY_ALGORITHMS:
            raise UnauthorizedError("token: the header alg must name an HMAC, RSA, EC or EdDSA algorithm")
        if not self._key_set:
            return [jwt.Key.load(key, algorithm) for key in self._public_keys]
        if not header.get("kid"):
            raise UnauthorizedError("token: the header kid is required to select a key from the key set")
        return [key] if (key := self._key_set.get_key(header["kid"])) else []

    def _decode_claims(self, token: str, header: dict[str, Any]) -> dict[str, Any]:
        settings = self._settings
        for key in self._find_keys(header):
            try:
                return jwt.decode(
                    token,
                    key,
                    [header["alg"]],
                    issuer=settings.jwt_issuer or None,
                    audience=settings.jwt_audience or None,
                    # `sub` may be an integer. PyJWT would apply its leeway to `exp` too.
                    options={
                        "require": ["exp"],
                        "verify_sub": False,
                        "verify_iat": False,
                        "verify_nbf": False,
                        "verify_exp": False,
                        "verify_jti": False,
                    },
                )
            except jwt.InvalidSignatureError:
                continue
        raise jwt.InvalidSignatureError

    def _build_identity(self, claims: dict[str, Any]) -> Identity:
        settings = self._settings
        for name, expected in settings.jwt_required_claims:
            actual = claims.get(name)
            if name not in claims or (actual if isinstance(actual, str) else json.dumps(actual)) != expected:
                raise UnauthorizedError(f"token: the claim {name} must be {expected}")
        kind_claim = settings.jwt_kind_claim
        kind = claims.get(kind_claim)
        if settings.jwt_kind:
            if kind in KINDS and kind != settings.jwt_kind:
                raise UnauthorizedError(f"token: the claim {kind_claim} must be {settings.jwt_kind}")
            kind = settings.jwt_kind
        if kind not in KINDS:
            raise UnauthorizedError(f"token: the claim {kind_claim} must be one of {', '.join(KINDS)}")
        try:
            recipient = Recipient(kind, validate_id(claims.get(settings.jwt_id_claim)))
        except ValueError as error:
            raise UnauthorizedError(f"token: the claim {settings.jwt_id_claim} {error}") from None
        scope = _read_tenant_scope(settings.jwt_tenant_claim, claims.get(settings.jwt_tenant_claim))
        return Identity(recipient, *_read_validity(claims, settings.jwt_leeway), scope)


def _read_tenant_scope(claim_name: str, value: object) -> TenantScope:
    if value is None or value == "":
        return NO_TENANTS
    tenants = value if isinstance(value, list) else [value]
    if len(tenants) <= MAX_GRANTED_TENANTS:
        with suppress(ValueError):
            return TenantScope(tuple(dict.fromkeys(map(validate_id, tenants))))
    raise UnauthorizedError(
        f"token: the claim {claim_name} (TIDINGS_JWT_TENANT_CLAIM) must be an id"
        f" or a list of up to {MAX_GRANTED_TENANTS} ids"
    )


def _reject_refresh_token(header: dict[str, Any], claims: dict[str, Any]) -> None:
    """A refresh token often has the key and the claims of an access token, and lives much longer."""
    markers = {f"the claim {name}": claims.get(name) for name in _TOKEN_TYPE_CLAIMS}
    for location, value in (markers | {"the header typ": header.get("typ")}).items():
        if isinstance(value, str) and value.lower() in _REFRESH_TOKEN_TYPES:
            raise UnauthorizedError(f"token: {location} marks a refresh token; send an access token")


def _read_validity(claims: dict[str, Any], leeway: int) -> tuple[float | None, float]:
    """Validate `iat`, `nbf` and `exp`, and return `iat` and `exp`. `leeway` does not apply to `exp`."""
    timestamps = {
        name: _read_timestamp(name, claims[name])
        for name in ("iat", "nbf", "exp")
        if claims.get(name) is not None
    }
    if names := [name for name, value in timestamps.items() if value >= _MIN_MILLISECOND_TIMESTAMP]:
        raise UnauthorizedError(
            f"token: {' and '.join(names)} must be in seconds since the epoch, not milliseconds"
        )
    now = time.time()
    if timestamps["exp"] <= now:
        raise UnauthorizedError("token: has expired")
    for name in ("iat", "nbf"):
        if timestamps.get(name, now) > now + leeway:
            raise UnauthorizedError(
                f"token: is not yet valid: the claim {name} is more than {leeway} s (TIDINGS_JWT_LEEWAY) ahead"
            )
    return float(int(timestamps["iat"])) if "iat" in timestamps else None, timestamps["exp"]


def _read_timestamp(name: str, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(timestamp := float(value)):
            return timestamp
    raise UnauthorizedError(f"token: the claim {name} must be a number of seconds since the epoch")


def mint_token(
    settings: Settings, recipient: Recipient, lifetime: timedelta, tenants: Sequence[str] = ()
) -> str:
    """Sign a token that TokenVerifier accepts under the same `settings`."""
    settings.require_values("jwt_secret")
    now = int(time.time())
    optional_claims = {"iss": settings.jwt_issuer, "aud": settings.jwt_audience}
    claims: dict[str, Any] = dict(settings.jwt_required_claims)
    claims |= {name: value for name, value in optional_claims.items() if value}
    claims |= {settings.jwt_id_claim: recipient.id, settings.jwt_kind_claim: recipient.kind}
    if tenants:
        claims[settings.jwt_tenant_claim] = list(tenants)
    claims |= {"iat": now, "exp": now + int(lifetime.total_seconds())}
    return jwt.encode(claims, _load_hmac_key(settings.jwt_secret))


def _load_hmac_key(secret: str, algorithm: str = "HS256") -> jwt.Key:
    try:
        return jwt.Key.load(secret, algorithm)
    except jwt.InvalidKeyError:
        raise SettingsError(
            "TIDINGS_JWT_SECRET contains an asymmetric key, not an HMAC secret; see TIDINGS_JWT_PUBLIC_KEY"
        ) from None


def _load_public_key(pem: str) -> Any:
    try:
        return load_pem_public_key(pem.replace("\\n", "\n").encode())
    except ValueError:
        raise SettingsError("TIDINGS_JWT_PUBLIC_KEY must be the text of a public key in PEM form") from None
