"""The arguments of a notification type: validation of an event's values, and their conversion for templates."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from tidings.catalog import content_filter, formats
from tidings.catalog.content_filter import contains_secret, is_blank
from tidings.errors import Problem
from tidings.timestamps import parse_timestamp
from tidings.validation import sanitize_text, validate_path, validate_text

TemplateValue = str | int | float | Decimal | date | datetime

NUMBER_LIMIT = 10**18
_MAX_NAME_LENGTH = 64
_SECRET_MESSAGE = "looks like a secret (a password, key, token or card number)"
_NUMBER_FORMS: tuple[str, ...] = ("number", "plural", "selectordinal", "spellout", "ordinal", "duration")
_DECIMAL = re.compile(r"-?[0-9]{1,18}(?:\.[0-9]{1,18})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Argument:
    required: bool = True

    # The ICU forms, as in {name, plural, ...}, that the type supports besides a plain {name}.
    forms: ClassVar[tuple[str, ...]] = ()

    def parse_value(self, value: Any) -> Any:
        """Convert a JSON `value`, or raise ValueError if it has another type."""
        raise NotImplementedError

    def validate_value(self, value: Any) -> Any:
        """Return the value to store, or raise ValueError. Limits apply to new events, not to stored values."""
        self.parse_value(value)
        return value

    def format_value(self, value: Any, args: Mapping[str, Any], locale: str) -> TemplateValue | None:
        """Return the value to pass to the template, or None to treat the argument as absent."""
        parsed: TemplateValue = self.parse_value(value)
        return parsed

    def to_plain_text(self, value: Any) -> str:
        """Return `value` without locale formatting, for a link. Raise ValueError if it has another type."""
        return str(self.parse_value(value))


@dataclass(frozen=True, slots=True, kw_only=True)
class Text(Argument):
    max_length: int = 200
    strict: bool = False

    forms = ("select",)

    def parse_value(self, value: Any) -> str:
        if not isinstance(value, str):
            raise ValueError("must be text")
        return value

    def validate_value(self, value: Any) -> str:
        text = self.parse_value(value)
        if self.required and is_blank(text):
            raise ValueError("must not be blank")
        if not self.strict:
            return content_filter.repair_text(text, self.max_length)
        content_filter.validate_strict_text(validate_text(text, self.max_length))
        return text

    def format_value(self, value: Any, args: Mapping[str, Any], locale: str) -> str | None:
        text = self.parse_value(value)
        return text if self.required or text.strip() else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Path(Argument):
    """A whole same-origin path, for `link = "{name}"`."""

    def parse_value(self, value: Any) -> str:
        return validate_path(value)


@dataclass(frozen=True, slots=True, kw_only=True)
class Boolean(Argument):
    forms = ("select",)

    def parse_value(self, value: Any) -> str:
        if type(value) is not bool:
            raise ValueError("must be true or false")
        return "true" if value else "false"


@dataclass(frozen=True, slots=True, kw_only=True)
class Number(Argument):
    min: int | None = None
    max: int | None = None

    forms = _NUMBER_FORMS

    def parse_value(self, value: Any) -> int | float | Decimal:
        if type(value) is int or type(value) is float:
            if -NUMBER_LIMIT < value < NUMBER_LIMIT:
                return value
            raise ValueError("must be a finite number of at most 18 digits")
        if type(value) is str and _DECIMAL.fullmatch(value):
            return Decimal(value)
        raise ValueError("must be a number, or text of digits with an optional decimal point")

    def validate_value(self, value: Any) -> Any:
        number = self.parse_value(value)
        if self.min is not None and number < self.min:
            raise ValueError(f"must be {self.min} or more")
        if self.max is not None and number > self.max:
            raise ValueError(f"must be {self.max} or less")
        return value

    def format_value(self, value: Any, args: Mapping[str, Any], locale: str) -> TemplateValue:
        number = self.parse_value(value)
        return formats.remove_float_error(number) if type(number) is float else number

    def to_plain_text(self, value: Any) -> str:
        return f"{Decimal(str(self.parse_value(value))):f}"  # never with an exponent


@dataclass(frozen=True, slots=True, kw_only=True)
class Integer(Number):
    def parse_value(self, value: Any) -> int:
        is_integral = type(value) is int or (type(value) is float and value.is_integer())
        if is_integral and -NUMBER_LIMIT < value < NUMBER_LIMIT:
            return int(value)
        raise ValueError("must be an integer of at most 18 digits")


@dataclass(frozen=True, slots=True, kw_only=True)
class Money(Number):
    """An amount. Its currency is the argument named by `currency_arg`, or else `currency`, if any."""

    currency_arg: str = ""
    currency: str | None = None

    forms = ()

    def format_value(self, value: Any, args: Mapping[str, Any], locale: str) -> str:
        currency_code = args.get(self.currency_arg)
        currency = self.currency if currency_code is None else formats.validate_currency_code(currency_code)
        amount = self.parse_value(value) if currency else Number.format_value(self, value, args, locale)
        return formats.get_money_format(locale, currency).format({"amount": amount})


@dataclass(frozen=True, slots=True, kw_only=True)
class Currency(Argument):
    forms = ("select",)

    def parse_value(self, value: Any) -> str:
        return formats.validate_currency_code(value)


@dataclass(frozen=True, slots=True, kw_only=True)
class Date(Argument):
    style: str = "medium"

    def parse_value(self, value: Any) -> date:
        if type(value) is str and _DATE.fullmatch(value):
            with suppress(ValueError):
                return date.fromisoformat(value)
        raise ValueError("must be a date, such as 2030-01-31")

    def format_value(self, value: Any, args: Mapping[str, Any], locale: str) -> str:
        return formats.format_date(self.parse_value(value), self.style, locale)


@dataclass(frozen=True, slots=True, kw_only=True)
class DateTime(Date):
    def parse_value(self, value: Any) -> datetime:
        return parse_timestamp(value)

    def format_value(
        self, value: Any, args: Mapping[str, Any], locale: str, timezone: ZoneInfo | None = None
    ) -> str:
        return formats.format_timestamp(self.parse_value(value), self.style, locale, timezone)

    def to_plain_text(self, value: Any) -> str:
        return self.parse_value(value).isoformat()


ARGUMENT_TYPES: Mapping[str, type[Argument]] = {
    cls.__name__.lower(): cls
    for cls in (Text, Integer, Number, Boolean, Money, Currency, Date, DateTime, Path)
}


def convert_argument_text(text: str, argument: Argument | None) -> object:
    """Convert by the declared type, so that `007` or `true` remains a string for a text argument."""
    with suppress(KeyError, ValueError):
        if isinstance(argument, Boolean):
            return {"true": True, "false": False}[text.lower()]
        if isinstance(argument, Number):
            return int(text)  # a decimal is passed as a string, which preserves its precision
    return text


def format_argument_field(name: str) -> str:
    """Return the Problem.field for an argument `name`, which may be undeclared and contain a secret."""
    return f"args.{sanitize_text(content_filter.redact_name(name)[:_MAX_NAME_LENGTH])}"


class Signature:
    """All arguments of one type."""

    __slots__ = ("_strict_names", "arguments", "required")

    def __init__(self, arguments: Mapping[str, Argument]) -> None:
        self.arguments = arguments
        self.required = tuple(name for name, argument in arguments.items() if argument.required)
        self._strict_names = {
            name for name, argument in arguments.items() if isinstance(argument, Text) and argument.strict
        }

    def validate_args(self, args: Mapping[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
        valid_args, problems = {}, []
        for name, value in args.items():
            argument = self.arguments.get(name)
            if argument is None:
                problems.append(self._reject_unknown(name, value))
            elif value is None or (not argument.required and is_blank(value)):
                continue
            # Checked first, because a rejected value is stored for replay unless its problem has is_secret.
            elif name in self._strict_names and contains_secret(str(value)):
                problems.append(Problem(f"args.{name}", _SECRET_MESSAGE, is_secret=True))
            else:
                try:
                    valid_args[name] = argument.validate_value(value)
                except ValueError as error:
                    problems.append(Problem(f"args.{name}", str(error)))
        for name in self.required:
            if args.get(name) is None:
                problems.append(Problem(f"args.{name}", "is required"))
        return valid_args, problems

    def _reject_unknown(self, name: str, value: object) -> Problem:
        field = format_argument_field(name)
        message = f"is not an argument of this type, which takes {', '.join(self.arguments) or 'none'}"
        if self._strict_names and contains_secret(f"{name}={value}"):
            return Problem(field, f"{_SECRET_MESSAGE}, and {message}", is_secret=True)
        return Problem(field, message)
