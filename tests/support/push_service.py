"""A loopback push service and its browsers, written from RFC 8030, 8291 and 8292.

It shares no code with the server, which signs with PyJWT and encrypts with pywebpush.
"""

import hmac
import json
import re
import secrets
import ssl
import threading
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.support.certificates import create_certificate
from tests.support.waiting import wait_until

CURVE = ec.SECP256R1()


def encode_base64(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


def decode_base64(text):
    return urlsafe_b64decode(text + "=" * (-len(text) % 4))


def get_public_point(private_key):
    point_format = serialization.PublicFormat.UncompressedPoint
    return private_key.public_key().public_bytes(serialization.Encoding.X962, point_format)


def derive_key(salt, key_material, info, length):
    """HKDF-SHA-256 for at most 32 bytes."""
    return hmac.digest(hmac.digest(salt, key_material, "sha256"), info + b"\x01", "sha256")[:length]


def decrypt_body(body, private_key, auth_secret):
    salt, record_size, key_length = body[:16], int.from_bytes(body[16:20]), body[20]
    server_point, record = body[21 : 21 + key_length], body[21 + key_length :]
    assert key_length == 65
    assert len(record) <= record_size, "a push message has one record"
    shared = private_key.exchange(
        ec.ECDH(), ec.EllipticCurvePublicKey.from_encoded_point(CURVE, server_point)
    )
    info = b"WebPush: info\0" + get_public_point(private_key) + server_point
    key_material = derive_key(auth_secret, shared, info, 32)
    key = derive_key(salt, key_material, b"Content-Encoding: aes128gcm\0", 16)
    nonce = derive_key(salt, key_material, b"Content-Encoding: nonce\0", 12)
    padded = AESGCM(key).decrypt(nonce, record, None).rstrip(b"\0")
    assert padded.endswith(b"\x02"), "the last record ends with the delimiter 2"
    return padded[:-1]


def verify_authorization(header, origin, public_key):
    """Return the claims of a VAPID header that `public_key` signed for `origin`."""
    token, key = re.fullmatch(r"vapid t=([\w.-]+), ?k=([\w-]+)", header).groups()
    assert key == public_key, "the subscription is restricted to another key"
    signed_text, _, signature = token.rpartition(".")
    signature = decode_base64(signature)
    ec.EllipticCurvePublicKey.from_encoded_point(CURVE, decode_base64(key)).verify(
        utils.encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:])),
        signed_text.encode(),
        ec.ECDSA(hashes.SHA256()),
    )
    token_header, claims = (json.loads(decode_base64(part)) for part in signed_text.split("."))
    assert token_header["alg"] == "ES256"
    assert claims["aud"] == origin
    assert time.time() < claims["exp"] <= time.time() + 24 * 3600
    return claims


@dataclass
class PushMessage:
    headers: dict
    claims: dict
    plaintext: bytes

    @property
    def payload(self):
        return json.loads(self.plaintext)


@dataclass
class PushBrowser:
    """One subscription. `responses` has the (status, headers) of its next requests; later ones get 201."""

    endpoint: str
    public_key: str  # the applicationServerKey
    private_key: ec.EllipticCurvePrivateKey = field(default_factory=lambda: ec.generate_private_key(CURVE))
    auth_secret: bytes = field(default_factory=lambda: secrets.token_bytes(16))
    responses: list = field(default_factory=list)
    request_count: int = 0
    messages: list = field(default_factory=list)  # the accepted ones

    def to_json(self):
        """As `PushSubscription.toJSON()`."""
        keys = {
            "p256dh": encode_base64(get_public_point(self.private_key)),
            "auth": encode_base64(self.auth_secret),
        }
        return {"endpoint": self.endpoint, "expirationTime": None, "keys": keys}

    def wait_for_messages(self, message_count):
        wait_until(lambda: len(self.messages) >= message_count, message=f"{message_count} push messages")
        return self.messages


class PushService(ThreadingHTTPServer):
    """Start Tidings with `env`. An invalid request gets 400, and fails the test when the context exits."""

    daemon_threads = True

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), _Handler)
        certificate, key = create_certificate(directory, "push")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.origin = f"https://127.0.0.1:{self.server_port}"
        self.env = {
            "SSL_CERT_FILE": str(certificate),
            "TIDINGS_WEB_PUSH_HOSTS": f"127.0.0.1:{self.server_port}",
        }
        self.browsers = {}  # by endpoint
        self.errors = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert self.errors == []

    def create_browser(self, public_key):
        browser = PushBrowser(f"{self.origin}/push/{secrets.token_hex(8)}?token=a%2B", public_key)
        return self.browsers.setdefault(browser.endpoint, browser)

    def subscribe_inbox(self, inbox):
        """Return a new browser that `inbox` has subscribed with its current token."""
        state = inbox.get("/push-subscriptions")
        browser = self.create_browser(state["publicKey" if inbox.kind == "user" else "public_key"])
        response = inbox.send_request("PUT", "/push-subscriptions", json=browser.to_json())
        assert response.status_code == 204, response.text
        return browser

    def accept_message(self, path, headers, body):
        browser = self.browsers[self.origin + path]
        browser.request_count += 1
        assert len(body) <= 4096
        assert headers["Content-Encoding"] == "aes128gcm"
        assert headers["TTL"].isdecimal()
        assert headers.get("Urgency", "normal") in ("very-low", "low", "normal", "high")
        assert re.fullmatch(r"[\w-]{0,32}", headers.get("Topic", ""), re.ASCII)
        claims = verify_authorization(headers["Authorization"], self.origin, browser.public_key)
        plaintext = decrypt_body(body, browser.private_key, browser.auth_secret)
        if browser.responses:
            return browser.responses.pop(0)
        browser.messages.append(PushMessage(dict(headers), claims, plaintext))
        return 201, {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(OSError):  # the client was killed, or rejected the certificate
            super().handle()

    def do_POST(self):
        body = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(body) < length:
            raise ConnectionResetError
        try:
            status, headers = self.server.accept_message(self.path, self.headers, body)
        except Exception as error:
            self.server.errors.append(error)
            status, headers = 400, {}
        self.send_response(status)
        for name, value in {"Content-Length": 0, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


_LOOPBACK_SUBSCRIPTION = """
    const json = SUBSCRIPTION;
    const getSubscription = async () => localStorage.key64 ? {
        endpoint: json.endpoint,
        options: { applicationServerKey: Uint8Array.fromBase64(localStorage.key64).buffer },
        toJSON: () => json,
        unsubscribe: async () => localStorage.removeItem("key64"),
    } : null;
    PushManager.prototype.getSubscription = getSubscription;
    PushManager.prototype.subscribe = ({ applicationServerKey }) => {
        localStorage.key64 = applicationServerKey.toBase64();
        return getSubscription();
    };
"""


def use_loopback_subscription(page, browser):
    """Make PushManager return the subscription of `browser`. The real one would contact the vendor's service."""
    page.add_init_script(_LOOPBACK_SUBSCRIPTION.replace("SUBSCRIPTION", json.dumps(browser.to_json())))
