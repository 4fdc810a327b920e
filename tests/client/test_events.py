"""Event serialization and client-side validation."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum
from uuid import UUID

import pytest

from tests.support.catalogs import load_presets
from tidings.events.validation import validate_event
from tidings_client import Actor, Event, InvalidError, account, customer, user

FUTURE_TIMESTAMP = datetime(2040, 1, 31, 9, tzinfo=timezone(timedelta(hours=7)))


def serialize_event(**fields):
    return json.loads(Event(fields.pop("type", "T"), **{"to": user(7), **fields}).to_json())


def test_event_with_every_field_passes_server_validation():
    validated = validate_event(
        serialize_event(
            type="PAYMENT_SUCCESS",
            to=[user(UUID(int=1)), ("user", 2), {"kind": "topic", "id": "deals"}],
            args={"amount": Decimal("1E+3"), "currency": "EUR"},
            ref=("PAYMENT_ORDER", 42),
            actor=Actor(3, "An", "/a.png", "account"),
            event_id=9,
            deliver_at=FUTURE_TIMESTAMP,
            expires_at=FUTURE_TIMESTAMP + timedelta(days=1, microseconds=5),
        ),
        load_presets(),
    )
    assert [address.id for address in validated.to] == [str(UUID(int=1)), "2", "deals"]
    assert (validated.event_id, validated.ref.id, validated.args["amount"]) == ("9", "42", "1000")
    assert (validated.actor.avatar, validated.deliver_at) == ("/a.png", datetime(2040, 1, 31, 2, tzinfo=UTC))


def test_python_values_are_serialized_as_catalog_types():
    plan, level = Enum("Plan", {"PRO": "pro"}), IntEnum("Level", {"TWO": 2})
    args = {
        "a": Decimal("19.90"),
        "b": date(2040, 1, 31),
        "c": FUTURE_TIMESTAMP,
        "d": plan.PRO,
        "e": False,
        "f": 0,
        "g": None,
    }
    event = serialize_event(type=plan.PRO, to=user(level.TWO), args=args)
    assert (event["type"], event["to"]["id"]) == ("pro", "2")
    assert event["args"] == {
        "a": "19.90",
        "b": "2040-01-31",
        "c": "2040-01-31T09:00:00+07:00",
        "d": "pro",
        "e": False,
        "f": 0,
    }


@pytest.mark.parametrize(
    "fields",
    [
        {"args": [], "ref": {}, "actor": {}, "expires_at": "", "deliver_at": "", "event_id": ""},
        {"tenant": None, "collapse_key": "", "silent": False, "exclude": iter([])},
        {"args": {"name": []}, "ref": (None, None), "actor": Actor(None, "")},
    ],
)
def test_blank_optional_fields_are_omitted(fields):
    assert serialize_event(**fields).keys() == {"event_id", "type", "to"}


@pytest.mark.parametrize(
    ("actor", "expected_name"),
    [
        (Actor(1), ""),
        (Actor(1, " ", "", ""), ""),
        (Actor(1, "An\0\ud83d", object()), "An"),
        (Actor(1, "x" * 300, "data:" + "x" * 70_000), "x" * 255 + "…"),
    ],
)
def test_server_repairs_invalid_display_values(actor, expected_name):
    event = Event("ACCOUNT_WELCOME", to=user(7), actor=actor, args={"name": "Bao\ud83d"})
    validated = validate_event(json.loads(event.to_json().encode()), load_presets())
    assert (validated.actor.name, validated.actor.avatar, validated.args) == (
        expected_name,
        None,
        {"name": "Bao"},
    )


@pytest.mark.parametrize("iterable_type", [list, tuple, iter])
def test_to_accepts_any_iterable(iterable_type):
    assert serialize_event(to=iterable_type([account(1), customer(0)]))["to"] == [
        {"kind": "account", "id": "1"},
        {"kind": "personal_customer", "id": "0"},
    ]


def test_tenant_collapse_key_silent_and_exclude_are_serialized():
    event = serialize_event(tenant=0, collapse_key=UUID(int=1), silent=True, exclude=user(8))
    assert (event["tenant"], event["collapse_key"], event["silent"]) == ("0", str(UUID(int=1)), True)
    assert event["exclude"] == [{"kind": "user", "id": "8"}]


def test_event_id_is_unique_and_stable():
    first, second = Event("T", to=user(7)), Event("T", to=user(7))
    assert json.loads(first.to_json())["event_id"] == first.event_id != second.event_id


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": ""}, "type: must have between"),
        ({"to": 7}, r"to: must be a \(kind, id\) tuple"),
        ({"to": "7"}, r"to: must be a \(kind, id\) tuple"),
        ({"to": [7, 8]}, r"to\[0\]: must be"),
        ({"to": []}, "to: must list between"),
        ({"to": [user(index) for index in range(1001)]}, "to: must list between"),
        ({"to": user(None)}, "to.id: .* has the row been saved"),
        ({"to": user(True)}, "to.id: .* not bool"),
        ({"to": user(1.5)}, "to.id: .* not float"),
        ({"to": user("x" * 129)}, "to.id: must have between 1 and 128"),
        ({"tenant": ""}, "tenant: must have between"),
        ({"tenant": ["acme"]}, "tenant: .* not list"),
        ({"collapse_key": "x" * 129}, "collapse_key: must have between 1 and 128"),
        ({"silent": True}, "silent: requires collapse_key"),
        ({"silent": "no", "collapse_key": "export"}, "silent: must be a boolean"),
        ({"exclude": [8]}, r"exclude\[0\]: must be"),
        ({"exclude": [user(8), ("shop", 9)]}, r"exclude\[1\].kind: must be one of"),
        ({"exclude": map(user, range(1001))}, "exclude: must list at most 1,000"),
        ({"ref": "LISTING"}, r"ref: must be a \(type, id\) tuple"),
        ({"args": [1]}, "args: must be a mapping"),
        ({"args": {1: 1}}, "args: must be a string"),
        ({"args": {"a": {"b": 1}}}, "args.a: .* not dict"),
        ({"args": {"a": float("nan")}}, "args.a: must be a finite"),
        ({"args": {"a": Decimal("sNaN")}}, "args.a: must be a finite"),
        ({"to": user("\ud83d")}, "to.id: contains .* an unpaired surrogate"),
        (
            {"args": {"a": FUTURE_TIMESTAMP.replace(tzinfo=None)}},
            "args.a: must be a datetime with a time zone",
        ),
        ({"args": {"a": "提" * 22_000}}, "larger than 64 KiB"),
        ({"actor": {"id": 1}}, "actor: must be an Actor"),
        ({"actor": Actor(None, "An")}, "actor.id: must be"),
        ({"actor": Actor(1, "An", kind="admin")}, "actor.kind: must be one of"),
        (
            {"expires_at": FUTURE_TIMESTAMP.replace(tzinfo=None)},
            "expires_at: must be a datetime with a time zone",
        ),
        ({"deliver_at": "2040-01-31 09:00 CST"}, "deliver_at: has the ambiguous time zone abbreviation CST"),
        ({"expires_at": "2040-01-31 02:00 UTC", "deliver_at": FUTURE_TIMESTAMP}, "expires_at: must be later"),
        ({"expires_at": FUTURE_TIMESTAMP, "deliver_at": FUTURE_TIMESTAMP}, "expires_at: must be later"),
    ],
)
def test_validation_error_names_the_field(fields, message):
    with pytest.raises(InvalidError, match=message):
        serialize_event(**fields)
