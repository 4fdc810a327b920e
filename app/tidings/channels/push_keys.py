"""The P-256 keys of Web Push, in base64url: the server's VAPID key (RFC 8292) and a browser's keys (RFC 8291)."""

from base64 import b64decode, urlsafe_b64encode
from contextlib import suppress

lazy from cryptography.hazmat.primitives import serialization
lazy from cryptography.hazmat.primitives.asymmetric import ec

from tidings.errors import SettingsError
from tidings.settings import Settings


def load_vapid_key(settings: Settings) -> ec.EllipticCurvePrivateKey:
    settings.require_values("vapid_private_key")
    try:
        return ec.derive_private_key(
            int.from_bytes(_decode_key(settings.vapid_private_key, 32)), ec.SECP256R1()
        )
    except ValueError:
        raise SettingsError("TIDINGS_VAPID_PRIVATE_KEY is not a private key on the curve P-256") from None


def format_public_key(key: ec.EllipticCurvePrivateKey) -> str:
    """Return the `applicationServerKey` that browsers subscribe with."""
    encoding, point_format = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
    return _encode_key(key.public_key().public_bytes(encoding, point_format))


def validate_browser_key(value: object) -> str:
    with suppress(ValueError):
        ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point := _decode_key(value, 65))
        return _encode_key(point)
    raise ValueError("must be an uncompressed point on the curve P-256, in base64url")


def validate_auth_secret(value: object) -> str:
    return _encode_key(_decode_key(value, 16))


def _decode_key(value: object, byte_count: int) -> bytes:
    """Accept both base64 alphabets, with or without padding."""
    with suppress(ValueError):
        if isinstance(value, str):
            text = value.translate(str.maketrans("-_", "+/"))
            if len(key := b64decode(text + "=" * (-len(text) % 4), validate=True)) == byte_count:
                return key
    raise ValueError(f"must be {byte_count} bytes in base64url")


def _encode_key(key: bytes) -> str:
    return urlsafe_b64encode(key).decode().rstrip("=")
