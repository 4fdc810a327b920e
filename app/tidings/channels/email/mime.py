"""Serializes a message with a text and an HTML part.

`EmailMessage` parses and refolds every header, which takes several times as long as the rest of a send. The
structure here is fixed, so only the encoders of the `email` package are used. Tests parse the result with it.
"""

import binascii
import re
from collections.abc import Mapping
from email.header import Header
from email.utils import formataddr

from tidings.addresses import Mailbox

MAX_SUBJECT_LENGTH = 200

# Quoted-printable text never contains "=_".
_BOUNDARY = "=_alternative"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def format_mailbox(mailbox: Mailbox) -> str:
    if mailbox.name.isascii():
        return formataddr(mailbox)
    return f"{_encode_words(mailbox.name, 'Reply-To')}\r\n <{mailbox.address}>"


def format_subject(text: str) -> str:
    """Return a header value that decodes to `text` on one line, shortened to MAX_SUBJECT_LENGTH."""
    text = _CONTROL_CHARACTERS.sub(" ", text).strip()
    if len(text) > MAX_SUBJECT_LENGTH:
        text = text[: MAX_SUBJECT_LENGTH - 1] + "…"
    # A client would decode an unencoded "=?".
    return text if text.isascii() and "=?" not in text else _encode_words(text, "Subject")


def build_mime_message(headers: Mapping[str, str], text: str, html: str) -> bytes:
    """The values of `headers` are already encoded."""
    lines = [f"{name}: {value}" for name, value in headers.items()]
    lines += ["MIME-Version: 1.0", f'Content-Type: multipart/alternative; boundary="{_BOUNDARY}"', ""]
    parts = (_encode_part("plain", text), _encode_part("html", html), f"--{_BOUNDARY}--\r\n".encode())
    return b"\r\n".join(("\r\n".join(lines).encode(), *parts))


def _encode_words(text: str, header_name: str) -> str:
    return Header(text, "utf-8", maxlinelen=76, header_name=header_name).encode(linesep="\r\n")


def _encode_part(subtype: str, content: str) -> bytes:
    headers = f"Content-Type: text/{subtype}; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable"
    # b2a_qp passes a bare CR through, which SMTP forbids and some servers parse as a line ending.
    data = content.encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return f"--{_BOUNDARY}\r\n{headers}\r\n\r\n".encode() + binascii.b2a_qp(data).replace(b"\n", b"\r\n")
