"""Formats durations for operators. Values are truncated, so that none is shown as longer than it was."""

from decimal import ROUND_DOWN, Context

# The shortest duration that uses the unit, the unit's length in seconds, and its symbol.
_UNITS = (
    (2 * 86_400, 86_400, "days"),
    (2 * 3600, 3600, "h"),
    (120, 60, "min"),
    (1, 1, "s"),
    (0, 0.001, "ms"),
)
_THREE_DIGITS = Context(prec=3, rounding=ROUND_DOWN)


def format_duration(seconds: float | None) -> str:
    """In whole units."""
    if seconds is None:
        return "–"
    value, symbol = _convert_to_unit(seconds)
    return f"{int(value):,} {symbol}"


def format_precise_duration(seconds: float | None) -> str:
    """With three significant digits."""
    if seconds is None:
        return "–"
    value, symbol = _convert_to_unit(seconds)
    return f"{float(_THREE_DIGITS.create_decimal(str(value))):g} {symbol}"


def _convert_to_unit(seconds: float) -> tuple[float, str]:
    _, unit_seconds, symbol = next(unit for unit in _UNITS if max(seconds, 0) >= unit[0])
    return round(max(seconds, 0) / unit_seconds, 6), symbol
