"""Conversion of CSV cells to JSON values. Each function raises ValueError rather than guess."""

import re
from decimal import Decimal

from tidings.catalog.arguments import Argument, Boolean, Integer, Number, Text

# A spreadsheet stores a number with this many significant digits, and replaces the rest with zeros.
SPREADSHEET_DIGITS = 15
_REEXPORT = "export it again, and open the column as text"

# Spreadsheets save TRUE and FALSE in the language of their user interface.
_BOOLEANS = {
    **dict.fromkeys(
        ("true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "verdadeiro", "vero"), True
    ),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso"), False),
}
_FORCED_TEXT = re.compile(r"""="(.*)"|'(\d+)""")
_INTEGRAL = re.compile(r"(-?\d+)[.,]0+")
_SCIENTIFIC = re.compile(r"-?\d(?:[.,]\d+[Ee][+-]?|[Ee][+-])\d{1,3}")
_GROUPED_ID = re.compile(r"[1-9]\d{0,2}(?:[.,'’\s]\d{3})+(?:[.,]0+)?")
_FORMULA_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?]|#+)")
_NUMBER = re.compile(
    r"(?P<integer>-?(?:\d+|[1-9]\d{0,2}(?:(?P<group>[.,'’\s])\d{3})(?:(?P=group)\d{3})*))"
    r"(?:(?!(?P=group))[.,](?P<fraction>\d+))?"
)
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")


def is_null(cell: str) -> bool:
    """Whether a cell that is not free text is empty, or NULL as database clients write it."""
    return cell.strip() in ("", "NULL", "null", r"\N")


def parse_boolean(cell: str) -> bool:
    if (value := _BOOLEANS.get(cell.strip().lower())) is None:
        raise ValueError("must be true or false, t or f, yes or no, or 1 or 0")
    return value


def parse_id(cell: str, *, has_exact_long_ids: bool) -> str:
    """`has_exact_long_ids` is true if other ids in the column prove that no spreadsheet rounded it."""
    text = cell.strip()
    if text.isdecimal():
        if not has_exact_long_ids and len(text.rstrip("0")) <= SPREADSHEET_DIGITS < len(text.lstrip("0")):
            raise ValueError(
                f"appears to be rounded to {SPREADSHEET_DIGITS} digits by a spreadsheet; {_REEXPORT}"
            )
        return text
    if match := _FORCED_TEXT.fullmatch(text):
        return match[1] or match[2] or ""
    if _SCIENTIFIC.fullmatch(text):
        raise ValueError(f"is in scientific notation ({text}), so digits may be lost; {_REEXPORT}")
    if _GROUPED_ID.fullmatch(text):
        raise ValueError(f"is formatted as a number with separators ({text}); {_REEXPORT}")
    if _FORMULA_ERROR.fullmatch(text):
        raise ValueError(f"is the spreadsheet error {text}")
    if match := _INTEGRAL.fullmatch(text):
        if len(match[1]) > SPREADSHEET_DIGITS:
            raise ValueError(f"was stored as a floating-point number, so digits may be lost; {_REEXPORT}")
        return match[1]
    return text


def is_exact_long_id(cell: str) -> bool:
    """Whether the cell is an integer with more significant digits than a spreadsheet retains."""
    return cell.strip().isdecimal() and len(cell.strip(" 0")) > SPREADSHEET_DIGITS


def parse_number(cell: str, *, is_dot_decimal: bool) -> int | str:
    """Return an integer, or a fraction as decimal text, which loses no digits.

    `is_dot_decimal` resolves `1.234`, which is above a thousand in locales with a decimal comma.
    """
    text = cell.strip()
    if _SCIENTIFIC.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if int(number.as_tuple().exponent) > 0:
            raise ValueError(
                "is in scientific notation, so digits may be lost; format the column as a number"
            )
        text, is_dot_decimal = format(number, "f"), True
    if (match := _AMBIGUOUS_NUMBER.fullmatch(text)) and not (is_dot_decimal and match[1] == "."):
        raise ValueError(f"is ambiguous: '{match[1]}' could separate thousands or decimals")
    if not (match := _NUMBER.fullmatch(text)) or len(text) > 64:
        raise ValueError("must be a number, without a unit")
    integer = match["integer"].replace(match["group"] or " ", "")
    return f"{integer}.{match['fraction']}" if (match["fraction"] or "").strip("0") else int(integer)


def parse_argument(cell: str, argument: Argument | None, *, is_dot_decimal: bool) -> object:
    """Convert to the declared type, so that `007` or `true` stays text where text is declared."""
    if argument is None or isinstance(argument, Text):
        return cell
    if is_null(cell):
        return None
    if isinstance(argument, Boolean):
        return parse_boolean(cell)
    if isinstance(argument, Number):
        return parse_number(cell, is_dot_decimal=is_dot_decimal and not isinstance(argument, Integer))
    return cell.strip()
