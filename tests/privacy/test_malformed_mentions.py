"""Export and erasure of invalid events, in each notation that a producer may use for a recipient."""

import json

import pytest

from tests.support.factories import build_message, build_user
from tidings.dispatch.withdrawal import withdraw_event
from tidings.domain import Recipient
from tidings.events.repository import replay_event_records
from tidings.privacy.mentions import find_mention
from tidings.retention.pruning import prune_records

SUBJECT = Recipient("user", "7")
UUID = "0b6f3c1e-52aa-4f0e-9c57-7d1e2f3a4b5c"


def build_address_fields(kind, recipient_id):
    """Return invalid replacements for `to`. Those without a kind depend on the event's type."""
    text, address = f"{kind}:{recipient_id}", {"kind": kind, "id": recipient_id}
    values = [
        *(
            text,
            text.upper(),
            f" {kind}: {recipient_id} ",
            [text],
            f"{kind}s/{recipient_id}",
            f"{kind}_{recipient_id}",
        ),
        *(
            f"gid://shop/{kind.title()}/{recipient_id}",
            f"{kind.title()}#{recipient_id}",
            [kind, recipient_id],
        ),
        *(
            recipient_id,
            str(recipient_id),
            float(recipient_id),
            [recipient_id],
            [str(recipient_id)],
            {"id": recipient_id},
        ),
        *(json.dumps(address), json.dumps([text]), [[address]], {kind: recipient_id}, {text: True}),
        *(
            {f"{kind}_id": recipient_id},
            {f"{kind}Ids": [recipient_id]},
            {"kind": kind, "ids": [recipient_id]},
        ),
        *({"Kind": kind.title(), "ID": recipient_id}, {"type": kind, "id": recipient_id}, {"id": text}),
        *({"knd": kind, "idd": recipient_id}, {"kind": f"{kind}s", "id": recipient_id}, address | {"age": 7}),
    ]
    return [
        *({"to": value} for value in values),
        *({key: address} for key in ("To", "TO", "too", "recipient", "recipents", "destination")),
        {"recipient": recipient_id},
        {"to_kind": kind, "to_id": recipient_id},
        {f"{kind}Id": recipient_id},
        address,
    ]


def build_bodies(kind, recipient_id, marker):
    """Each body has `marker` and its index in an argument, and an amount of 7."""
    event_type = "SYSTEM_ANNOUNCEMENT" if kind == "user" else "system.notice"
    address = {"to": {"kind": kind, "id": recipient_id}}
    encodings = [
        *((fields, json.dumps) for fields in build_address_fields(kind, recipient_id)),
        (address, lambda event: json.dumps(json.dumps(event))),
        ({"to": f"{kind}:{recipient_id}"}, lambda event: json.dumps(json.dumps(json.dumps(event)))),
        (address, lambda event: json.dumps([event])),
        (address, lambda event: json.dumps({"event": event})),
        (address, lambda event: json.dumps(event)[:-2]),
        (address, repr),
    ]
    return [
        encode({"type": event_type, "args": {"message": f"{marker}{index}.", "amount": 7}} | fields)
        for index, (fields, encode) in enumerate(encodings)
    ]


def list_bodies(manual_dispatch):
    query = "SELECT body FROM tidings.outbox UNION ALL SELECT body FROM tidings.events WHERE body IS NOT NULL"
    return sorted(body for (body,) in manual_dispatch.execute_sql(query))


@pytest.mark.parametrize("is_dispatched", [False, True])
def test_every_notation_of_a_recipient_is_exported_and_erased_and_no_other_event_is(
    manual_dispatch, is_dispatched
):
    subject_bodies = build_bodies("user", 7, "subject")
    manual_dispatch.publish(
        *subject_bodies, *build_bodies("user", 70, "other"), *build_bodies("account", 7, "other")
    )
    manual_dispatch.publish(
        build_message(None, "other", to="topic:7"),
        build_message({"kind": "team", "id": 7}, "other"),
        "other: error 7",
    )
    manual_dispatch.publish(
        {"type": "CREDIT_LOW", "amount": 7, "args": {"other": 1}, "ref": {"type": "USER", "id": 7}}
    )
    if is_dispatched:
        manual_dispatch.send()
        assert set(manual_dispatch.get_states().values()) == {"rejected"}
    expected_bodies = [body for body in list_bodies(manual_dispatch) if "other" in body]

    exported = json.dumps(manual_dispatch.export_recipient(SUBJECT))
    assert [body for index, body in enumerate(subject_bodies) if f"subject{index}." not in exported] == []
    assert "other" not in exported
    assert manual_dispatch.erase_recipient(SUBJECT).events == len(subject_bodies)
    assert list_bodies(manual_dispatch) == expected_bodies


@pytest.mark.parametrize(
    "fields",
    [
        {"actor": "user:7"},
        {"actor": 7},
        {"actor": ["user:7"]},
        {"Actor": {"ID": 7, "Name": "Zelda"}},
        {"actr": {"id": "7", "name": "Zelda"}},
        {"sender": {"kind": "USER", "id": 7, "name": "Zelda"}},
        {"actor": {"user_id": 7, "name": "Zelda"}},
        {"actor": json.dumps({"id": 7, "name": "Zelda"})},
        {"actor_id": 7, "actor_name": "Zelda"},
        {"actor": {"id": 7, "Zelda": "name"}},
    ],
    ids=json.dumps,
)
def test_a_malformed_actor_is_removed_and_the_recipient_keeps_the_event(manual_dispatch, fields):
    manual_dispatch.send(build_message(build_user("8"), "for eight", event_id="e", **fields))
    assert manual_dispatch.export_recipient(SUBJECT._replace(kind="account"))["events"] == []
    assert [each["event"] for each in manual_dispatch.export_recipient(SUBJECT)["events"]] == [
        {"type": "SYSTEM_ANNOUNCEMENT"} | fields
    ]
    manual_dispatch.erase_recipient(SUBJECT)
    assert manual_dispatch.find_tables_containing("Zelda", "user:7") == set()
    assert [json.loads(body) for body in list_bodies(manual_dispatch)] == [
        build_message(build_user("8"), "for eight", event_id="e")
    ]


@pytest.mark.parametrize(
    "body",
    [
        json.dumps(build_message(["user:7", "user:70", "account:7"])),
        json.dumps(build_message(None, to="user:7, user:70,account:7")),
        json.dumps(build_message({"users": [7, 70], "accounts": [7]})),
        json.dumps(json.dumps(build_message(["user:7", "user:70", "account:7"]))),
        json.dumps(
            [build_message(build_user(7)), build_message(build_user(70)), build_message(None, to="account:7")]
        ),
    ],
)
def test_other_recipients_of_a_malformed_event_stay_in_it(manual_dispatch, body):
    manual_dispatch.send(body)
    assert "70" not in json.dumps(
        [each["event"] for each in manual_dispatch.export_recipient(SUBJECT)["events"]]
    )
    assert manual_dispatch.erase_recipient(SUBJECT).events == 1
    recipients = [SUBJECT, Recipient("user", "70"), Recipient("account", "7")]
    assert [len(manual_dispatch.export_recipient(recipient)["events"]) for recipient in recipients] == [
        0,
        1,
        1,
    ]


def test_the_other_recipient_of_a_rejected_event_gets_it_by_replay(manual_dispatch):
    manual_dispatch.send(build_message(["user:7", build_user("8")], event_id="e"))
    manual_dispatch.erase_recipient(SUBJECT)
    with manual_dispatch.db.connect() as conn:
        assert replay_event_records(conn, "e") == 1
    manual_dispatch.send()
    assert [len(manual_dispatch.list_titles(recipient_id)) for recipient_id in ("7", "8")] == [0, 1]


def test_an_id_that_may_denote_two_existing_recipients_is_exported_to_neither(manual_dispatch):
    manual_dispatch.send({"type": "UNKNOWN", "to": 7, "args": {"message": "private"}})
    assert len(manual_dispatch.export_recipient(SUBJECT)["events"]) == 1
    manual_dispatch.execute_sql("INSERT INTO tidings.recipients (kind, id) VALUES ('account', '7')")
    assert manual_dispatch.export_recipient(SUBJECT)["events"] == []


def test_a_uuid_in_upper_case_is_found_in_a_malformed_address(manual_dispatch):
    manual_dispatch.send(build_message(None, to=f"user:{UUID.upper()}"))
    assert manual_dispatch.erase_recipient(Recipient("user", UUID)).events == 1


@pytest.mark.parametrize(
    ("body", "is_found"),
    [
        ("type=CREDIT_LOW&to=user%3A7", True),
        ("to:\n  kind: user\n  id: 7\n", True),
        ("notify user 7", True),
        ("to=account:7&amount=7", False),
        ("notify user 70 of 7 items", False),
        ("[" * 30_000, False),
        ('{"to":' * 5000 + '"user:7"' + "}" * 5000, True),
        (json.dumps(build_message(build_user("user:7"), actor={"id": "user_7", "name": "Bao"})), False),
        (json.dumps(build_message(build_user("8"), **{"": 1, "-": [None, {}], "cc": "user:7"})), True),
    ],
    ids=lambda value: str(value)[:40],
)
def test_unstructured_text_matches_only_a_labelled_id(manual_dispatch, body, is_found):
    assert (find_mention(manual_dispatch.get_catalog(), body, SUBJECT) is not None) == is_found


@pytest.mark.parametrize("earlier_step", ["none", "waiting", "pruned", "withdrawn"])
def test_no_input_survives_erasure_in_the_reason_or_the_type(manual_dispatch, earlier_step):
    manual_dispatch.publish(
        build_message(build_user("7"), event_id="type", type="Welcome Zelda"),
        build_message(build_user("7"), event_id="argument", args={"Zelda": 1}),
        build_message([build_user("7") | {"Zelda": 1}, build_user("8")], event_id="shared"),
        build_message(build_user("8"), event_id="actor", actor={"id": 7, "Zelda": 1}),
        build_message(build_user("8"), event_id="key", **{"user:7": "Zelda"}),
    )
    if earlier_step != "waiting":
        manual_dispatch.send()
        assert (
            len(manual_dispatch.execute_sql("SELECT FROM tidings.events WHERE reason ~ 'Zelda|user:7'")) == 5
        )
    if earlier_step == "pruned":
        manual_dispatch.execute_sql("UPDATE tidings.events SET finished_at = now() - interval '31 days'")
        prune_records(manual_dispatch.db, manual_dispatch.get_catalog())
    if earlier_step == "withdrawn":
        for event_id in manual_dispatch.get_states():
            withdraw_event(manual_dispatch.db, manual_dispatch.get_catalog(), event_id)
    manual_dispatch.erase_recipient(SUBJECT)
    assert manual_dispatch.find_tables_containing("Zelda", "user:7") == set()
