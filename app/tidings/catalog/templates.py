"""ICU MessageFormat templates: validation against a type's arguments, compilation and rendering."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any
from zoneinfo import ZoneInfo

from icu4py.messageformat import MessageFormat

from tidings.catalog import formats
from tidings.catalog.arguments import (
    Argument,
    Boolean,
    DateTime,
    Integer,
    Number,
    Signature,
    TemplateValue,
    Text,
)
from tidings.catalog.bidi import isolate_text, mark_direction, remove_unmatched_controls
from tidings.catalog.locales import Localized
from tidings.catalog.placeholders import Placeholder, parse_placeholders
from tidings.errors import TidingsError

_MAX_LISTED_NAMES = 16
_PLURAL_KEYWORDS = ("zero", "one", "two", "few", "many", "other")
_BOOLEAN_KEYWORDS = ("true", "false", "other")
# Placeholders of other template languages, which ICU prints literally.
_PRINTF_OR_ERB = re.compile(
    r"""
      %\(\w+\)[-+\#0-9.]*[sdifr] | %<\w+>
    | (?<![0-9}\#%])%(?:[0-9]+\$)?(?:\.[0-9]+)?(?:[sdf@]|ld)(?![\w'’])
    | <%=?\s*[\w.@]+\s*%>
    """,
    re.VERBOSE | re.ASCII,
)
# Laravel, shell and Symfony. These are also ordinary text, so the name must be a known placeholder.
_PREFIXED_NAME = re.compile(r"(?<![\w:/])(?::|\$|%)(\w+)", re.ASCII)

ACTOR_ARGUMENTS: Mapping[str, Argument] = {
    "actor": Text(),
    "has_actor": Boolean(),
    "actor_count": Integer(),
    "others": Integer(),
}


@dataclass(frozen=True, slots=True)
class Template:
    compiled: MessageFormat | str  # already rendered if it has no placeholders
    uses_actor: bool
    select_keywords: frozenset[str]
    # Errors in a file, but not in the stored catalog, which an earlier release may have accepted.
    syntax_errors: tuple[str, ...]


def format_suggestion(name: str, known_names: Collection[str]) -> str:
    """Return the suffix of an error message about an unknown `name`: the closest match, or the alternatives."""
    by_lower_case = {known.lower(): known for known in known_names}
    if matches := get_close_matches(name[:80].lower(), by_lower_case, n=1):
        return f"; did you mean {by_lower_case[matches[0]]}?"
    is_listed = 0 < len(known_names) <= _MAX_LISTED_NAMES
    return f"; expected one of {', '.join(by_lower_case.values())}" if is_listed else ""


def compile_template(text: str, locale: str, declared: Mapping[str, Argument]) -> Template:
    """Raise ValueError with every error in `text`. ICU itself would print an unknown placeholder literally."""
    selectors = {f"has_{name}": Boolean() for name, argument in declared.items() if not argument.required}
    arguments = {**declared, **selectors, **ACTOR_ARGUMENTS}
    placeholders = parse_placeholders(text)
    results = (_check_placeholder(placeholder, arguments) for placeholder in placeholders)
    if errors := dict.fromkeys(filter(None, results)):
        raise ValueError("; ".join(errors))
    try:
        message = MessageFormat(_complete_number_styles(text, placeholders, arguments), locale)
    except ValueError as error:
        raise ValueError(f"is not valid ICU MessageFormat ({str(error).rpartition(' ')[2]})") from None
    return Template(
        compiled=message if placeholders else message.format({}),
        uses_actor=any(placeholder.name in ACTOR_ARGUMENTS for placeholder in placeholders),
        select_keywords=frozenset(
            keyword for placeholder in placeholders for keyword in placeholder.keywords
        ),
        syntax_errors=tuple(
            f"{syntax} is not an ICU MessageFormat placeholder and would be rendered literally; write {{name}}"
            for syntax in dict.fromkeys(_find_foreign_syntax(text, placeholders, arguments))
        ),
    )


def _complete_number_styles(
    text: str, placeholders: list[Placeholder], arguments: Mapping[str, Argument]
) -> str:
    """Give each placeholder that prints a `number` argument an explicit style."""
    for placeholder in reversed(placeholders):
        if type(arguments[placeholder.name]) is Number and placeholder.form in (None, "number"):
            style = formats.complete_number_style(placeholder.style)
            start, end = placeholder.start, placeholder.end
            text = f"{text[:start]}{{{placeholder.name}, number,{style}}}{text[end:]}"
    return text


def _find_foreign_syntax(
    text: str, placeholders: list[Placeholder], arguments: Mapping[str, Argument]
) -> Iterator[str]:
    yield from _PRINTF_OR_ERB.findall(text)
    yield from (match[0] for match in _PREFIXED_NAME.finditer(text) if match[1] in arguments)
    for placeholder in placeholders:
        prefix = text[: placeholder.start][-1:]
        # ${price}, #{order_id} and the Turkish %{rate} are intended; Ruby's %{title} and ${actor} are not.
        if placeholder.form is None and (
            (placeholder.name == "actor" and prefix in ("$", "#", "%"))
            or (prefix == "%" and isinstance(arguments[placeholder.name], Text))
        ):
            yield f"{prefix}{{{placeholder.name}}}"


def _check_placeholder(placeholder: Placeholder, arguments: Mapping[str, Argument]) -> str | None:
    name, form = placeholder.name, placeholder.form
    if name not in arguments:
        return f"{{{name}}} is not a declared argument{format_suggestion(name, arguments)}"
    argument = arguments[name]
    if not argument.required and f"has_{name}" not in placeholder.guards:
        return (
            f"{{{name}}} is optional, so it must be inside {{has_{name}, select, true {{...}} other {{...}}}}"
        )
    if form and form not in argument.forms:
        allowed = (
            f" or with {', '.join(argument.forms)}" if argument.forms else ", which is already formatted"
        )
        return f"{{{name}, {form}}} is not supported by the argument's type; use plain {{{name}}}{allowed}"
    if form == "select" and not isinstance(argument, Boolean):
        return None
    expected = _BOOLEAN_KEYWORDS if form == "select" else _PLURAL_KEYWORDS
    for keyword in placeholder.keywords:
        if keyword not in expected and not keyword.startswith("="):
            return f"{{{name}, {form}}} never selects the branch {keyword}; use {', '.join(expected)}"
    return None


class RenderError(TidingsError):
    """The stored arguments are no longer valid for their type. Callers fall back to the stored text."""


class Translation:
    """A type's templates in one locale."""

    def __init__(self, locale: str, title: Template, body: Template | None, anonymous_actor: str) -> None:
        self.locale, self.anonymous_actor = locale, anonymous_actor
        self.title, self.body = title.compiled, body.compiled if body else ""
        self.uses_actor = title.uses_actor or bool(body and body.uses_actor)
        self.select_keywords = title.select_keywords.union(body.select_keywords if body else ())

    @cached_property
    def is_right_to_left(self) -> bool:
        """Computed on first use, because it loads Babel's data for the locale."""
        return formats.is_right_to_left(self.locale)


class Renderer:
    """Renders one type's title and body from stored arguments."""

    __slots__ = ("_default_selectors", "_formatters", "_required", "_text_names", "datetimes", "translations")

    def __init__(self, signature: Signature, translations: Localized[Translation]) -> None:
        self.translations = translations
        text_names = [name for name, argument in signature.arguments.items() if isinstance(argument, Text)]
        self._text_names = ("actor", *text_names)
        self._required = signature.required
        self.datetimes = {
            name: argument for name, argument in signature.arguments.items() if isinstance(argument, DateTime)
        }
        self._formatters = {
            name: (argument.format_value, None if argument.required else f"has_{name}")
            for name, argument in signature.arguments.items()
        }
        self._default_selectors: dict[str, TemplateValue] = {
            selector: "false" for _, selector in self._formatters.values() if selector
        }

    def render_text(
        self,
        accept_language: str,
        args: Mapping[str, Any],
        actor_name: str | None,
        actor_count: int,
        timezone: ZoneInfo | None = None,
    ) -> tuple[str, str]:
        translation = self.translations[accept_language]
        values = self._format_values(args, translation.locale, timezone)
        if translation.uses_actor:
            values["actor"] = actor_name or translation.anonymous_actor
            values["has_actor"] = "true" if actor_name else "false"
            values["actor_count"] = actor_count
            values["others"] = actor_count - 1 if actor_count else 0
        unisolated = self._isolate_values(values, translation)
        title, body = translation.title, translation.body
        try:
            title = title if isinstance(title, str) else title.format(values)
            body = body if isinstance(body, str) else body.format(values)
        except (RuntimeError, ValueError) as error:
            raise RenderError(f"the template failed with {type(error).__name__}") from None
        if unisolated:
            # A value that is the whole text must determine its direction, which an isolate would prevent.
            return (
                unisolated.get(title) or mark_direction(title, unisolated),
                unisolated.get(body) or mark_direction(body, unisolated),
            )
        return title, body

    def _isolate_values(self, values: dict[str, TemplateValue], translation: Translation) -> dict[str, str]:
        """Isolate the text in `values`. Return a map from each changed value to its form without the isolate."""
        unisolated = {}
        is_context_rtl = translation.is_right_to_left
        for name in self._text_names:
            value = values.get(name)
            if type(value) is not str or (value.isascii() and not is_context_rtl):
                continue
            isolated = isolate_text(value, is_context_rtl=is_context_rtl)
            if isolated != value and value not in translation.select_keywords:
                values[name] = isolated
                unisolated[isolated] = remove_unmatched_controls(value)
        return unisolated

    def _format_values(
        self, args: Mapping[str, Any], locale: str, timezone: ZoneInfo | None
    ) -> dict[str, TemplateValue]:
        values = self._default_selectors.copy()
        for name, value in args.items():
            if value is None:
                continue
            try:
                format_value, selector = self._formatters[name]
                if timezone and name in self.datetimes:
                    format_value = partial(self.datetimes[name].format_value, timezone=timezone)
                formatted = format_value(value, args, locale)
            except KeyError:
                raise RenderError(f"args.{name}: is no longer an argument of this type") from None
            except ValueError as error:
                raise RenderError(f"args.{name}: {error}") from None
            if formatted is not None:
                values[name] = formatted
                if selector:
                    values[selector] = "true"
        for name in self._required:
            if name not in values:
                raise RenderError(f"args.{name}: is required")
        return values
