"""Decides what an SMTP failure means for the message, its address and the channel (RFC 5321 and RFC 3463)."""

import re
from enum import StrEnum

from tidings.channels.interface import SendResult, SendStatus

OUTAGE_PAUSE_SECONDS = 5
# Longer, because providers lock an account after many failed logins.
REJECTION_PAUSE_SECONDS = 60

_ENHANCED_CODE = re.compile(r"#?([45]\.\d{1,3}\.\d{1,3})\b")
# Bad mailbox, domain or syntax; ambiguous; moved; null MX; disabled mailbox.
_ADDRESS_CODES = frozenset({"5.1.1", "5.1.2", "5.1.3", "5.1.4", "5.1.6", "5.1.10", "5.2.1"})
# Undefined statuses, and those that Microsoft's servers use for an unknown mailbox.
_UNSPECIFIC_CODES = frozenset({None, "5.0.0", "5.1.0", "5.2.0", "5.4.1", "5.5.0"})
# 552 is absent: at RCPT it reports a full mailbox or too many recipients, and both are temporary.
_MAILBOX_REPLIES = (501, 550, 551, 553, 554, 556)
# Postfix and Exim report a rejected sender or client in the reply to RCPT, often with no specific code.
_OTHER_CAUSE = re.compile(
    r"sender|\brelay(?:ing)?\b(?! recipient)|authenticat|\b(?:helo|ehlo|spf|dkim|dmarc|rbl|dnsbl|tls)\b"
    r"|block|blacklist|spam|policy|prohibit|quota|limit",
    re.IGNORECASE,
)


class Stage(StrEnum):
    CONNECT = "connect"
    STARTTLS = "STARTTLS"
    AUTH = "AUTH"
    MAIL = "MAIL FROM"
    RCPT = "RCPT TO"
    DATA = "DATA"


def classify_reply(stage: Stage, code: int, text: str, address: str) -> SendResult:
    """The reason omits `text`, which often quotes an address."""
    enhanced_code = match[1] if (match := _ENHANCED_CODE.match(text)) else None
    reason = f"SMTP {code} {enhanced_code} at {stage}" if enhanced_code else f"SMTP {code} at {stage}"
    is_permanent = 500 <= code < 600
    if stage not in (Stage.RCPT, Stage.DATA) and is_permanent:
        return SendResult(SendStatus.RETRY, reason, pause_seconds=REJECTION_PAUSE_SECONDS)
    if code == 421 or stage in (Stage.CONNECT, Stage.STARTTLS, Stage.AUTH):
        return SendResult(SendStatus.RETRY, reason, pause_seconds=OUTAGE_PAUSE_SECONDS)
    if not is_permanent:
        return SendResult(SendStatus.RETRY, reason)
    names_other_cause = _OTHER_CAUSE.search(text.lower().replace(address.lower(), ""))
    if enhanced_code in _ADDRESS_CODES and not re.search(r"sender (?:address|verif)", text, re.IGNORECASE):
        return SendResult(SendStatus.SUPPRESS, reason)
    if stage == Stage.DATA:
        return SendResult(SendStatus.FAILED, reason)
    if code in _MAILBOX_REPLIES and enhanced_code in _UNSPECIFIC_CODES and not names_other_cause:
        return SendResult(SendStatus.SUPPRESS, reason)
    return SendResult(SendStatus.RETRY, reason)


def classify_error(stage: Stage, cause: str) -> SendResult:
    """For a failure without a reply. Before MAIL FROM, it would affect every other message too."""
    is_outage = stage in (Stage.CONNECT, Stage.STARTTLS, Stage.AUTH)
    return SendResult(
        SendStatus.RETRY, f"{cause} at {stage}", pause_seconds=OUTAGE_PAUSE_SECONDS if is_outage else None
    )
