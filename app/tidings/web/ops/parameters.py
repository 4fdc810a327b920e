"""Parses the query parameters of the console's pages, and builds the links between pages of a list."""

from collections.abc import Collection
from typing import Any

from flask import request, url_for

from tidings.domain import Recipient
from tidings.errors import InvalidError
from tidings.ops.explain.explanation import parse_recipient
from tidings.validation import validate_id, validate_text

PAGE_SIZE = 50
MAX_PAGE = 10_000
MAX_TEXT_LENGTH = 300


def parse_integer(name: str, default: int) -> int:
    if not (text := request.args.get(name)):
        return default
    if not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise InvalidError.from_field(name, "must be a non-negative integer of at most 18 digits")
    return int(text)


def parse_page(name: str = "page") -> int:
    if not 1 <= (page := parse_integer(name, 1)) <= MAX_PAGE:
        raise InvalidError.from_field(name, f"must be between 1 and {MAX_PAGE:,}")
    return page


def parse_offset(name: str = "page") -> int:
    return (parse_page(name) - 1) * PAGE_SIZE


def parse_text(name: str) -> str:
    try:
        return validate_text(request.values.get(name, ""), MAX_TEXT_LENGTH)
    except ValueError as error:
        raise InvalidError.from_field(name, str(error)) from None


def parse_id(name: str) -> str:
    try:
        return validate_id(request.values.get(name, ""))
    except ValueError as error:
        raise InvalidError.from_field(name, str(error)) from None


def parse_choice[T: str](name: str, choices: Collection[T]) -> T:
    """The first of `choices` is the default."""
    text = request.args.get(name)
    for choice in choices:
        if choice == text or not text:
            return choice
    raise InvalidError.from_field(name, f"must be one of {', '.join(choices)}")


def parse_recipient_parameters() -> Recipient:
    try:
        return parse_recipient(request.args.get("kind") or "user", request.args.get("id", ""))
    except ValueError as error:
        raise InvalidError.from_field("", str(error)) from None


def build_page_url(endpoint: str = "", **changes: Any) -> str:
    """The current URL with other query parameters. None removes one."""
    # url_for would interpret a name with a leading underscore.
    values: dict[str, Any] = {name: text for name, text in request.args.items() if name[:1].isalpha()}
    return url_for(endpoint or str(request.endpoint), **values | changes)
