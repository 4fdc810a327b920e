"""Reads a file as lines of text, in bounded memory."""

import json
from collections.abc import Callable, Iterator
from io import BufferedReader, TextIOWrapper

from tidings.errors import InvalidError, Problem, TidingsError
from tidings.events.json_codec import decode_json

MAX_LINE_LENGTH = 1024 * 1024
TOO_LONG = Problem("", f"is longer than {MAX_LINE_LENGTH:,} characters")
_MAX_SAMPLE_LENGTH = 4 * MAX_LINE_LENGTH

# A line number, with the line's JSON or its parse error.
type NumberedLine = tuple[int, str | InvalidError]


def read_text_lines(file: BufferedReader, encoding: str | None) -> Iterator[str]:
    """An overlong line is truncated just past MAX_LINE_LENGTH. An invalid byte becomes a surrogate."""
    # The default covers UTF-8 with or without a BOM, and the UTF-16 that PowerShell and Excel write.
    text = TextIOWrapper(file, encoding or json.detect_encoding(file.peek(4)[:4]), errors="surrogateescape")
    line_count = 0
    try:
        while line := text.readline(MAX_LINE_LENGTH + 1):
            rest = line
            while len(rest) > MAX_LINE_LENGTH and not rest.endswith("\n"):
                rest = text.readline(MAX_LINE_LENGTH + 1)
            line_count += 1
            yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise TidingsError(f"the file is not valid {text.encoding} after line {line_count}") from None
    finally:
        if not file.closed:
            text.detach()


def take_sample[T](items: Iterator[T], max_count: int, get_length: Callable[[T], int]) -> list[T]:
    """Consume the first items, bounded both in count and in total length."""
    sample, total_length = [], 0
    for item in items:
        sample.append(item)
        total_length += get_length(item)
        if len(sample) >= max_count or total_length >= _MAX_SAMPLE_LENGTH:
            break
    return sample


def decode_line(line: str | InvalidError) -> object:
    if isinstance(line, InvalidError):
        raise line
    try:
        return decode_json(line.rstrip().encode(errors="surrogateescape"), "")
    except InvalidError as error:
        raise InvalidError.from_field("", str(error).replace("line 1, ", "")) from None
