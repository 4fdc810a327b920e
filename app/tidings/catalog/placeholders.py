"""A scanner for the placeholders of an ICU message, which icu4py does not expose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_MAX_NESTING = 12
_BRANCHING_FORMS = ("select", "plural", "selectordinal")

_SYNTAX = re.compile(r"['{}#]")
_QUOTED = re.compile(r"'((?:[^']|'')*+)(')?")
_HEAD = re.compile(r"\{\s*(\w+)\s*(?:,\s*(\w+)\s*)?([,}])")
_OFFSET = re.compile(r"\s*(?:offset:\s*[0-9]+)?")
_BRANCH = re.compile(r"\s*(?:(=?[\w.]+)\s*\{|\})")
_STYLE = re.compile(r"(?:[^'{}]|'[^']*+')*+\}")


@dataclass(frozen=True, slots=True)
class Placeholder:
    """`{name, form, ...}`, or the `#` of a plural that has no offset."""

    name: str
    form: str | None
    style: str
    keywords: tuple[str, ...]  # of its branches
    guards: frozenset[str]  # the enclosing selectors that are true
    start: int
    end: int


def parse_placeholders(template: str) -> list[Placeholder]:
    """Raise ValueError for invalid syntax, and for quoting that ICU accepts but that hides a placeholder."""
    return list(_Scanner(template).scan_message(frozenset(), depth=0))


class _Scanner:
    def __init__(self, template: str) -> None:
        self._text = template
        self._offset = 0

    def scan_message(
        self, guards: frozenset[str], depth: int, in_plural: bool = False, number_name: str | None = None
    ) -> Iterator[Placeholder]:
        """`number_name` is the argument whose value `#` prints."""
        if depth > _MAX_NESTING:
            raise ValueError("is nested too deeply")
        while match := _SYNTAX.search(self._text, self._offset):
            self._offset = match.start()
            if match[0] == "'":
                self._skip_apostrophe(in_plural)
            elif match[0] == "#":
                self._offset += 1
                if number_name:
                    yield Placeholder(number_name, None, "", (), guards, *match.span())
            elif match[0] == "{":
                yield from self._scan_placeholder(guards, depth)
            elif depth:
                self._offset += 1
                return
            else:
                raise ValueError(
                    f"has a }} with no {{ at character {self._offset + 1}; write '}}' for a brace"
                )
        if depth:
            raise ValueError("has a { that is never closed")

    def _consume_token(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        if not (match := pattern.match(self._text, self._offset)):
            raise ValueError(
                f"is not valid ICU MessageFormat: expected {expected} at character {self._offset + 1}"
            )
        self._offset = match.end()
        return match

    def _skip_apostrophe(self, in_plural: bool) -> None:
        start, next_character = self._offset, self._text[self._offset + 1 : self._offset + 2]
        if next_character in ("{", "}") or (in_plural and next_character == "#"):
            quoted = self._consume_token(_QUOTED, "quoted text")
            if not quoted[2] or quoted[1].strip("{}#"):
                raise ValueError(
                    f"has an apostrophe at character {start + 1} that escapes the {next_character} after it; "
                    "write it twice ('') or as ’"
                )
        else:
            self._offset += 2 if next_character == "'" else 1

    def _scan_placeholder(self, guards: frozenset[str], depth: int) -> Iterator[Placeholder]:
        start, style = self._offset, ""
        if self._text.startswith(("{{", "{%"), start):
            raise ValueError(
                f"is not valid ICU MessageFormat: {self._text[start : start + 2]} at character {start + 1} is "
                "Jinja, Mustache or Liquid syntax; write {name}"
            )
        name, form, end = self._consume_token(_HEAD, "{name} or {name, form, ...}").groups()
        form = form and form.lower()
        keywords: list[str] = []
        if end == "," and form in _BRANCHING_FORMS:
            has_offset = self._consume_token(_OFFSET, "an offset")[0].strip()
            in_plural = form != "select"
            number_name = name if in_plural and not has_offset else None
            while keyword := self._consume_token(_BRANCH, "a branch such as other {...}, or a closing }")[1]:
                is_true = keyword == "true" or (keyword == "other" and "false" in keywords)
                keywords.append(keyword)
                yield from self.scan_message(
                    guards | {name} if is_true else guards, depth + 1, in_plural, number_name
                )
        elif end == ",":
            style = self._consume_token(_STYLE, "a style and a closing }")[0].removesuffix("}")
        if form in _BRANCHING_FORMS and "other" not in keywords:
            raise ValueError(f"{{{name}, {form}, ...}} needs an other {{...}} branch")
        yield Placeholder(name, form, style, tuple(keywords), guards, start, self._offset)
