"""The timestamp parser, and each interface that accepts a timestamp."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.catalogs import build_type
from tests.support.commands import ROOT
from tests.support.factories import generate_id
from tidings.validation import validate_timestamp
from tidings_client import Event, user

EXPECTED = datetime(2019, 5, 6, 7, 8, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        "2019-05-06T07:08:09Z",
        "2019-05-06t07:08:09z",
        " 2019-05-06 07:08:09+00\n",
        "2019-05-06T14:08:09+0700",
        "2019-05-06 14:08:09 +0700",
        "2019-05-06 14:08:09.0000000 +07:00",
        "2019-05-06 14:14:39+07:06:30",
        "2019-05-06T03:38:09\N{MINUS SIGN}03:30",
        "2019-05-06T07:08:09-00:00",
        "2019-05-06T07:08:09,000000999Z",
        "2019-05-06 07:08:09 Z",
        "2019-05-06 07:08:09UTC",
        "2019-05-06 07:08:09 (UTC)",
        "2019-05-06 14:08:09 UTC+7",
        "2019-05-06 14:08:09 GMT +07:00",
        "2019-05-06 14:08:09 GMT +0700",
        "2019-05-06 00:08:09 Etc/GMT+7",
        "2019/5/6 7:08:09 +0000",
        "20190506T140809+0700",
        "20190506T070809Z",
        "2019-W19-1T07:08:09Z",
        "2019-126T07:08:09Z",
        "2019-05-06 15:08:09 +0800 CST",
        "2019-05-06 14:08:09 +0700 +07 m=+0.000012345",
        "2019-05-06 07:08:09 +0000 UTC m=-1.5",
        "2019-05-06 09:08:09+02:00 Europe/Paris",
        "2019-05-06 14:08:09 asia/ho_chi_minh",
        "2019-05-06 04:08:09 America/Argentina/Buenos_Aires",
        "2019-05-06 09:08:09 CEST",
        "2019-05-06 08:08:09 CET",
        "2019-05-06 10:08:09 MSK",
        "2019-05-06T09:08:09+02:00[Europe/Paris]",
        "2019-05-06T09:08:09+02:00[CET]",
        "2019-05-06T09:08:09[Europe/Paris]",
        "2019-05-06T07:08:09Z[!Europe/Paris][u-ca=hebrew][x=y]",
        "2019-05-06T14:08:09+07:00[GMT+07:00]",
        "2019-05-06T14:08:09+07:00[Future/Zone]",
        "Mon, 06 May 2019 14:08:09 +0700 (ICT)",
        "6 May 2019 03:08:09 EDT",
        "Sun, 5 May 2019 23:08:09 PST",
        "Mon, 06 May 19 07:08:09 +0000",
        "Monday, 06-May-2019 07:08:09 UTC",
        "Mon, 06 May 2019 15:08:09.000000000 CST +08:00",
        "Mon, 06 May 2019 14:08:09.000000000 +07 +07:00",
        "06/May/2019:07:08:09 +0000",
        "Mon May  6 07:08:09 UTC 2019",
        "Mon May 06 00:08:09 -0700 2019",
        "Mon May 06 14:08:09 GMT+07:00 2019",
        "Mon May 6 14:08:09 2019 +0700",
        "Mon May 06 2019 15:08:09 GMT+0800 (中国标准时间)",
        "May 6th, 2019 at 12:08:09\u202fAM PDT",
        "May 6, 2019, 12:08:09 p.m. GMT+5",
        "06.05.2019 09:08:09 CEST",
        {"date": "2019-05-06 09:08:09.000000", "timezone_type": 3, "timezone": "Europe/Paris"},
    ],
    ids=str,
)
def test_unambiguous_format_is_accepted(value):
    assert (validate_timestamp(value), validate_timestamp(value).tzinfo) == (EXPECTED, UTC)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2019-05-06 07:08:09.123456+00", "2019-05-06T07:08:09.123456Z"),
        ("2019-05-06 07:08:09.12 UTC", "2019-05-06T07:08:09.120000Z"),
        ("2019-05-06T07:08+07", "2019-05-06T00:08:00Z"),
        ("2019-05-06T07Z", "2019-05-06T07:00:00Z"),
        ("2019-05-06 24:00 UTC", "2019-05-07T00:00:00Z"),
        ("2016-12-31T23:59:60Z", "2017-01-01T00:00:00Z"),
        ("13/02/2024 09:00 UTC", "2024-02-13T09:00:00Z"),
        ("2/13/2024, 9:00:00 PM UTC", "2024-02-13T21:00:00Z"),
        ("2024-10-27T02:30+02:00[Europe/Paris]", "2024-10-27T00:30:00Z"),
        ("2024-10-27T02:30+01:00[Europe/Paris]", "2024-10-27T01:30:00Z"),
        ("9999-12-31 23:59:59 America/New_York", "9999-01-01T00:00:00Z"),
    ],
)
def test_precision_and_boundary_values(value, expected):
    assert validate_timestamp(value) == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2019-05-06 07:08:09", "no offset or time zone"),
        ("Mon May  6 07:08:09 2019", "no offset or time zone"),
        ("2019-05-06 07:08 PM", "no offset or time zone"),
        ("2019-05-06 07:08:09 CST", "ambiguous time zone abbreviation CST"),
        ("Mon, 06 May 2019 07:08:09 CST", "ambiguous time zone abbreviation CST"),
        ("Mon May 06 07:08:09 IST 2019", "ambiguous time zone abbreviation IST"),
        ("2019-05-06 07:08:09 PST", "ambiguous time zone abbreviation PST"),
        ("01/02/2024 09:00 UTC", "order of day and month"),
        ("01/02/2024", "order of day and month"),
        ("1/2/24 9:00", "order of day and month"),
        ("2024-10-27 02:30 Europe/Paris", "occurs twice"),
        ("2024-03-31T02:30[Europe/Paris]", "skips"),
        ("2019-05-06T07:08:09+01:00[Europe/Paris]", "contradicts"),
        ("2019-05-06T07:08:09Z[!Future/Zone]", "unknown time zone"),
        ("2019-05-06 07:08:09 localtime", "unknown time zone"),
        ("2019-05-06 07:08:09+00 BC", "outside the years"),
        ("2019-05-06T07:08:09Z[!x=y]", "critical"),
        ("2019-05-06T07:08:09[UTC][Asia/Tokyo]", "more than one time zone"),
        ("2019-05-06T07:08:09 07:00", "malformed offset"),
        ("2019-05-06T07:08:09+07:60", "malformed offset"),
        ("2019-05-06T07:08:09+123", "malformed offset"),
        ("2019-05-06T07:08:09+07:00Z", "malformed offset"),
        ("2019-05-06T07:08:09+24:00", "24 hours"),
        ("Tue, 06 May 2019 07:08:09 GMT", "day of the week"),
        ("2019-02-29T07:08:09Z", "not in the calendar"),
        ("2019-366T07:08:09Z", "not in the calendar"),
        ("2019-05-06 13:08 PM UTC", "out of range"),
        ("2019-05-06T24:01:00Z", "out of range"),
        ("9999-12-31 24:00 UTC", "outside the years"),
        (1557126489, "unit is ambiguous"),
        ("1557126489123", "unit is ambiguous"),
        ("2019-05-06", "a date, a time and an offset"),
        ("2019-05-06+07:00", "a date, a time and an offset"),
        ("2019-05-06T07:08.5Z", "a date, a time and an offset"),
        (True, "must be a timestamp"),
    ],
)
def test_rejection_names_the_cause(value, cause):
    with pytest.raises(ValueError, match=cause):
        validate_timestamp(value)


@given(st.text("0123456789-+:.,/ TZ[]()!=²٣\0", max_size=12), st.integers(0, 40), st.integers(0, 6))
def test_corrupted_input_raises_only_the_parsers_own_errors(replacement, index, length):
    text = "2019-05-06T09:08:09.5+02:00[Europe/Paris]"
    try:
        message = f"is {validate_timestamp(text[:index] + replacement + text[index + length :])}"
    except ValueError as error:
        message = str(error)
    assert message.startswith(("has ", "is ", "must be a timestamp"))


def test_documented_examples():
    accepted, rejected = (ROOT / "docs/timestamps.md").read_text().split("## Rejected")
    examples = re.findall(r"`([^`\n]*2030[^`\n]*)`", accepted)
    assert {validate_timestamp(example).replace(microsecond=0) for example in examples} == {
        datetime(2030, 1, 31, 2, tzinfo=UTC)
    }
    for example in re.findall(r"`([^`\n]*\d{4}[^`\n]*)`", rejected):
        with pytest.raises(ValueError, match=r"^(has|is|must) "):
            validate_timestamp(example)


def test_postgres_output_in_every_date_style(database_url):
    expected = datetime(2019, 5, 16, 7, 8, 9, 123456, tzinfo=UTC)
    with psycopg.connect(database_url) as conn:
        for style in ("ISO", "SQL, DMY", "SQL, MDY", "Postgres, DMY", "Postgres, MDY", "German"):
            for zone in ("UTC", "Asia/Kathmandu", "Europe/Berlin", "America/St_Johns"):
                conn.execute(f"SET DateStyle = {style}; SET TimeZone = '{zone}'")
                [(text,)] = conn.execute("SELECT %s::timestamptz::text", [expected.isoformat()])
                assert validate_timestamp(text) == expected, text


def test_javascript_output():
    script = """
        const date = new Date("2019-05-06T07:08:09Z");
        const zoned = date.toTemporalInstant().toZonedDateTimeISO("Asia/Kolkata");
        const long = date.toLocaleString("en-US", {dateStyle: "full", timeStyle: "long"});
        console.log(JSON.stringify([date, String(date), date.toUTCString(), zoned, long]));
    """
    output = subprocess.check_output(["env", "TZ=Asia/Kolkata", "node", "-e", script])
    assert [validate_timestamp(text) for text in json.loads(output)] == [EXPECTED] * 5


def test_datetime_argument_retains_its_offset():
    notification_type = build_type("args.a = { type = 'datetime' }\ntitle.en = '{a}'")
    expected = notification_type.render_text("en", {"a": "2030-01-31T23:30:00+07:00"})
    for text in ("2030-01-31 23:30:00+07", "2030-01-31 23:30 Asia/Bangkok"):
        assert (
            notification_type.check_args({"a": text}),
            notification_type.render_text("en", {"a": text}),
        ) == (
            [],
            expected,
        )


def test_sql_http_client_and_snooze_accept_the_same_text(service):
    inbox, expected = service.get_inbox(), datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    text = f"{expected + timedelta(hours=7):%Y-%m-%d %H:%M:%S} +0700"
    event = {"type": "CREDIT_LOW", "to": inbox.to, "expires_at": text}
    service.publish(event)
    service.execute_sql("SELECT tidings.publish(%s::text)", [json.dumps(event | {"event_id": generate_id()})])
    service.publish(json.loads(Event("CREDIT_LOW", to=user(inbox.id), expires_at=text).to_json()))
    inbox.wait_for_count(3)
    items = inbox.list_items()
    assert [datetime.fromisoformat(item["expiredAt"]) for item in items] == [expected] * 3
    assert inbox.send_action(f"/{items[0]['id']}/snooze", until=text).ok
    query = "SELECT snoozed_until FROM tidings.notifications WHERE id = %s"
    assert service.execute_sql(query, [items[0]["id"]]) == [(expected,)]
