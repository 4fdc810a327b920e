"""The timestamp parser. It accepts text that identifies exactly one instant.

The server and the client share this file: app/tidings/timestamps.py is a symbolic link to it. It may
therefore import only the standard library. Error messages never quote the input.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

_MAX_LENGTH = 200
_EXAMPLE = "2030-01-31T09:00:00+07:00"
_UNKNOWN_FORMAT = f"must be a timestamp with a date, a time and an offset or time zone, such as {_EXAMPLE}"
_YEAR_OUT_OF_RANGE = "is outside the years 1 to 9999"

_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

# Offsets in hours, for abbreviations that have one meaning in current use.
_ABBREVIATION_OFFSETS = {
    "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "met": 1, "mest": 2,
    "eet": 2, "eest": 3, "wat": 1, "cat": 2, "sast": 2, "eat": 3, "idt": 3, "pkt": 5,
    "ict": 7, "wib": 7, "wita": 8, "wit": 9, "hkt": 8, "sgt": 8, "myt": 8, "pht": 8, "jst": 9, "kst": 9,
    "awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "chst": 10, "nzst": 12, "nzdt": 13,
    "ndt": -2.5, "nst": -3.5, "adt": -3, "brt": -3, "edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7,
    "akdt": -8, "akst": -9, "hdt": -9, "hst": -10,
}  # fmt: skip
# RFC 5322 defines these for e-mail dates only: elsewhere they also mean the Philippines and Cuba.
# It defines CST too, but date formatters in China print CST in the same layout.
_EMAIL_ABBREVIATION_OFFSETS = {"pst": -8, "cdt": -5}
_AMBIGUOUS_ABBREVIATIONS = {"amt", "ast", "bst", "cdt", "cst", "ect", "gst", "ist", "pst", "sst"}

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,12})?(?:Z|[+-]\d\d(?::\d\d)?)", re.ASCII)

# The remaining patterns apply to lowercase text with single spaces.
_WEEKDAY = r"(?:(?P<weekday>[a-z]{3,9}),? )?"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<meridiem>[ap])\.?m\b\.?)?"
)
_BASIC_TIME = r"(?P<hour>\d\d)(?:(?P<minute>\d\d)(?:(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
_AT_TIME = rf"(?:t|,? | at |:){_TIME}"
_ZONE = r"(?P<zone>(?![\d:.,]).*)"
_MONTH_DAY = r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?"
_ISO_DATE = r"(?P<iso_date>\d{4}-\d\d-\d\d|\d{8}|\d{4}-?w\d\d-?\d|\d{4}-?\d{3})"
_EMAIL_LAYOUT = (
    rf"{_WEEKDAY}(?P<day>\d\d?)[ /-](?P<month>[a-z]{{3,9}})\.?,?[ /-](?P<year>\d{{4}}|\d\d){_AT_TIME}{_ZONE}"
)
_LAYOUTS = (
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_AT_TIME}{_ZONE}",
    rf"{_ISO_DATE}{_AT_TIME}{_ZONE}",
    rf"{_ISO_DATE}[t ]{_BASIC_TIME}{_ZONE}",
    _EMAIL_LAYOUT,
    # JavaScript's Date.toString(), and long English dates.
    rf"{_WEEKDAY}{_MONTH_DAY},? (?P<year>\d{{4}}){_AT_TIME}{_ZONE}",
    # asctime() with the zone after the year (git, Postgres) or before it (date(1), Go, Java).
    rf"{_WEEKDAY}{_MONTH_DAY} {_TIME} (?P<year>\d{{4}}){_ZONE}",
    rf"{_WEEKDAY}(?P<day>\d\d?) (?P<month>[a-z]{{3}}) {_TIME} (?P<year>\d{{4}}){_ZONE}",
    rf"{_WEEKDAY}{_MONTH_DAY} {_TIME} (?P<zone>\S+) (?P<year>\d{{4}})",
    # Every locale that separates with dots and ends with the year puts the day first.
    rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{{4}}){_AT_TIME}{_ZONE}",
    rf"(?P<day_or_month>\d\d?)[/-](?P<month_or_day>\d\d?)[/-](?P<year>\d{{4}}){_AT_TIME}{_ZONE}",
)
_OFFSET = r"(?:(?:gmt|utc?) ?)?([+-])(\d\d|\d(?!\d))(?::?([0-5]\d)(?::?([0-5]\d))?)?"
_NAME = r"[a-z][a-z0-9_/+-]*"
# Beside an offset, a name is redundant: `JST +09:00` in Rails, `+0900 JST m=+0.01` in Go.
_ZONE_PARTS = (
    r"(?:(?:(?![ap]m )[a-z]{2,5}|[+-]\d+) (?=[+-]\d\d:))?"
    rf"(?:(?P<offset>{_OFFSET})(?: (?:[a-z]{{3,5}}|[+-]\d+))?(?= |\[|\(|$))?"
    rf" ?(?P<name>{_NAME})?(?: m=[+-][\d.]+)?(?: ?\((?P<comment>.*)\))? ?(?P<suffixes>(?:\[[^\[\]]+\])*)"
)


class MissingTimeZoneError(ValueError):
    """The timestamp is a local time, and there is no `default_zone`."""


def parse_timestamp(value: object, default_zone: tzinfo | None = None) -> datetime:
    """Return `value` as a datetime with a fixed offset, or raise ValueError with the cause."""
    if isinstance(value, str) and _RFC_3339.fullmatch(value):
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            pass  # The general path accepts a leap second, and names any other cause.
    text = _normalize_text(value)
    match = next(filter(None, (re.fullmatch(layout, text) for layout in _LAYOUTS)), None)
    if match is None:
        raise ValueError(_describe_unknown_format(text))
    fields = {name: part for name, part in match.groupdict().items() if part is not None}
    try:
        local_time = _build_local_time(_build_date(fields), fields)
        if default_zone and not fields["zone"]:
            return _resolve_local_time(local_time, default_zone)
        return _apply_zone(local_time, fields["zone"].strip(), is_email=match.re.pattern == _EMAIL_LAYOUT)
    except OverflowError:
        raise ValueError(_YEAR_OUT_OF_RANGE) from None


def _normalize_text(value: object) -> str:
    match value:
        case {"date": str(local_time), "timezone": str(zone)}:  # PHP's json_encode() of a DateTime
            value = f"{local_time} {zone}"
        case int() | float():
            value = str(value)
    if not isinstance(value, str) or len(value) > _MAX_LENGTH:
        raise ValueError(_UNKNOWN_FORMAT)
    return " ".join(value.replace("\N{MINUS SIGN}", "-").lower().split())


def _describe_unknown_format(text: str) -> str:
    if re.fullmatch(r"\d+(?:\.\d+)?", text):
        return f"is a number, whose unit is ambiguous; write a timestamp such as {_EXAMPLE}"
    if re.match(r"\d\d?[/-]\d\d?[/-]\d\d", text):
        return f"has an ambiguous order of day and month; write a timestamp such as {_EXAMPLE}"
    return _UNKNOWN_FORMAT


def _build_date(fields: dict[str, str]) -> date:
    if "day_or_month" in fields:
        month, day = sorted((int(fields["day_or_month"]), int(fields["month_or_day"])))
        if 0 < month < day <= 12:
            raise ValueError("has an ambiguous order of day and month; write the date as YYYY-MM-DD")
        fields |= {"month": str(month), "day": str(day)}
    try:
        result = _parse_iso_date(fields["iso_date"]) if "iso_date" in fields else _build_calendar_date(fields)
    except ValueError:
        raise ValueError("has a date that is not in the calendar") from None
    if not _WEEKDAYS[result.weekday()].startswith(fields.get("weekday", "")):
        raise ValueError("has a day of the week that does not match its date")
    return result


def _parse_iso_date(text: str) -> date:
    if not re.fullmatch(r"\d{4}-?\d{3}", text):
        return date.fromisoformat(text.upper())
    year, day_of_year = int(text[:4]), int(text[-3:])
    if (result := date(year, 1, 1) + timedelta(days=day_of_year - 1)).year != year:
        raise ValueError("day_of_year is out of range")
    return result


def _build_calendar_date(fields: dict[str, str]) -> date:
    year, month = int(fields["year"]), fields["month"]
    if len(fields["year"]) == 2:
        year += 2000 if year < 50 else 1900  # RFC 5322, section 4.3
    month_numbers = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(month))
    return date(year, int(month) if month.isdigit() else next(month_numbers, 0), int(fields["day"]))


def _build_local_time(day: date, fields: dict[str, str]) -> datetime:
    hour, minute, second = (int(fields.get(name, 0)) for name in ("hour", "minute", "second"))
    microsecond = int(fields.get("fraction", "")[:6].ljust(6, "0"))
    if "meridiem" in fields:
        is_valid_hour = 1 <= hour <= 12
        hour = hour % 12 + (12 if fields["meridiem"] == "p" else 0)
    else:
        is_valid_hour = hour < 24 or (hour, minute, second, microsecond) == (24, 0, 0, 0)
    if not is_valid_hour or minute > 59 or second > 60:
        raise ValueError("has an hour, minute or second that is out of range")
    # Addition carries 24:00 and a leap second forward, as Postgres does.
    elapsed = timedelta(hours=hour, minutes=minute, seconds=second, microseconds=microsecond)
    return datetime.combine(day, time()) + elapsed


def _apply_zone(local_time: datetime, text: str, *, is_email: bool) -> datetime:
    if text.endswith(" bc"):
        raise ValueError(_YEAR_OUT_OF_RANGE)
    if not (parts := re.fullmatch(_ZONE_PARTS, text)):
        raise ValueError(f"has a malformed offset or time zone; write it as in {_EXAMPLE}")
    offset, name = _parse_offset(parts["offset"] or ""), parts["name"]
    zone = _parse_suffixes(parts["suffixes"], has_offset=bool(offset or name))
    if (name == "z" and not offset) or (not name and offset == UTC and "-" in parts["offset"]):
        # RFC 9557: Z and -00:00 give the instant in UTC and make no claim about the local offset.
        return _convert_to_fixed_offset(local_time.replace(tzinfo=UTC).astimezone(zone or UTC))
    if name:
        zone = _get_named_zone(name, is_email=is_email)
    if offset:
        if zone:
            _check_offset_in_zone(local_time.replace(tzinfo=offset), zone)
        return local_time.replace(tzinfo=offset)
    if zone is None and parts["comment"]:
        zone = _get_named_zone(parts["comment"], is_email=is_email)
    if zone is None:
        raise MissingTimeZoneError(f"has no offset or time zone; add one, as in {_EXAMPLE}")
    return _resolve_local_time(local_time, zone)


def _resolve_local_time(local_time: datetime, zone: tzinfo) -> datetime:
    """Return `local_time` with the offset of `zone`. Raise ValueError if `zone` skips or repeats it."""
    earlier, later = (_convert_to_fixed_offset(local_time.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
    if earlier < later:
        raise ValueError("is a local time that occurs twice in its time zone; add the offset")
    if earlier > later:
        raise ValueError("is a local time that its time zone skips; check the time, or use an offset")
    return earlier


def _convert_to_fixed_offset(timestamp: datetime) -> datetime:
    return timestamp.replace(tzinfo=timezone(timestamp.utcoffset() or timedelta()), fold=0)


def _check_offset_in_zone(timestamp: datetime, zone: tzinfo) -> None:
    difference = timestamp.astimezone(zone).replace(tzinfo=None) - timestamp.replace(tzinfo=None)
    # Formatters round historical offsets, such as +07:06:30, to the minute.
    if abs(difference) >= timedelta(minutes=1):
        raise ValueError("has an offset that contradicts its time zone at that date")


def _parse_offset(text: str) -> timezone | None:
    if not (match := re.fullmatch(_OFFSET, text)):
        return None
    sign, hours, minutes, seconds = match.groups("0")
    if int(hours) > 23:
        raise ValueError("has an offset of 24 hours or more")
    size = timedelta(hours=int(hours), minutes=int(minutes), seconds=int(seconds))
    return timezone(-size if sign == "-" else size)


def _parse_suffixes(text: str, *, has_offset: bool) -> tzinfo | None:
    """Return the time zone among RFC 9557 suffixes. An unknown suffix is ignored unless it is critical."""
    zone: tzinfo | None = None
    for is_critical, content in re.findall(r"\[(!?)(.*?)\]", text):
        if "=" in content:
            if is_critical and not content.startswith("u-ca="):  # a calendar does not change the instant
                raise ValueError("has a critical RFC 9557 suffix that is not supported")
        elif zone:
            raise ValueError("has more than one time zone")
        elif has_offset and not is_critical:
            zone = _parse_offset(content) or find_iana_zone(content)
        else:
            zone = _parse_offset(content) or find_iana_zone(content) or _get_named_zone(content)
    return zone


def parse_time_zone(text: str) -> tzinfo:
    """Return an offset, an unambiguous abbreviation or an IANA time zone, or raise ValueError."""
    return _parse_offset(text.lower()) or _get_named_zone(text.lower())


def _get_named_zone(name: str, *, is_email: bool = False) -> tzinfo:
    offsets = _ABBREVIATION_OFFSETS | _EMAIL_ABBREVIATION_OFFSETS if is_email else _ABBREVIATION_OFFSETS
    if name in offsets:
        return timezone(timedelta(hours=offsets[name]))
    if name in _AMBIGUOUS_ABBREVIATIONS:
        raise ValueError(
            f"has the ambiguous time zone abbreviation {name.upper()}; use an offset or an IANA time zone"
        )
    # The offset of MSK changed in 2011 and 2014.
    if zone := find_iana_zone("europe/moscow" if name == "msk" else name):
        return zone
    raise ValueError("has an unknown time zone; use an offset or an IANA time zone, such as Asia/Tokyo")


def find_iana_zone(name: str) -> ZoneInfo | None:
    with suppress(KeyError):
        return ZoneInfo(_load_zone_keys()[name])
    return None


@cache
def _load_zone_keys() -> dict[str, str]:
    """Map lowercase names to keys, so that input never becomes a file path."""
    return {key.lower(): key for key in available_timezones() - {"localtime", "Factory"}}
