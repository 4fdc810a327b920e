"""Filters for text from producers: repair of display text, and detection of HTML, URLs and secrets.

Every pattern runs in linear time.
"""

import re
import unicodedata
from itertools import pairwise
from unicodedata import iter_graphemes

from tidings.validation import remove_invalid_characters

_ELLIPSIS = "…"
# Whitespace, controls, surrogates, the blank Braille pattern, and Unicode's Default_Ignorable_Code_Point.
_VISIBLE = re.compile(
    r"[^\s\x00-\x1f\x7f-\x9f\ud800-\udfff\u2800"
    r"\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


def is_blank(value: object) -> bool:
    """True for null, text without a visible character, and an empty list or object."""
    if isinstance(value, str):
        return _VISIBLE.search(value) is None
    return value is None or (not value and isinstance(value, list | dict))


def repair_text(text: str, max_length: int) -> str:
    """Remove NUL and unpaired surrogates, and truncate to `max_length` code points, ellipsis included."""
    text = remove_invalid_characters(text)
    if len(text) <= max_length:
        return text
    *_, last_cluster = iter_graphemes(text[:max_length])
    return text[: max_length - len(str(last_cluster))] + _ELLIPSIS


_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_CHUNK = re.compile(".{1,256}", re.DOTALL)

_HTML = re.compile(
    r"""
      </?[a-z][a-z0-9:-]*+\s*+/?>
    | <[a-z][a-z0-9:-]*+[\s/]++[a-z-]++\s*+=
    | <(?:a|b|i|p|u|br|div|span|h[1-6]|table|button|details|video|audio)\s[^<>]*+>
    | </?(?:script|iframe|img|svg|style|object|embed|form|input|link|meta|body|html)(?![\w@.-])
    | <(?:!--|!doctype|!\[cdata|\?xml|\?php)
    | &(?:lt|gt|amp|quot|apos|nbsp|\#[0-9]{1,7}|\#x[0-9a-f]{1,6});
    """,
    re.VERBOSE | re.ASCII,
)

# A bare name such as Booking.com or report.pdf is not a URL; with a path, query or port it is.
_URL = re.compile(
    r"""
      :(?<=[a-z0-9]:)// | https?:[/\\a-z]
    | /(?<![\w/]/)/[a-z0-9-]++\.[a-z0-9]
    | www(?<!\wwww)\.[a-z0-9]
    | script(?:(?<=javascript)|(?<=vbscript)):(?:\S|\s++[\w.]++\() | mailto:\S
    | data(?<!\wdata):(?:text|image|application|audio|video|font)/
    | \.(?<=[a-z0-9]\.)
      (?:com|net|org|edu|gov|info|biz|io|co|me|ly|gl|gg|cc|to|tv|ai|app|dev|xyz|top|site|online|shop|link
        |cn|vn|hk|tw|jp|kr|sg|in|ru|de|fr|uk|us|eu|br|au|ca|example|test|invalid|local|internal)
      (?:/\w|\?\w++=|:[0-9]{2})
    | localhost(?:/[a-z]|:[0-9]{2}) | \.(?<=[0-9]\.)[0-9]{1,3}(?:\.[0-9]{1,3}){2}(?:/[a-z]|:[0-9]{2})
    """,
    re.VERBOSE | re.ASCII,
)


def normalize_text(text: str) -> str:
    """Apply NFKC, which folds full-width forms, and remove invisible characters."""
    if text.isascii():
        return text
    # In chunks, because normalizing a run of combining marks takes quadratic time.
    return "".join(
        [unicodedata.normalize("NFKC", chunk) for chunk in _CHUNK.findall(_INVISIBLE.sub("", text))]
    )


def validate_strict_text(text: str) -> None:
    text = normalize_text(text).lower()
    if ("<" in text or "&" in text) and _HTML.search(text):
        raise ValueError("must not contain HTML")
    if (":" in text or "." in text or "/" in text) and _URL.search(text):
        raise ValueError("must not contain a URL")


# Each alternative here starts with a literal, which lets the regex engine skip most ordinary text.
_LABELED_VALUE = re.compile(
    r"""
    (?: password | passwd | passphrase | passcode | pwd | secret | token | credentials?
      | api[ _-]?key | access[ _-]?key | secret[ _-]?key | private[ _-]?key | app[ _-]?key
      | authorization(?=["']?[:=]\s?(?:basic|bearer|digest))
      | otp(?<![a-z]otp) | pin(?<![a-z]pin) | cvv | cvc | verification\ code | security\ code
      | mật\ khẩu | mat\ khau | mật\ mã | mã\ xác\ (?:thực|minh|nhận) | kh(?:óa|oá)\ (?:bí\ mật|api)
      | 密码 | 密碼 | 口令 | 密钥 | 秘钥 | 密鑰 | 私钥 | 令牌 | 验证码 | 驗證碼 )
    (?![a-z]) ["']? (?:\ (?:mới|tạm\ thời|của\ bạn|code)){0,2}
    (?P<separator> \s{0,8}(?:is|là|是|为|為)?\s{0,8}[:=] | \ (?:is|là|la|(?:reset|changed|set)\ to)[ ]
            | \ ?(?:已?(?:重置|修改|改|设置))?[是为為] | \ ? )
    (?= \s{0,8} ["'“「]? (?P<value>[!-~]{1,64}+) (?P<rest>.{0,2}) )
    """,
    re.VERBOSE | re.DOTALL,
)
# Words that describe a password or token, as in "Token: expired", and are not its value.
_STATUS_WORD = re.compile(
    r"""
    (?: [a-z]{2,}(?:ed|ing) | reset | invalid | valid | incorrect | wrong | weak | strong | due | ok | none
      | null | not | no | too | new | old | empty | sent | set | ready | active | overdue | mandatory | error
      | expires? | expiry | please | renewal | rotation | request | update | change | policy | action | sai
      | [*x]+ | [0-9]{1,3}(?:-[a-z]+|%)? | [0-9]{4}-[0-9]{2}-[0-9]{2} | v[0-9.]+ ) [.,;!)]?
    """,
    re.VERBOSE,
)
_SHORT_CODE = re.compile(r"otp|pin|cv[vc]|[a-z]+ code|mã xác|验证码|驗證碼")

_KNOWN_KEY = re.compile(
    r"""
      -----BEGIN\ [A-Z ]{0,30}PRIVATE\ KEY
    | ://[^\s/:@]{0,64}+:[^\s/@]{1,128}+@
    | eyJ(?<![\w-]eyJ)[\w-]{7,}+\.[\w-]{2}
    | earer(?<=[Bb]earer)\ (?:(?=[\w~+/-]{0,64}(?:[0-9_]|\.\w))[\w.~+/-]{8}|[\w.~+/-]{20})
    | k(?<=\b[sr]k)(?:_(?:live|test)_\w{8}|-(?<=sk-)(?:[a-z0-9]{1,8}-){0,2}\w{16})
    | whsec_[\w+/]{8} | gh[opsur]_\w{16} | github_pat_\w{8} | glpat-[\w-]{8} | xox[abeprs]-[\w-]{8}
    | AKIA[A-Z0-9]{16} | AIza[\w-]{30} | LTAI[A-Za-z0-9]{12}
    """,
    re.VERBOSE | re.ASCII,
)
_LONG_TOKEN = re.compile(r"[A-Za-z0-9+/_-]{32,}")
# Shorter runs of hex are as often UUIDs, checksums and commit ids.
_HEX_KEY = re.compile(r"[0-9a-fA-F]{48}")

_FOUR_DIGITS = re.compile(r"[0-9][0-9]{3}")
# Digits in groups match only in full, so that a substring of a longer number is never a card number.
_DIGITS = re.compile(
    r"""
      (?<![0-9])[0-9]{14,19}(?![0-9])
    | (?<![0-9A-Za-z])(?<![0-9]{4}[ .-])
      [0-9]{4}[ .-](?:[0-9]{6}[ .-][0-9]{4,5}|(?:[0-9]{4}[ .-]){2}[0-9]{4}(?P<tail>[ .-][0-9]{3})?)
      (?![0-9A-Za-z]|[ .-][0-9]{4})
    """,
    re.VERBOSE,
)
# IMEIs and ICCIDs pass the Luhn check too; issuer prefix and length distinguish a card number.
_CARD = re.compile(
    r"(?:4.|5[1-5]|2[2-7]|35|6[045]).{14}|3[47].{13}|3[068].{12}|62.{14,17}|9704(?:.{12}|.{15})"
)


REDACTED = "[redacted]"

_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z0-9])")
# Words that follow a label in a key whose value is still the secret, as in password_confirmation.
_KEY_SUFFIX = re.compile(
    r"(?: (?:confirm(?:ation)?|hash|digest|value|plain(?:text)?|raw|new|old|base|[0-9]{1,2})){1,3}$"
)
# Labels only as keys: in a sentence they are ordinary words.
_KEY_ONLY_LABEL = re.compile(
    r"pass|pw|auth|(?:.* )?(?:authorization|cookie|session id|card number|passwords|secrets)"
)


def is_secret_key(key: str) -> bool:
    """Whether any value under `key` is a secret: true for newPassword, false for password_changed_at."""
    words = _KEY_SUFFIX.sub("", _WORD_BOUNDARY.sub(" ", normalize_text(key)).strip().lower())
    return _KEY_ONLY_LABEL.fullmatch(words) is not None or any(
        match["separator"] == "=" for match in _LABELED_VALUE.finditer(f"{words}=x")
    )


def redact_name(name: str) -> str:
    """Return a producer's key or type name for use in an error message."""
    return REDACTED if contains_secret(name) else name


def contains_explicit_secret(text: str) -> bool:
    """Match only labeled values and known key formats, so that a random id or a long number passes."""
    text = normalize_text(text)
    return (
        any(map(_has_secret_value, _LABELED_VALUE.finditer(text.lower())))
        or _KNOWN_KEY.search(text) is not None
    )


def contains_secret(text: str) -> bool:
    text = normalize_text(text)
    return (
        contains_explicit_secret(text)
        or any(map(_is_random, _LONG_TOKEN.findall(text)))
        or (_FOUR_DIGITS.search(text) is not None and any(map(_is_card_number, _DIGITS.finditer(text))))
    )


def _has_secret_value(match: re.Match[str]) -> bool:
    """The weaker the separator (=, then :, then a verb, then a space), the stricter the test of the value."""
    separator, value, rest = match["separator"].strip(), match["value"], match["rest"]
    if _SHORT_CODE.match(match[0]) and re.match(r"[0-9]{3,8}(?![0-9a-z-])", value):
        return True
    if separator.endswith("="):
        return True
    # Without its digits, a "pin" is a map marker or, in Vietnamese, a battery.
    if match[0].startswith("pin"):
        return False
    # A value that ends at an accented letter is the start of a word.
    if _STATUS_WORD.fullmatch(value) or (value.isalpha() and "à" <= rest[:1] <= "ỹ"):
        return False
    if separator.endswith(":"):
        return True
    has_digit = any(map(str.isdigit, value))
    if separator:
        return len(value) >= 4 and (has_digit or not rest.strip())
    return len(value) >= 6 and has_digit and value[0].isalnum()


def _is_random(token: str) -> bool:
    if _HEX_KEY.search(token) and not token.isdigit():
        return True
    classes = [char.isupper() + 2 * char.islower() + 3 * char.isdigit() for char in token]
    transition_count = sum(1 for before, after in pairwise(classes) if before and after and before != after)
    return (
        min(classes.count(1), classes.count(2)) >= len(token) / 5
        and 3 in classes
        and transition_count >= len(token) / 2.5
    )


def _is_card_number(match: re.Match[str]) -> bool:
    digits = re.sub(r"[ .-]", "", match[0])
    # Three digits after four groups are either the end of the number or its security code.
    candidates = (digits, digits[:16]) if match["tail"] else (digits,)
    return any(_CARD.fullmatch(number) and _has_valid_luhn_checksum(number) for number in candidates)


def _has_valid_luhn_checksum(number: str) -> bool:
    weighted = (int(digit) * (1 + index % 2) for index, digit in enumerate(reversed(number)))
    return sum(value // 10 + value % 10 for value in weighted) % 10 == 0
