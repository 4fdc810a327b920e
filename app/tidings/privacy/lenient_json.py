"""Recovers the structure of text that resembles JSON: truncated JSON, or a Python, Ruby or JavaScript literal."""

import re
from collections.abc import Iterator
from itertools import batched
from typing import Any

# A bracket, a quoted string whose closing quote may be missing, or a bare word.
_TOKEN = re.compile(r"""([{}\[\]])|"([^"]*)"?|'([^']*)'?|([^\s{}\[\]"',:=>]+)""")


def parse_lenient_json(text: str) -> list[dict[str, Any]]:
    """Return the top-level objects in `text`. Every scalar is a string, and separators are ignored."""
    tokens = _TOKEN.finditer(text)
    return [_parse_object(tokens) for token in tokens if token[1] == "{"]


def _parse_object(tokens: Iterator[re.Match[str]]) -> dict[str, Any]:
    return {str(pair[0]): pair[-1] for pair in batched(_parse_elements(tokens), 2, strict=False)}


def _parse_elements(tokens: Iterator[re.Match[str]]) -> list[Any]:
    """Consume `tokens` up to the next closing bracket."""
    elements: list[Any] = []
    for token in tokens:
        match token[1]:
            case "{":
                elements.append(_parse_object(tokens))
            case "[":
                elements.append(_parse_elements(tokens))
            case None:
                elements.append(token[2] or token[3] or token[4] or "")
            case _:
                break
    return elements
