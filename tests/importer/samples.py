"""Lines of an import file. A `day` is a day of January 2020."""

from datetime import UTC, datetime

from tests.support.factories import build_like, build_user


def build_datetime(day):
    return datetime(2020, 1, day, tzinfo=UTC)


def format_day(day):
    return build_datetime(day).isoformat()


def build_line(id, type="CREDIT_LOW", **fields):
    return {"id": id, "to": build_user("x"), "type": type, "created_at": format_day(1)} | fields


def build_like_line(id, name, day, **fields):
    return build_like("x", {"id": name.lower(), "name": name}, id=id, created_at=format_day(day), **fields)
