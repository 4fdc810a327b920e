"""Reads recipients and actors in any notation that a producer may have used, valid or not."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from tidings.catalog.content_filter import is_blank
from tidings.catalog.model import Catalog
from tidings.domain import ACCOUNT, CUSTOMER, EVERYONE, KINDS, TOPIC, USER, UUID_PATTERN
from tidings.events.json_codec import decode_nested_json

KIND_PATTERN = r"users?|accounts?|(?:personal[ _-]?)?customers?"

_KIND_ALIASES = {"customer": CUSTOMER, "personalcustomer": CUSTOMER, "admin": ACCOUNT, "member": USER}
_KEY_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_ID_WORDS = frozenset({"id", "ids", "pk", "uid", "uuid", "sub", "identifier"})
_KIND_WORDS = frozenset({"kind", "type"})
_PROFILE_WORDS = frozenset({"name", "avatar"})
# "user:7", "User#7", "user_7", "<User 7>", "gid://shop/User/7"; then any other kind, as in "topic:7".
_RECIPIENT_TEXT = re.compile(
    rf"(?:.*/|<)?({KIND_PATTERN})\s*[:/#=|(_.-]?\s*(.+?)[)>]?", re.IGNORECASE | re.DOTALL
)
_PREFIXED_TEXT = re.compile(r"(\w+)\s*:\s*(.+)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class ParsedAddress:
    kind: str | None  # None if the notation has no kind
    id: str | None
    source: Any  # a JSON value that denotes only this address


def list_address_kinds(catalog: Catalog) -> list[str]:
    return [*KINDS, TOPIC, EVERYONE, *catalog.groups]


@lru_cache(maxsize=256)
def split_key(key: str) -> tuple[str, ...]:
    """Return the lower-case words of a key in snake_case, camelCase or kebab-case."""
    return tuple(word.lower() for word in _KEY_WORD.findall(key))


def correct_typo(word: str, candidates: Collection[str]) -> str | None:
    """Return the candidate that is one edit from `word`. Two would turn "amount" into "account"."""
    if word in candidates:
        return word
    for candidate in candidates:
        is_comparable = word[:1] == candidate[:1] and abs(len(word) - len(candidate)) <= 1
        if is_comparable and _list_deletions(word) & _list_deletions(candidate):
            return candidate
    return None


@lru_cache(maxsize=256)
def _list_deletions(word: str) -> frozenset[str]:
    return frozenset(word[:index] + word[index + 1 :] for index in range(len(word) + 1))


@lru_cache(maxsize=256)
def is_kind_key(key: str) -> bool:
    return any(correct_typo(word, _KIND_WORDS) for word in split_key(key)[-1:])


class AddressParser:
    """`subject_id` is the id being searched for. Text equal to it is never split, whatever it contains."""

    def __init__(self, catalog: Catalog, subject_id: str) -> None:
        self._subject_id = subject_id
        self._kinds = {kind: kind for kind in list_address_kinds(catalog)}

    def resolve_kind(self, name: str) -> str | None:
        """Return the kind that `name` denotes, ignoring letter case, plurals and typos."""
        if name in self._kinds:
            return name
        spellings = _KIND_ALIASES | self._kinds
        return spellings.get(correct_typo(name.strip().lower(), spellings) or "")

    def resolve_key_kind(self, key: str) -> str | None:
        """Return the kind in a key such as "user", "accountIds" or "to_user_id"."""
        words = [word for word in split_key(key) if word not in _ID_WORDS and word != "to"]
        return self.resolve_kind("_".join(words)) if words else None

    def parse_addresses(self, value: object, kind: str | None = None) -> Iterator[ParsedAddress]:
        """`kind` applies to ids in `value` that have none of their own."""
        if isinstance(value, dict):
            yield from self._parse_object(value, kind)
        elif isinstance(value, list):
            if len(value) == 2 and isinstance(value[0], str) and value[0].lower() in self._kinds:
                yield from self.parse_addresses(value[1], value[0].lower())
            else:
                for element in value:
                    yield from self.parse_addresses(element, kind)
        elif isinstance(value, str):
            yield from self._parse_text(value, kind)
        elif type(value) is int or (type(value) is float and value.is_integer()):
            yield self._build_address(kind, str(int(value)))

    def _build_address(self, kind: str | None, address_id: str) -> ParsedAddress:
        if address_id.lower() == self._subject_id.lower() and UUID_PATTERN.fullmatch(address_id):
            address_id = self._subject_id
        return ParsedAddress(kind, address_id, f"{kind}:{address_id}" if kind else address_id)

    def _parse_text(self, text: str, kind: str | None) -> Iterator[ParsedAddress]:
        raw_text, text = text, text.strip()
        if self._subject_id in (raw_text, text):
            yield self._build_address(kind, self._subject_id)
        elif isinstance(decoded := decode_nested_json(text), dict | list):
            yield from self.parse_addresses(decoded, kind)
        elif (address := self._parse_prefixed_text(text, kind)).id == self._subject_id:
            yield address
        elif len(elements := re.split(r"[,;]|\s(?=\w+:)", text.strip("{}[]"))) > 1:
            yield from self.parse_addresses(elements, kind)
        elif text:
            yield address

    def _parse_prefixed_text(self, text: str, kind: str | None) -> ParsedAddress:
        if match := _RECIPIENT_TEXT.fullmatch(text) or _PREFIXED_TEXT.fullmatch(text):
            return self._build_address(self.resolve_kind(match[1]) or match[1], match[2])
        return self._build_address(kind, text.strip("{}[]\"'"))

    def _parse_object(self, fields: dict[str, Any], kind: str | None) -> list[ParsedAddress]:
        if str(fields.get("kind")) in self._kinds and type(fields.get("id")) in (str, int):
            return [ParsedAddress(fields["kind"], str(fields["id"]), fields)]
        members = {}
        for key, value in fields.items():
            if is_kind_key(key):
                if isinstance(value, str) and not is_blank(value):
                    kind = self.resolve_kind(value) or value
            elif not _PROFILE_WORDS.intersection(split_key(key)):
                members[key] = value
        id_keys = [key for key in members if _ID_WORDS.intersection(split_key(key)[-1:])]
        # Beside "id", a key such as "shop_id" or "age" is an attribute of the same recipient.
        id_keys = [key for key in id_keys if len(split_key(key)) == 1] or id_keys
        addresses = []
        for key in id_keys or members:
            if (address := self._parse_prefixed_text(key, None)).kind and address.id == self._subject_id:
                addresses.append(address)  # {"user:7": true}
            else:
                addresses += self.parse_addresses(members[key], self.resolve_key_kind(key) or kind)
        if len(addresses) == 1:
            return [replace(addresses[0], source=fields)]
        return addresses or [ParsedAddress(kind, None, fields)]
