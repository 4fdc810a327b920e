import base64
from datetime import datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.events import fill_inbox, get_event_path, get_field_errors
from tidings.inbox.queries import Cursor

PROPERTY_SETTINGS = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def encode_base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


ITEM_IDS = st.integers(-(2**63), 2**63 - 1)
TEXTS = st.one_of(
    st.text(min_size=1),
    st.binary(min_size=15, max_size=17).map(encode_base64),
    st.builds(Cursor, st.datetimes(), ITEM_IDS).map(str),
    st.text().map(lambda text: encode_base64(f"user:{text}".encode())),
)


@pytest.fixture(scope="module")
def inbox(service):
    inbox = service.get_inbox()
    fill_inbox(inbox, 3)
    return inbox


@pytest.fixture(scope="module")
def trace_path(service):
    return get_event_path(service.get_inbox().send("CREDIT_LOW")["event_id"])


@PROPERTY_SETTINGS
@given(st.builds(Cursor, st.datetimes(), ITEM_IDS))
def test_a_cursor_survives_a_round_trip(cursor):
    assert Cursor.from_string(str(cursor)) == cursor


@PROPERTY_SETTINGS
@given(TEXTS)
@example(str(Cursor(datetime.min, 0)))  # noqa: DTZ901 - a cursor's timestamp is naive
@example(str(Cursor(datetime.max, 2**63 - 1)))  # noqa: DTZ901
@example(encode_base64(b"user:\0"))
def test_any_text_returns_a_page_or_a_cursor_error(inbox, trace_path, text):
    params = {"cursor": text}
    for response in (
        inbox.send_request("GET", params=params),
        inbox.service.call_api("GET", trace_path, params=params),
    ):
        if response.status_code != 200:
            assert list(get_field_errors(response)) == ["cursor"]
