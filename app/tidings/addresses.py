"""Validators for e-mail addresses, chat URLs and hosts. A ValueError states the cause, never the value."""

import re
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote
lazy from email.policy import SMTPUTF8

lazy import idna

from tidings.validation import validate_text

MAX_EMAIL_BYTES = 254
MAX_CHAT_URL_LENGTH = 2000

# RFC 5321's Dot-string with RFC 6531's non-ASCII characters. A quoted local part is not supported.
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~\u00a1-\U0010ffff-]+"
_LOCAL_PART = re.compile(rf"{_ATOM}(?:\.{_ATOM})*")
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_DOMAIN = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")

# Apprise schemes that use this machine's desktop, devices, programs or files.
LOCAL_CHAT_SCHEMES = frozenset({
    "blink1", "cups", "cupss", "dbus", "deltachat", "deltachats", "fcm", "gio", "glib", "gnome", "ipp", "ipps",
    "kde", "macosx", "qt", "swiftdialog", "syslog", "vapid", "windows",
})  # fmt: skip
# Apprise schemes that do not use HTTP, so that their timeout and their result cannot be controlled.
NON_HTTP_CHAT_SCHEMES = frozenset({
    "amqp", "amqps", "aprs", "growl", "irc", "ircs", "mailto", "mailtos", "mqtt", "mqtts", "rsyslog", "smpp",
    "smpps", "xmpp", "xmpps",
})  # fmt: skip
# Apprise reads a local file or another URL for these.
_FILE_PARAMETER = re.compile(r"[?&;]\W*(template|keyfile|subfile)\W*?=", re.IGNORECASE)
_SCHEME = re.compile(r"([A-Za-z0-9][A-Za-z0-9+.-]*)://.")


class Mailbox(NamedTuple):
    name: str
    address: str  # from encode_email_address


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def encode_email_address(value: object) -> str:
    """Return the address as SMTP carries it: the domain in ASCII (IDNA 2008), the local part unchanged."""
    local_part, _, domain = (text := validate_text(value, MAX_EMAIL_BYTES)).rpartition("@")
    if not domain.isascii():
        try:
            domain = idna.encode(domain, uts46=True).decode()
        except UnicodeError:
            domain = ""
    # A header parser would decode "=?" as the start of an encoded word, and so read another address.
    if (
        not (text.isprintable() and _LOCAL_PART.fullmatch(local_part) and _DOMAIN.fullmatch(domain))
        or "=?" in text
    ):
        raise ValueError("must be one e-mail address without a name, such as ann@example.com")
    if len((address := f"{local_part}@{domain}").encode()) > MAX_EMAIL_BYTES:
        raise ValueError(f"is longer than {MAX_EMAIL_BYTES} bytes")
    return address


def parse_mailbox(value: object) -> Mailbox:
    """Parse a sender, with or without a display name. Its local part must be ASCII, which every server accepts."""
    text = validate_text(value, 200)
    try:
        [mailbox] = SMTPUTF8.header_factory("To", text).addresses
        address = encode_email_address(mailbox.addr_spec)
    except ValueError, IndexError, AttributeError:  # the parser raises all three for malformed input
        address = ""
    if not (address and address.isascii() and f"{text}{mailbox.display_name}".isprintable()):
        raise ValueError(
            'must be one address, such as "Shop <no-reply@shop.example>"; quote a name with a comma'
        )
    return Mailbox(mailbox.display_name, address)


def validate_chat_url(value: object) -> str:
    """Reject what the chat channel must not run. Only Apprise can validate the rest, when a message is sent."""
    url = validate_text(value, MAX_CHAT_URL_LENGTH).strip()
    if not (match := _SCHEME.match(url)) or not url.isprintable() or " " in url:
        raise ValueError("must be one Apprise URL, such as ntfys://ntfy.example/topic")
    if match[1].lower() in LOCAL_CHAT_SCHEMES | NON_HTTP_CHAT_SCHEMES:
        raise ValueError("must use the scheme of a remote service that is called over HTTP")
    if parameter := _FILE_PARAMETER.search(unquote(url)):
        raise ValueError(f"must not have the parameter {parameter[1].lower()}, which reads a file")
    return url
