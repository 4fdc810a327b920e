"""CSV files as database clients and spreadsheets save them."""

import csv
import gzip
import json
import tracemalloc
from io import BufferedReader, BytesIO, StringIO

import pytest

from tests.support.catalogs import load_presets
from tests.support.factories import build_like, build_user
from tidings.errors import InvalidError, TidingsError
from tidings.importer.lines import MAX_LINE_LENGTH
from tidings.importer.reader import FileFormat, read_lines
from tidings.importer.runner import import_lines

TIMESTAMP = "2020-01-01 00:00:00+00"
HEADER = "user_id,type,title,created_at\n"


def read_content(content, file_format=FileFormat.CSV):
    file = BufferedReader(BytesIO(content.encode() if isinstance(content, str) else content))
    return read_lines(file, file_format, load_presets())


def convert_content(content):
    """Return the fields or the error message of each record, by line number."""
    return {
        line_number: str(line) if isinstance(line, InvalidError) else json.loads(line)
        for line_number, line in read_content(content)
    }


def build_csv(*rows, delimiter=","):
    rows = [{"type": "PAYMENT_SUCCESS", "created_at": TIMESTAMP} | row for row in rows]
    writer = csv.DictWriter(
        output := StringIO(), {name: 0 for row in rows for name in row}, delimiter=delimiter
    )
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def convert_row(row, delimiter=","):
    return convert_content(build_csv(row, delimiter=delimiter))[2]


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "utf-8"), ("\t", "utf-16")])
def test_spreadsheet_layout(delimiter, encoding):
    header = "| User ID |TYPE|Title|Is Read|createdAt|\r\n"
    text = (
        f'sep=|\r\nExport, March\r\n{header}0|7.0|T|" a;b,\r\n""c"" "|TRUE|{TIMESTAMP}|\r\n'
        f"||||||\r\n\r\n{header}1| 007 |T| NULL|f\r\n"
    )
    assert convert_content(text.replace("|", delimiter).encode(encoding)) == {
        4: {
            "to": build_user("7"),
            "type": "T",
            "title": ' a;b,\n"c" ',
            "read": True,
            "created_at": TIMESTAMP,
        },
        9: {"to": build_user("007"), "type": "T", "title": " NULL", "read": False},
    }


def test_spaces_after_delimiters():
    content = f'user_id, type, title, created_at\n7, T, "a, b", {TIMESTAMP}\n'
    assert convert_content(content)[2]["title"] == "a, b"


def test_padded_header_does_not_trim_text():
    assert convert_content(f"user_id, type,title,created_at\n7,T, a,{TIMESTAMP}\n")[2]["title"] == " a"


@pytest.mark.parametrize(
    "columns",
    [
        {"to": "account:7"},
        {"recipient": '{"kind": "account", "id": "7"}'},
        {"to.kind": "account", "to.id": "7"},
        {"Recipient Type": "Account", "Recipient": "7"},
        {"kind": "account", "recipientId": "7,0"},
        {"user_id": "NULL", "account_id": '="7"'},
        {"recipient_kind": "account", "account_id": "7"},
    ],
)
def test_recipient_columns(columns):
    assert convert_row(columns)["to"] == {"kind": "account", "id": "7"}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"ref": "A:urn:9"}, {"ref": {"type": "A", "id": "urn:9"}}),
        ({"Reference Type": "A", "reference_id": "9.0"}, {"ref": {"type": "A", "id": "9"}}),
        ({"ref_type": "A", "ref_id": "", "read_at": r"\N", "args.amount": "NULL", "title": ""}, {}),
        ({"actor": "5:An: Le"}, {"actor": {"id": "5", "name": "An: Le"}}),
        ({"actor": "5", "actor_name": "007"}, {"actor": {"id": "5", "name": "007"}}),
        ({"actors": '[{"id": 5}]', "actor_count": "3.0"}, {"actors": [{"id": 5}], "actor_count": 3}),
        ({"unread": "t", "updated_at": "x"}, {"read": False}),
        ({"read": "WAHR"}, {"read": True}),
        ({"Amount": "7.0", "args[currency]": " VND"}, {"args": {"amount": 7, "currency": "VND"}}),
        ({"args": '{"amount": 1}', "arg_currency": "USD"}, {"args": {"amount": 1, "currency": "USD"}}),
        ({"args": "[]", "amount": "1"}, {"args": {"amount": 1}}),
        ({"type": "LISTING_APPROVED", "Listing Title": "7.0"}, {"args": {"listing_title": "7.0"}}),
        (
            {"type": "approval.result", "subject": "t", "approved": "t"},
            {"args": {"subject": "t", "approved": True}},
        ),
    ],
)
def test_nested_and_typed_columns(columns, expected):
    fields = convert_row({"user_id": "7"} | columns)
    assert {name: fields[name] for name in fields.keys() - {"to", "type", "created_at"}} == expected


@pytest.mark.parametrize(
    ("cell", "delimiter", "expected"),
    [
        ("1234,5", ";", "1234.5"),
        ("1.234,50", ";", "1234.50"),
        ("1,234.50", ",", "1234.50"),
        ("-1\u202f234\u202f567", ";", -1234567),
        ("1.234", ",", "1.234"),
        ("0,125", ";", "0.125"),
        ("1.2345E+03", ",", "1234.5"),
        ("1e-05", ",", "0.00001"),
    ],
)
def test_number_formats(cell, delimiter, expected):
    assert convert_row({"user_id": "7", "amount": cell}, delimiter)["args"] == {"amount": expected}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"user_id": "1.23E+15"}, "to.id: is in scientific notation"),
        ({"user_id": "1,23457E+11"}, "to.id: is in scientific notation"),
        ({"to": "user:1E+15", "user_id": ""}, "to: is in scientific notation"),
        ({"id": "1.2e15"}, "id: is in scientific notation"),
        ({"user_id": "1234567890123450000"}, "to.id: appears to be rounded"),
        ({"user_id": "9007199254740992.0"}, "to.id: was stored as a floating-point number"),
        ({"user_id": "1.000"}, "to.id: is formatted as a number"),
        ({"actor_id": "#N/A"}, "actor.id: is the spreadsheet error"),
        ({"account_id": "7"}, "to.id: conflicts with another column"),
        ({"amount": "1,234"}, "args.amount: is ambiguous"),
        ({"amount": "1.234"}, "args.amount: is ambiguous"),
        ({"amount": "1.23E+11"}, "args.amount: is in scientific notation"),
        ({"amount": "1,23,4"}, "args.amount: must be a number"),
        ({"title": "Hi", "message": "Text"}, "args.message: is not an argument of this row's type"),
        ({"read": "maybe"}, "read: must be true or false"),
        ({"args": "{amount: 1}"}, "args: is not JSON"),
        ({"ref": "9"}, "ref: must be a JSON object, or type:id"),
        ({"": "x"}, "column 4: has a value, but no name"),
    ],
)
def test_invalid_cell_names_the_cause(columns, cause):
    assert convert_row({"user_id": "7"} | columns, ";").startswith(cause)


def test_undamaged_ids_are_unchanged():
    ids = ["1234567890123450000", "12e45", "1.10", "0000000000000007", "1234567890123456789"]
    records = convert_content(build_csv(*({"user_id": user_id} for user_id in ids)))
    assert [record["to"]["id"] for record in records.values()] == ids


def test_malformed_record_does_not_affect_the_next():
    titles = [b'"a"b', b"a,b", b"caf\xe9", b"x" * (2 * MAX_LINE_LENGTH), b"valid", b'"unclosed', b"consumed"]
    records = convert_content(HEADER.encode() + b"".join(b"7,T,%s,now\n" % title for title in titles))
    assert records.pop(6)["title"] == "valid"
    assert records == {
        2: 'has an unclosed quote, or a " that is not doubled',
        3: "has 5 cells, but the header has 4; quote a cell that contains the delimiter",
        4: "has bytes that are invalid in the file's encoding; check --encoding",
        5: "is longer than 1,048,576 characters",
        7: 'has an unclosed quote, or a " that is not doubled (the record extends to line 8)',
    }


def test_memory_is_bounded_even_after_an_unclosed_quote():
    content = (HEADER + '7,T,"unclosed\n' + f"7,T,{'x' * 5000},now\n" * 8000).encode()
    lines = read_content(content)
    tracemalloc.start()
    try:
        record_count = sum(1 for _ in lines)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert record_count > 7500
    assert peak_bytes < len(content) / 2


@pytest.mark.parametrize(
    ("content", "file_format", "cause"),
    [
        (HEADER + "7,T,a,now\n" * 99, "jsonl", "is CSV, not JSON Lines; pass --format csv"),
        ("INSERT INTO notifications;\n" * 99, "jsonl", r"not JSON Lines \(line 1: is not JSON"),
        ('{\n  "id": 1\n}\n', "jsonl", "indented JSON"),
        (gzip.compress(b"{}"), "jsonl", "gzip"),
        ('{"id": 1, "type": "T"}\n' * 99, "csv", "pass --format jsonl"),
        ('[{"id": 1, "type": "T"}]', "csv", "one JSON list"),
        (b"PK\x03\x04\xff\0", "csv", "save it as CSV"),
        ("7,T,a,now\n" * 99, "csv", "no CSV header"),
        ("user_id,type,created_at,raed_at,x\n", "csv", "unknown columns 'raed_at', 'x'"),
        (
            "user_id,type,created_at,Created At\n",
            "csv",
            "'created_at' and 'Created At' have the same meaning",
        ),
        ("id,type\n", "csv", "created_at is required; a recipient is required"),
        ("recipient_id,type,created_at\n", "csv", "recipient_kind is required"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_wrong_format_or_header_raises_one_error(content, file_format, cause):
    with pytest.raises(TidingsError, match=cause):
        next(read_content(content, FileFormat(file_format)))


def test_display_values_are_repaired_as_in_a_live_event(driver):
    actors = [
        {"id": "1", "name": "", "avatar": ""},
        {"id": "2", "name": "\u200b", "avatar": "javascript:alert(1)"},
        {"id": "3", "name": "N" * 300, "avatar": "/a b.png"},
    ]
    events = [build_like(actor["id"] + "-live", actor, args={"listing_title": "x" * 999}) for actor in actors]
    driver.send(*events)
    lines = [event | {"to": build_user(index), "created_at": TIMESTAMP} for index, event in enumerate(events)]
    driver.import_lines(*lines)
    common = {"type": "LISTING_FAVORITED", "ref": "LISTING:9", "listing_title": "x" * 999}
    rows = [
        common | {"user_id": actor["id"] + "-csv"} | {f"actor_{key}": actor[key] for key in actor}
        for actor in actors
    ]
    list(import_lines(driver.db, driver.get_catalog(), read_content(build_csv(*rows))))
    stored = driver.select_notifications("title, body, template_args, actors")
    assert (stored[0][0], len(stored)) == ("Someone liked your listing", 9)
    assert stored == stored[:3] * 3


def test_unusable_title_icon_and_priority_do_not_reject_a_row(driver):
    common = {"user_id": "7", "priority": "urgent", "icon": "x" * 200, "args": "[]"}
    content = build_csv(
        common | {"type": "OLD", "category": "old", "title": "a\0b"},
        {"user_id": "7", "title": "\u200b"},
    )
    list(import_lines(driver.db, driver.get_catalog(), read_content(content)))
    assert driver.select_notifications("title, priority, icon")[0] == ("ab", "NORMAL", "bell")
    assert driver.select_notifications("template_key")[1] == ("PAYMENT_SUCCESS",)


def test_link_column_is_the_link_of_the_row():
    assert convert_row({"user_id": "7", "Link": "/orders/1?a=b"})["link"] == "/orders/1?a=b"
