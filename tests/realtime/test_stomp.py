from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidings.realtime.errors import DisconnectReason, SessionError
from tidings.realtime.limits import MAX_FRAME_BYTES, MAX_HEADERS
from tidings.realtime.stomp import Frame, FrameDecoder, encode_frame

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=200)

header_text = st.text("ab:\\\r\n 提🎉", max_size=6)
frames = st.builds(
    Frame,
    st.just("SEND"),
    st.dictionaries(header_text.filter(bool), header_text, max_size=3),
    st.binary(max_size=9),
)
TOKENS = [
    b"SEND",
    b"CONNECT",
    b"\n",
    b"\n\n",
    b"\r",
    b"\0",
    b":",
    b"\\",
    b"c",
    b"2",
    b"\xff",
    b"\ncontent-length:",
]
random_tokens = st.lists(st.sampled_from(TOKENS), max_size=20).map(b"".join)
split_offsets = st.lists(st.integers(0, 80), max_size=8)


def decode_stream(data, offsets=()):
    """Return the frames of `data`, split at `offsets`, followed by the reason of the error, if any."""
    decoder, decoded = FrameDecoder(), []
    try:
        for start, end in pairwise([0, *sorted(offsets), None]):
            for frame in decoder.decode_frames(data[start:end]):
                decoded.append(frame)
    except SessionError as error:
        decoded.append(error.reason)
    return decoded


@deterministic
@given(st.lists(frames, max_size=3), st.sampled_from([b"", b"\n", b"\r\n\n"]), split_offsets)
def test_frames_round_trip_for_any_chunking(sent, heartbeats, offsets):
    decoded = decode_stream(heartbeats.join(encode_frame(*frame) for frame in sent), offsets)

    for frame in decoded:
        frame.headers.pop("content-length", None)
    assert decoded == sent


@settings(deterministic, max_examples=600)
@given(st.one_of(random_tokens, random_tokens.map(b"SEND\n".__add__), st.binary(max_size=40)), split_offsets)
def test_decoding_random_bytes_is_independent_of_chunking(data, offsets):
    assert decode_stream(data, offsets) == decode_stream(data)


@pytest.mark.parametrize(
    ("data", "frame"),
    [
        (b"SEND\r\na:1\r\n\r\nx\0", Frame("SEND", {"a": "1"}, b"x")),
        (b"SEND\na:first\na:second\n\n\0", Frame("SEND", {"a": "first"})),
        (b"SEND\na:\\c\\\\n\n\n\0", Frame("SEND", {"a": ":\\n"})),
        (b"CONNECT\na:b:\\t\n\n\0", Frame("CONNECT", {"a": "b:\\t"})),
        (b"SEND\ncontent-length:1\n\n\0\0", Frame("SEND", {"content-length": "1"}, b"\0")),
    ],
)
def test_decoder_follows_specification(data, frame):
    assert decode_stream(data) == [frame]


@pytest.mark.parametrize(
    "head", [b"a:\\t", b"a:\\", b":x", b"content-length:-1", b"content-length:1", b"a:\xff"]
)
def test_malformed_frame_is_rejected(head):
    assert decode_stream(b"SEND\n" + head + b"\n\nxy\0") == [DisconnectReason.BAD_FRAME]


def test_size_and_headers_are_limited_exactly():
    body = b"x" * (MAX_FRAME_BYTES - len(b"SEND\n\n\0"))
    assert decode_stream(b"SEND\n\n" + body + b"\0") == [Frame("SEND", {}, body)]
    assert decode_stream(b"SEND\n\n" + body + b"x") == [DisconnectReason.FRAME_TOO_LARGE]
    assert decode_stream(b"SEND" + b"\na:b" * MAX_HEADERS + b"\n\n\0") == [Frame("SEND", {"a": "b"})]
    assert decode_stream(b"SEND" + b"\na:b" * (MAX_HEADERS + 1) + b"\n\n\0") == [
        DisconnectReason.FRAME_TOO_LARGE
    ]
