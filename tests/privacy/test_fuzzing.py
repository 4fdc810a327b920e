"""No stored body may break an erasure, or the dispatch of its batch."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.catalogs import load_presets
from tidings.domain import Recipient
from tidings.events.redaction import redact_body
from tidings.privacy.mentions import find_mention

SUBJECT = Recipient("user", "7")
KEYS = ["to", "To", "to_id", "user", "actor", "actor_id", "args", "ref", "type", "kind", "id", "password", ""]
WORDS = [
    "user",
    "account",
    "topic",
    "everyone",
    "shop",
    "user:7",
    "7",
    "7,8",
    "[7",
    "LISTING_FAVORITED",
    "\0\ud83d",
]
TEXTS = st.sampled_from(KEYS + WORDS) | st.text(max_size=6)
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, True, 7, 7.0, float("inf")]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=4) | inner.map(json.dumps)
    ),
    max_leaves=12,
)
EVENTS = st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=5) | VALUES


@settings(max_examples=500, deadline=None, database=None)
@given(EVENTS, st.none() | st.integers(0, 80))
def test_any_body_yields_storable_text(event, length):
    body = json.dumps(event)[:length]
    mention = find_mention(load_presets(), body, SUBJECT)
    for text in (redact_body(body)[0], mention and mention.remainder):
        assert b"\0" not in (text or "").encode()
