"""With `id_type = "uuid"`, every letter case of a UUID names the same recipient."""

from tests.recipients.example import MEI, OMAR
from tests.support.events import get_outcomes, send_events
from tests.support.factories import FAR_FUTURE, build_like, build_message, build_user, generate_id
from tests.support.sockets import Socket
from tidings.catalog.repository import install_catalog
from tidings.dispatch.withdrawal import withdraw_event
from tidings.domain import Recipient

LOWER = "c0ffee00-0000-4000-8000-00000000000a"
UPPER, MIXED = LOWER.upper(), LOWER.capitalize()


def install_uuid_users(manual_dispatch, tmp_path):
    (path := tmp_path / "own.toml").write_text(
        '[recipients.user]\nid_type = "uuid"\navailable = "SELECT unnest(:ids)"'
    )
    install_catalog(manual_dispatch.db, ["marketplace", str(path)])


def test_events_tokens_and_topics_accept_upper_case(host):
    lower, upper = host.get_inbox("user", MEI), host.get_inbox("user", MEI.upper())
    initial_count, topic = lower.get_unread_count(), {"kind": "topic", "id": generate_id()}
    members_path = f"/api/v1/groups/topic/{topic['id']}/members"
    assert host.call_api("POST", members_path, json={"add": [build_user(OMAR), build_user(MEI)]}).ok
    assert host.call_api("POST", members_path, json={"remove": [build_user(OMAR.upper())]}).ok
    with Socket(upper):
        assert get_outcomes(send_events(host, build_message([build_user(MEI.upper()), topic]))) == {
            MEI: "delivered"
        }
    assert lower.get_unread_count() == upper.get_unread_count() == initial_count + 1
    assert get_outcomes(send_events(host, build_like(MEI, {"id": MEI.upper(), "name": "Mei"}))) == {
        MEI: "self"
    }
    assert host.call_api("GET", f"/api/v1/recipients/user/{MEI.upper()}/export").json()["notifications"]
    assert host.execute_sql("SELECT FROM tidings.inboxes WHERE recipient_id = %s", [MEI.upper()]) == []


def test_bulk_directory_calls_accept_upper_case(host):
    topic = {"kind": "topic", "id": generate_id()}
    assert host.call_api(
        "PUT", f"/api/v1/groups/topic/{topic['id']}", json={"members": [build_user(LOWER)]}
    ).ok
    assert host.call_api("PUT", "/api/v1/recipients", json=[build_user(UPPER) | {"locale": "vi"}]).ok
    assert (
        host.call_api("GET", f"/api/v1/recipients/user/{LOWER}/export").json()["directory"]["locale"] == "vi"
    )
    assert host.call_api("DELETE", "/api/v1/recipients", json=[build_user(MIXED)]).ok
    assert get_outcomes(send_events(host, build_message(topic))) == {}


def test_directory_entries_and_scheduled_addresses_are_converted(manual_dispatch, tmp_path):
    manual_dispatch.execute_sql(
        "INSERT INTO tidings.recipients (kind, id) VALUES ('user', %s), ('user', %s)", [UPPER, MIXED]
    )
    manual_dispatch.send(
        build_message({"kind": "everyone", "id": "user"}, "old", event_id="e", deliver_at=FAR_FUTURE)
    )
    manual_dispatch.send(
        build_message(build_user(UPPER), "new", event_id="e", deliver_at="3001-01-01T00:00:00Z")
    )
    install_uuid_users(manual_dispatch, tmp_path)
    assert manual_dispatch.execute_sql("SELECT id FROM tidings.recipients") == [(LOWER,)]
    manual_dispatch.make_due()
    manual_dispatch.send()
    assert manual_dispatch.list_titles(LOWER) == []


def test_stored_inboxes_and_actors_are_merged_when_the_kind_gets_the_type(manual_dispatch, tmp_path):
    other = "00000000-0000-4000-8000-000000000001"
    manual_dispatch.send(
        build_message([build_user(LOWER), build_user(UPPER)], "both"),
        build_message(build_user(UPPER), "upper", event_id="upper"),
        build_message(build_user(MIXED), "mixed"),
        *(build_like(owner, {"id": "bob", "name": "Bob"}) for owner in (LOWER, UPPER)),
        *[build_like(other, {"id": UPPER, "name": "Ursula"})] * 2,
    )
    manual_dispatch.add_topic("t", [UPPER, LOWER])
    manual_dispatch.execute_sql(
        "UPDATE tidings.inboxes SET tokens_revoked_at = now() WHERE recipient_id = %s", [UPPER]
    )
    install_uuid_users(manual_dispatch, tmp_path)

    state = "SELECT unread, tokens_revoked_at IS NOT NULL FROM tidings.get_inbox_state('user', %s)"
    assert manual_dispatch.execute_sql(state, [LOWER]) == [(5, True)]
    assert manual_dispatch.find_tables_containing(UPPER, MIXED) == {"events"}
    manual_dispatch.send(build_message(build_user(LOWER), "upper", event_id="upper"))
    assert withdraw_event(manual_dispatch.db, manual_dispatch.get_catalog(), "upper").withdrawn == 1
    assert manual_dispatch.execute_sql(state, [LOWER]) == [(4, True)]

    manual_dispatch.publish(build_message(build_user(UPPER)))
    manual_dispatch.erase_recipient(Recipient("user", LOWER))
    assert manual_dispatch.find_tables_containing(UPPER, MIXED, "Ursula") == set()


def test_exclusions_and_stored_collapse_keys_ignore_letter_case(manual_dispatch, tmp_path):
    manual_dispatch.send(build_message(UPPER, "old", collapse_key="k"))
    install_uuid_users(manual_dispatch, tmp_path)
    manual_dispatch.send(
        build_message(LOWER, "new", collapse_key="k"), build_message(LOWER, exclude=build_user(MIXED))
    )
    assert manual_dispatch.execute_sql("SELECT body FROM tidings.notifications") == [("new",)]


def test_ids_of_another_type_stay_case_sensitive(manual_dispatch):
    manual_dispatch.send(build_message([build_user(LOWER), build_user(UPPER)]))
    install_catalog(manual_dispatch.db, [])
    assert manual_dispatch.execute_sql("SELECT count(*) FROM tidings.inboxes") == [(2,)]
