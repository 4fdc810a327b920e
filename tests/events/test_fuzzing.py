"""Valid events with one value replaced, which covers more of validation than fully random events."""

import json
from copy import deepcopy
from functools import reduce
from operator import getitem

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.factories import generate_id

MAX_LENGTH_ID = "🎉" * 128
EVENTS = [
    {
        "type": "LISTING_FAVORITED",
        "to": [{"kind": "user", "id": MAX_LENGTH_ID}],
        "args": {"listing_title": "Bike"},
        "ref": {"type": "LISTING", "id": "\x01" * 128},
        "actor": {"id": MAX_LENGTH_ID, "name": "Ann", "avatar": "/a.png", "kind": "account"},
        "expires_at": "2099-01-01T00:00:00Z",
    },
    {
        "type": "WALLET_TOPUP_SUCCESS",
        "to": {"kind": "topic", "id": "fuzz"},
        "args": {"amount": 5, "currency": "USD"},
    },
    {"type": "DAILY_DIGEST", "to": {"kind": "user", "id": "fuzz"}, "args": {"count": 3}, "version": 1},
    {
        "type": "system.notice",
        "to": {"kind": "shop", "id": "fuzz"},
        "args": {"subject": "x"},
        "expires_at": None,
    },
]
BOUNDARY_VALUES = [
    *(
        2**63,
        -(2**63) - 1,
        10**100,
        1e308,
        5e-324,
        -0.0,
        "1e999",
        "NaN",
        "9" * 100,
        "\0",
        "\ud83c",
        MAX_LENGTH_ID,
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.999999999-23:59", "2030-06-30T23:59:60Z"),
]
SCALARS = (
    st.sampled_from(BOUNDARY_VALUES) | st.none() | st.booleans() | st.integers() | st.floats() | st.text()
)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.text(), SCALARS, max_size=2)


def iterate_paths(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield [key]
        yield from ([key, *rest] for rest in iterate_paths(value[key]))


@st.composite
def generate_mutated_events(draw):
    event = deepcopy(draw(st.sampled_from(EVENTS)))
    *parents, key = draw(st.sampled_from(list(iterate_paths(event))))
    reduce(getitem, parents, event)[key] = draw(VALUES)
    return event


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(generate_mutated_events())
def test_http_and_sql_agree_and_an_accepted_event_never_fails(service, event):
    response = service.call_api(
        "POST", "/api/v1/events", data=json.dumps(event | {"event_id": generate_id()})
    )
    [(event_id,)] = service.execute_sql("SELECT tidings.publish(%s)", [json.dumps(event)])
    assert (response.status_code, service.wait_for_trace(event_id)["state"]) in [
        (202, "done"),
        (422, "rejected"),
    ]
    assert service.get_inbox("user", "fuzz").send_request("GET").ok
