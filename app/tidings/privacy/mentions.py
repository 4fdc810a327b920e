"""Finds a subject in an event's body, which may be malformed in any way: rejected bodies are stored too."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import StrEnum, auto
from functools import lru_cache
from typing import Any

from tidings.catalog.content_filter import is_blank
from tidings.catalog.model import Catalog, NotificationType
from tidings.domain import EVERYONE, KINDS, Recipient
from tidings.errors import InvalidError
from tidings.events.json_codec import decode_nested_json, encode_json, unescape_text
from tidings.events.validation import EVENT_FIELDS
from tidings.privacy.addresses import (
    KIND_PATTERN,
    AddressParser,
    ParsedAddress,
    correct_typo,
    is_kind_key,
    split_key,
)
from tidings.privacy.lenient_json import parse_lenient_json

# An id of this length that is not a number is unlikely to occur in text by coincidence.
MIN_DISTINCTIVE_ID_LENGTH = 5


class FieldRole(StrEnum):
    RECIPIENT = auto()
    ACTOR = auto()
    EXCLUSION = auto()
    PAYLOAD = auto()  # exported to recipients; its values are never searched
    TYPE = auto()
    METADATA = auto()
    UNKNOWN = auto()


_ROLE_WORDS = {
    word: role
    for role, words in {
        FieldRole.RECIPIENT: "to ot too recipient receiver target audience notifiable user account customer",
        FieldRole.ACTOR: "actor sender author from",
        FieldRole.EXCLUSION: "exclude",
        FieldRole.PAYLOAD: "args arguments params data ref reference deliver expires tenant",
        FieldRole.TYPE: "type",
    }.items()
    for word in words.split()
}


@dataclass(frozen=True, slots=True)
class Mention:
    exported_fields: dict[str, Any] = field(default_factory=dict)
    is_recipient: bool = False
    is_actor: bool = False
    remainder: str | None = None  # the body without the subject; None if nothing deliverable remains
    # If the body has the id without a kind: the other kinds that it may denote.
    alternative_kinds: frozenset[str] = frozenset()
    is_excluded: bool = False


def find_mention(catalog: Catalog, body: str, subject: Recipient) -> Mention | None:
    finder = _MentionFinder(catalog, subject)
    try:
        value = decode_nested_json(body)
        if isinstance(value, dict) and body.lstrip().startswith("{"):
            return finder.search_event(value)
        if not isinstance(value, str):
            return finder.search_wrapped_events(value)
        if events := parse_lenient_json(unescape_text(value)):
            return finder.search_wrapped_events(events)
    except RecursionError, InvalidError:  # nested too deeply
        pass
    return finder.search_text(body)


@lru_cache(maxsize=256)
def _classify_key(key: str) -> FieldRole:
    words = [word for word in split_key(key) if word != "personal"] or [""]
    role = _ROLE_WORDS.get(correct_typo(words[0], _ROLE_WORDS) or "", FieldRole.UNKNOWN)
    if role is FieldRole.UNKNOWN and key in EVENT_FIELDS:
        return FieldRole.METADATA
    # "to_user_id" is an address, and "user_age" is not.
    is_attribute = len(words) > 1 and words[-1] not in ("id", "ids", "kind", "type", *KINDS)
    return FieldRole.UNKNOWN if role is FieldRole.RECIPIENT and is_attribute else role


def _omit_keys(fields: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}


class _MentionFinder:
    def __init__(self, catalog: Catalog, subject: Recipient) -> None:
        self._catalog = catalog
        self._subject = subject
        self._parser = AddressParser(catalog, subject.id)

    def search_event(self, event: dict[str, Any]) -> Mention | None:
        fields: dict[FieldRole, dict[str, Any]] = {role: {} for role in FieldRole}
        for key, value in event.items():
            role = _classify_key(key)
            is_superseded = role is FieldRole.RECIPIENT and key != "to" and event.get("to")
            fields[FieldRole.UNKNOWN if is_superseded else role][key] = value
        if not (fields[FieldRole.RECIPIENT] or fields[FieldRole.ACTOR]):
            if mention := self.search_wrapped_events([*_omit_keys(event, EVENT_FIELDS).values()]):
                return mention
            if fields[FieldRole.TYPE] and "kind" in event and "id" in event:
                fields[FieldRole.RECIPIENT] = {"id": event["id"]}

        notification_type = self._find_type(fields[FieldRole.TYPE])
        allowed_kinds = notification_type.kinds if notification_type else KINDS
        addresses = self._parse_fields(fields[FieldRole.RECIPIENT], event.get("kind"))
        subject_addresses = [address for address in addresses if self._is_subject(address, allowed_kinds)]
        actor_kinds = {kind for each in addresses for kind in self._get_reached_kinds(each, allowed_kinds)}
        actors = self._parse_actors(fields[FieldRole.ACTOR])
        is_actor = any(self._is_subject(actor, actor_kinds or allowed_kinds) for actor in actors)
        # Elsewhere a bare id may be an amount, so only an id with its kind counts.
        unknown_keys = [
            key
            for key, value in (fields[FieldRole.UNKNOWN] | fields[FieldRole.TYPE]).items()
            if not (isinstance(value, str) and value in self._catalog.types)
            and any(self._is_subject(address) for address in self._parse_unknown_field(key, value))
        ]
        exclusions = self._parse_fields(fields[FieldRole.EXCLUSION])
        other_exclusions = [each.source for each in exclusions if not self._is_subject(each, allowed_kinds)]
        is_excluded = len(other_exclusions) < len(exclusions)
        if not (subject_addresses or is_actor or is_excluded or unknown_keys):
            return None

        is_recipient = bool(subject_addresses or (unknown_keys and not addresses))
        exported_fields = _omit_keys(fields[FieldRole.TYPE], unknown_keys)
        remainder = _omit_keys(event, unknown_keys)
        other_addresses = [address.source for address in addresses if address not in subject_addresses]
        if is_recipient:
            exported_fields |= fields[FieldRole.PAYLOAD]
        if subject_addresses:
            # event_type might no longer fit `to`.
            remainder = _omit_keys(remainder, (*fields[FieldRole.RECIPIENT], "event_type"))
            remainder["to"] = other_addresses
        if is_excluded:
            remainder = _omit_keys(remainder, fields[FieldRole.EXCLUSION]) | {"exclude": other_exclusions}
        if is_actor:
            if all(self._is_subject(actor, KINDS) for actor in actors):
                exported_fields |= fields[FieldRole.ACTOR]
            remainder = _omit_keys(remainder, fields[FieldRole.ACTOR])
        loses_required_actor = is_actor and notification_type and notification_type.requires_actor
        is_ambiguous = subject_addresses and all(address.kind is None for address in subject_addresses)
        return Mention(
            exported_fields,
            is_recipient,
            is_actor,
            encode_json(remainder, "event") if other_addresses and not loses_required_actor else None,
            frozenset(allowed_kinds) - {self._subject.kind} if is_ambiguous else frozenset(),
            is_excluded,
        )

    def search_wrapped_events(self, value: object) -> Mention | None:
        """Search events that are encoded twice, in a list or in an envelope.

        No replay can deliver such a body. Its remainder is a list of the events for other recipients.
        """
        mentions, remainders = [], []
        for element in value if isinstance(value, list) else [value]:
            event = decode_nested_json(element) if isinstance(element, str) else element
            if isinstance(event, list):
                mention = self.search_wrapped_events(event)
            elif isinstance(event, dict):
                mention = self.search_event(event)
            else:
                continue
            mentions += [mention] if mention else []
            if remainder := mention.remainder if mention else encode_json(event, "event"):
                remainders.append(remainder)
        if not mentions:
            return None
        exported_fields = [mention.exported_fields for mention in mentions]
        return Mention(
            exported_fields[0] if len(mentions) == 1 else {"events": exported_fields},
            any(mention.is_recipient for mention in mentions),
            any(mention.is_actor for mention in mentions),
            f"[{','.join(remainders)}]" if remainders else None,
            frozenset().union(*(mention.alternative_kinds for mention in mentions)),
        )

    def search_text(self, text: str) -> Mention | None:
        """For a body without JSON's structure, such as a form, YAML or XML. No part of it is exported."""
        subject = self._subject
        labels = rf"(?i:(?P<kind>{KIND_PATTERN})(?:\W{{1,16}}id|_id)?|to|recipient|actor)\W{{1,8}}"
        if len(subject.id) >= MIN_DISTINCTIVE_ID_LENGTH and not subject.id.isdigit():
            labels = f"(?:{labels})?"
        pattern = re.compile(rf"(?<!\w){labels}{re.escape(subject.id)}(?![\w-]|\.\w)")
        is_found = any(
            not match["kind"] or self._parser.resolve_kind(match["kind"]) == subject.kind
            for variant in {text, unescape_text(text)}
            for match in pattern.finditer(variant)
        )
        return Mention() if is_found else None

    def _find_type(self, type_fields: dict[str, Any]) -> NotificationType | None:
        types = self._catalog.types
        name = next((value for value in type_fields.values() if isinstance(value, str)), "")
        if name in types:
            return types[name]
        spellings = {key.lower(): notification_type for key, notification_type in types.items()}
        matches = get_close_matches(name.lower(), spellings, n=1, cutoff=0.8)
        return spellings[matches[0]] if matches else None

    def _parse_fields(self, fields: dict[str, Any], kind_name: object = None) -> Sequence[ParsedAddress]:
        """Parse one field such as `to`, or flat ones such as `to_kind` and `to_id`."""
        kind_name = next((value for key, value in fields.items() if is_kind_key(key)), kind_name)
        kind = self._parser.resolve_kind(kind_name) if isinstance(kind_name, str) else None
        return [
            address
            for key, value in fields.items()
            if not is_kind_key(key) and split_key(key)[-1] not in ("name", "avatar")
            for address in self._parser.parse_addresses(value, kind or self._parser.resolve_key_kind(key))
        ]

    def _parse_actors(self, fields: dict[str, Any]) -> Sequence[ParsedAddress]:
        match fields:
            # Valid without a kind, so the id is literal even if it resembles "user:7".
            case {"actor": {"id": str() as actor_id} as actor} if len(fields) == 1 and all(
                is_blank(actor[key]) for key in actor.keys() - {"id", "name", "avatar"}
            ):
                return [ParsedAddress(None, actor_id, actor)]
        return self._parse_fields(fields)

    def _parse_unknown_field(self, key: str, value: object) -> Sequence[ParsedAddress]:
        kind = self._parser.resolve_key_kind(key)
        return [*self._parser.parse_addresses(key), *self._parser.parse_addresses(value, kind)]

    def _is_subject(self, address: ParsedAddress, default_kinds: Collection[str] = ()) -> bool:
        kinds = (address.kind,) if address.kind else default_kinds
        kind, subject_id = self._subject
        return kind in kinds and self._catalog.normalize_id(kind, address.id or "") == subject_id

    def _get_reached_kinds(self, address: ParsedAddress, allowed_kinds: Collection[str]) -> Collection[str]:
        """An actor without a kind has the recipient's. A topic or an unknown kind may reach all `allowed_kinds`."""
        kind = address.id if address.kind == EVERYONE else address.kind
        if kind and kind in self._catalog.groups:
            kind = self._catalog.groups[kind].member_kind
        return (kind,) if kind in KINDS else allowed_kinds
