"""Blank, overlong and malformed display values do not prevent delivery."""

import json

import pytest

from tests.support.catalogs import build_type, load_presets
from tests.support.dispatching import dispatch_events, execute_query
from tests.support.factories import build_like, from_now, generate_id
from tests.support.manual_dispatch import find_tables_containing
from tidings.errors import InvalidError
from tidings.events.validation import validate_event

EVENT = {"type": "WALLET_TOPUP_FAILED", "to": {"kind": "user", "id": "7"}}
EVENT_WITH_REF = EVENT | {"ref": {"type": "PAYMENT_ORDER", "id": "1"}}
BLANK_VALUES = [
    None,
    "",
    " \t\n",
    "\u200b\u200d\ufeff",
    "\u3164\u2800",
    "\x00\x07",
    "\ud83d",
    "\u202e",
    [],
    {},
]
FAMILY = "👨‍👩‍👧"


@pytest.fixture(params=["http", "sql"])
def publish_event(request, service):
    """Return a function that publishes an event and returns its trace."""

    def publish_and_wait(event):
        if request.param == "http":
            [event_id] = service.publish([event])
        else:
            [(event_id,)] = service.execute_sql("SELECT tidings.publish(%s::text)", [json.dumps(event)])
        return service.wait_for_trace(event_id)

    return publish_and_wait


@pytest.mark.parametrize("blank", BLANK_VALUES, ids=ascii)
def test_blank_optional_values_are_absent(blank):
    minimal = EVENT | {"type": "CREDIT_LOW"}
    fields = ("args", "ref", "actor", "expires_at", "deliver_at", "version", "event_type")
    nested = {
        "ref": dict.fromkeys(("type", "id"), blank),
        "actor": {"id": blank, "name": blank, "kind": "user"},
    }
    for change in (dict.fromkeys(fields, blank), nested):
        assert validate_event(minimal | change, load_presets()) == validate_event(minimal, load_presets())

    actor = {"id": 1} | dict.fromkeys(("name", "avatar", "kind"), blank)
    args = dict.fromkeys(("amount", "currency", "reason"), blank)
    event = validate_event(EVENT_WITH_REF | {"actor": actor, "args": args}, load_presets())
    assert (event.actor.name, event.actor.avatar, event.actor.kind, event.args) == ("", None, None, {})


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"ref": []}, "ref"),
        ({"ref": {"type": "PAYMENT_ORDER", "id": ""}}, "ref.id"),
        ({"type": "LISTING_FAVORITED", "ref": {"type": "LISTING", "id": 1}, "actor": {}}, "actor"),
        ({"actor": {"id": "", "name": "Ann"}}, "actor.id"),
        ({"actor": {"user_id": 1, "id": 1}}, "actor.user_id"),
        ({"actor": {"id": 1, "kind": "admin"}}, "actor.kind"),
        ({"deliver_at": "tomorrow"}, "deliver_at"),
        ({"expires_at": False}, "expires_at"),
        ({"args": ["Ann"]}, "args"),
        ({"args": {"amount": 5, "currency": "dollars"}}, "args.currency"),
    ],
)
def test_significant_values_are_still_validated(change, field):
    with pytest.raises(InvalidError) as caught:
        validate_event(EVENT_WITH_REF | change, load_presets())
    assert [problem.field for problem in caught.value.problems] == [field]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("abcdefg", "abcdefg"),
        ("abcdefgh", "abcdef…"),
        (f"a{FAMILY}bc", f"a{FAMILY}…"),
        (f"ab{FAMILY}c", "ab…"),
        ("a🇻🇳🇨🇳🇩🇪🇫🇷", "a🇻🇳🇨🇳…"),
        ("abcde" + "e\u0302\u0301", "abcde…"),
        ("abcd" + "क्षि", "abcd…"),
        ("e" + "\u0301" * 9, "…"),
        ("abc\0defg\ud83d", "abcdefg"),
    ],
    ids=ascii,
)
def test_text_is_truncated_between_grapheme_clusters(text, expected):
    notification_type = build_type('args.a.max_length = 7\ntitle.en = "{a}"')
    assert notification_type.validate_args({"a": text}) == ({"a": expected}, [])


def test_an_actor_without_a_name_gets_a_localized_placeholder(service, publish_event):
    inbox = service.get_inbox()
    publish_event(build_like(inbox, "Ann"))
    publish_event(build_like(inbox, "", actor={"id": 1, "name": "", "avatar": ""}, args=[], event_id=""))
    [item] = inbox.list_items(headers={"Accept-Language": "vi"})
    assert item["title"].startswith("Ai đó và 1 ")
    assert item["latestActor"] == {"id": "1", "name": "Ai đó", "avatar": None}


def test_repaired_text_is_delivered_under_the_producers_event_id(service, publish_event):
    inbox, event_id = service.get_inbox(), f"{generate_id()} 🎉 \\u0000 \\ud83d"
    actor = {"id": 1, "name": "n" * 257}
    event = build_like(inbox, "", actor=actor, args={"listing_title": "Bi\0ke\ud83d"}, event_id=event_id)
    assert publish_event(event)["event_id"] == event_id
    assert inbox.list_items()[0]["body"] == f"{'n' * 255}… added your listing “Bike” to their favorites."


@pytest.mark.parametrize(
    "template",
    [
        "javascript:{}",
        "//elsewhere.invalid/{}",
        "/\\{}",
        "{}.png",
        "/{}\ud83d",
        pytest.param("/{}" + "x" * 2048, id="overlong"),
        pytest.param("data:image/png;base64,{}" + "A" * 100_000, id="over-event-limit"),
    ],
    ids=ascii,
)
def test_an_unsafe_avatar_is_dropped_and_never_stored(service, publish_event, template):
    inbox, marker = service.get_inbox(), generate_id()
    publish_event(build_like(inbox, "Ann", actor={"id": 1, "name": "Ann", "avatar": template.format(marker)}))
    assert inbox.list_items()[0]["latestActor"] == {"id": "1", "name": "Ann", "avatar": None}
    assert find_tables_containing(service.env["TIDINGS_DATABASE_URL"], marker) == set()


def test_scheduled_and_rejected_events_store_no_unsafe_avatar(db, database_url):
    event = EVENT_WITH_REF | {"actor": {"id": 1, "avatar": {"url": "unsafe-marker"}}}
    for change in ({"deliver_at": from_now(days=1)}, {"type": "TYPO"}):
        execute_query(db, "SELECT tidings.publish(%s::text)", [json.dumps(event | change)])
    dispatch_events(db)
    assert execute_query(db, "SELECT state FROM tidings.events ORDER BY id") == [
        ("scheduled",),
        ("rejected",),
    ]
    assert find_tables_containing(database_url, "unsafe-marker") == set()
