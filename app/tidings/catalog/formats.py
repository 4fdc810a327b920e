"""Locale-specific formats for numbers, money and dates."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from babel import Locale, dates, localedata, numbers
from icu4py.messageformat import MessageFormat

from tidings.catalog.locales import maximize_locale

DATE_STYLES = ("short", "medium", "long", "full")

_NAMED_NUMBER_STYLES = {
    "": "::",
    "integer": "::precision-integer",
    "percent": "::percent scale/100 precision-integer",
}


def complete_number_style(style: str) -> str:
    """Override two ICU defaults that `style` does not set: rounding, and the minus sign of a zero."""
    style = _NAMED_NUMBER_STYLES.get(style.strip().lower(), style)
    if not style.lstrip().startswith("::"):
        return style
    stems = style.strip().removeprefix("::").split()
    if all(stem.startswith(("group-", ",", "sign-", "+", "(")) for stem in stems):
        stems.append("precision-unlimited")
    if not any(stem.startswith(("sign-", "+", "(")) for stem in stems):
        stems.append("sign-negative")
    return "::" + " ".join(stems)


def remove_float_error(number: float) -> float:
    """Return 0.30000000000000004 as 0.3. A float is kept if rounding to 15 digits does not make it short."""
    rounded = float(f"{number:.15g}")
    return rounded if len(repr(number)) - len(repr(rounded)) > 3 else number


def validate_currency_code(value: object) -> str:
    if type(value) is str and value.isascii() and (code := value.upper()) in _list_currencies():
        return code
    raise ValueError("must be an ISO 4217 currency code, such as USD")


@cache
def get_money_format(locale: str, currency: str | None) -> MessageFormat:
    """The cache is bounded by the catalog's locales times the currencies of ISO 4217."""
    style = complete_number_style(f"::currency/{currency}" if currency else "")
    return MessageFormat(f"{{amount, number, {style}}}", locale)


# Babel formats dates because ICU would convert them to the time zone of the process.
def format_date(value: date, style: str, locale: str) -> str:
    return dates.format_date(value, style, _get_babel_locale(locale))


def format_timestamp(timestamp: datetime, style: str, locale: str, timezone: ZoneInfo | None = None) -> str:
    """Return the date and time to the minute, in `timezone`. Without one, use and name the timestamp's offset."""
    babel_locale = _get_babel_locale(locale)
    suffix = f" {_format_offset(timestamp.utcoffset() or timedelta(), babel_locale)}"
    if timezone:
        with suppress(OverflowError):  # beyond the years 1 to 9999
            timestamp, suffix = timestamp.astimezone(timezone), ""
    time = dates.format_time(timestamp.time(), "short", locale=babel_locale)
    pattern = str(babel_locale.datetime_formats[style]).replace("'", "")
    return pattern.format(time + suffix, format_date(timestamp.date(), style, locale))


def is_right_to_left(locale: str) -> bool:
    return _get_babel_locale(locale).text_direction == "rtl"


def _format_offset(offset: timedelta, locale: Locale) -> str:
    if not offset:
        return "UTC"
    hours, minutes = divmod(round(abs(offset) / timedelta(minutes=1)), 60)
    return str(locale.zone_formats["gmt"]) % f"{'-' if offset < timedelta() else '+'}{hours:02}:{minutes:02}"


@cache
def _list_currencies() -> frozenset[str]:
    return frozenset(numbers.list_currencies())


@cache
def _get_babel_locale(locale: str) -> Locale:
    # Babel has zh_Hant_TW but no zh_TW, and pt_BR but no pt_Latn_BR.
    _, script, region = maximize_locale(locale)
    language = locale.partition("-")[0]
    names = (
        locale.replace("-", "_"),
        f"{language}_{script}_{region}",
        f"{language}_{script}",
        f"{language}_{region}",
        language,
    )
    return Locale.parse(next(filter(localedata.exists, names)))
