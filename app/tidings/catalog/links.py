"""Link patterns. No value can change a link's origin, or add or remove a path segment."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from tidings.catalog.arguments import Argument, Path
from tidings.catalog.templates import format_suggestion
from tidings.errors import Problem
from tidings.validation import DOT_SEGMENTS

# The placeholders that are not arguments, and the event field of each.
_EVENT_FIELDS = {"id": "ref.id", "tenant": "tenant"}
_PLACEHOLDER = re.compile(r"\{([A-Za-z][A-Za-z0-9_]*)\}")
# A placeholder must follow the slash that ends the host.
_PATTERN_SYNTAX = re.compile(
    rf"(?:https?://[\w.:\[\]-]+(?=/|$)|(?=/(?!/)))(?:[^\s\x00-\x1f\\{{}}]|{_PLACEHOLDER.pattern})*",
    re.IGNORECASE,
)


def find_pattern_errors(text: str, arguments: Mapping[str, Argument]) -> Iterator[str]:
    path_names = [name for name in _list_names(text) if _is_path(name, arguments)]
    if not text or (path_names and _PLACEHOLDER.fullmatch(text)):
        return
    known_names = [*_EVENT_FIELDS, *arguments]
    if errors := [
        *(
            f"{{{name}}} is not a declared argument{format_suggestion(name, known_names)}"
            for name in _list_names(text)
            if name not in known_names
        ),
        *(
            f"{{{name}}} has the type path, so it must be the whole link or follow the ? of a query"
            for name in path_names
            if f"{{{name}}}" in text.partition("?")[0]
        ),
    ]:
        yield from errors
    elif not _PATTERN_SYNTAX.fullmatch(text):
        yield (
            "must be a path such as /orders/{id}, an http(s) URL or one argument of type path, with no space, "
            "no backslash, no brace outside a {name} and no placeholder in its host"
        )
    elif "{tenant}" in text and "tenant" in arguments:
        yield "{tenant} is the event's tenant, so rename the argument tenant"


def _list_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_PLACEHOLDER.findall(text)))


def _is_path(name: str, arguments: Mapping[str, Argument]) -> bool:
    return name not in _EVENT_FIELDS and isinstance(arguments.get(name), Path)


class LinkPattern:
    """`text` is empty for no link, and otherwise has passed `find_pattern_errors`."""

    __slots__ = ("_arguments", "_is_whole_path", "_variable_segments", "names", "text")

    def __init__(self, text: str, arguments: Mapping[str, Argument]) -> None:
        self.text, self.names, self._arguments = text, _list_names(text), arguments
        self._is_whole_path = text.startswith("{")
        self._variable_segments = [segment for segment in re.split("[/?#]", text) if "{" in segment]

    def build_link(self, ref_id: str | None, tenant: str | None, args: Mapping[str, Any]) -> str | None:
        """Return None if a value is absent, no longer has its argument's type, or forms a dot segment."""
        if not self.names:
            return self.text or None
        values = self._encode_values(ref_id, tenant, args)
        if values is None or self._find_dot_segment(values):
            return None
        return self.text.format_map(values)

    def check_values(self, ref_id: str | None, tenant: str | None, args: Mapping[str, Any]) -> Problem | None:
        """Return the problem of a new event for which no link could be built, unless an optional value is absent."""
        if tenant is None and "tenant" in self.names:
            return Problem("tenant", "is required, since this type's link has {tenant}")
        values = self._encode_values(ref_id, tenant, args)
        if values and (segment := self._find_dot_segment(values)):
            name = _list_names(segment)[0]
            return Problem(_EVENT_FIELDS.get(name, f"args.{name}"), "cannot be a segment of this type's link")
        return None

    def _encode_values(
        self, ref_id: str | None, tenant: str | None, args: Mapping[str, Any]
    ) -> dict[str, str] | None:
        values = {}
        for name in self.names:
            value = ref_id if name == "id" else tenant if name == "tenant" else self._get_text(name, args)
            if not value:  # an empty first segment would turn the second into the host
                return None
            is_encoded = self._is_whole_path or (value.isascii() and value.isalnum())
            values[name] = value if is_encoded else quote(value, safe="")
        return values

    def _get_text(self, name: str, args: Mapping[str, Any]) -> str | None:
        try:
            return self._arguments[name].to_plain_text(args[name])
        except KeyError, ValueError:
            return None

    def _find_dot_segment(self, values: Mapping[str, str]) -> str | None:
        for segment in self._variable_segments:
            if unquote(segment.format_map(values)) in DOT_SEGMENTS:
                return segment
        return None
