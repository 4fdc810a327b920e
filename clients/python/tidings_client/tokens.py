"""Signing of the JWT that authenticates a recipient."""

import base64
import hmac
import json
import time
from collections.abc import Iterable, Mapping
from datetime import timedelta

from tidings_client.errors import InvalidError
from tidings_client.models import Id, Pair
from tidings_client.validation import resolve_setting, validate_id, validate_pair, validate_recipient_kind

MIN_SECRET_BYTES = 32
MAX_TENANTS = 100


def mint_token(
    recipient: Pair,
    *,
    tenant: Id | Iterable[Id] | None = None,
    secret: str | None = None,
    ttl: timedelta = timedelta(hours=1),
    claims: Mapping[str, object] | None = None,
) -> str:
    """Return an HS256 JWT signed with `secret`, by default TIDINGS_JWT_SECRET. No request is made.

    `tenant` is the id, or the ids, of the tenants whose notifications the token grants. `claims` contains
    additional claims, such as `iss` or `aud`.
    """
    kind, recipient_id = validate_pair(recipient, "recipient")
    validate_recipient_kind(kind, "recipient.kind")
    key = resolve_setting(secret, "secret", "TIDINGS_JWT_SECRET").encode()
    if len(key) < MIN_SECRET_BYTES:
        raise InvalidError(f"secret: must be at least {MIN_SECRET_BYTES} bytes long")
    if not isinstance(ttl, timedelta) or ttl < timedelta(seconds=1):
        raise InvalidError("ttl: must be a timedelta of at least 1 second")
    now = int(time.time())
    # After a revocation, the server accepts only tokens with a later `iat`.
    reserved = {"sub": recipient_id, "kind": kind, "iat": now, "exp": now + int(ttl.total_seconds())}
    if tenant is not None and (tenant_claim := _serialize_tenants(tenant)):
        reserved["tenant"] = tenant_claim
    if conflicts := sorted(reserved.keys() & (claims or {}).keys()):
        raise InvalidError(f"claims: must not contain {', '.join(conflicts)}")
    header, payload = {"alg": "HS256", "typ": "JWT"}, {**reserved, **(claims or {})}
    segments = (json.dumps(segment, separators=(",", ":")).encode() for segment in (header, payload))
    signing_input = ".".join(map(_encode_base64url, segments))
    return f"{signing_input}.{_encode_base64url(hmac.digest(key, signing_input.encode(), 'sha256'))}"


def _serialize_tenants(tenant: object) -> str | list[str]:
    if isinstance(tenant, str | bytes) or not isinstance(tenant, Iterable):
        return validate_id(tenant, "tenant")
    tenants = list(dict.fromkeys(validate_id(item, f"tenant[{index}]") for index, item in enumerate(tenant)))
    if len(tenants) > MAX_TENANTS:
        raise InvalidError(f"tenant: must list at most {MAX_TENANTS} ids")
    return tenants


def _encode_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
