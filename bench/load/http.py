"""HTTP/1.1 clients that send prebuilt requests and store the responses, for validation after timing."""

import asyncio
import re
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from bench.checks import BenchError, run_concurrently

HOST = "127.0.0.1"
TIMEOUT = 600  # seconds
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)")


class Request(NamedTuple):
    encoded: bytes
    context: Any = None  # passed to the Response, for its validation


class Response(NamedTuple):
    context: Any
    body: bytes
    sent_at: float
    seconds: float

    def parse_json(self) -> Any:
        return msgspec.json.decode(self.body) if self.body else None


@dataclass
class LoadResult:
    responses: list[Response] = field(default_factory=list)
    started: float = 0
    seconds: float = 0

    @property
    def rate(self) -> float:
        return len(self.responses) / self.seconds

    @property
    def median_seconds(self) -> float:
        return statistics.median(response.seconds for response in self.responses)


def build_request(
    method: str, path: str, headers: Mapping[str, str], body: object = None, context: Any = None
) -> Request:
    content = b"" if body is None else msgspec.json.encode(body)
    lines = [
        f"{method} {path} HTTP/1.1",
        f"Host: {HOST}",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    if content:
        lines.append("Content-Type: application/json")
    if method != "GET":
        lines.append(f"Content-Length: {len(content)}")
    return Request("\r\n".join([*lines, "", ""]).encode() + content, context)


class _Connection(asyncio.Protocol):
    """One request at a time, each response framed by its Content-Length."""

    def __init__(self) -> None:
        self.buffer = b""
        self.pending: asyncio.Future[tuple[int, bytes]] | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def send_request(self, encoded: bytes) -> asyncio.Future[tuple[int, bytes]]:
        self.pending = asyncio.get_running_loop().create_future()
        self.transport.write(encoded)
        return self.pending

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        header_block, separator, body = self.buffer.partition(b"\r\n\r\n")
        header_block = header_block.lower()
        length = _CONTENT_LENGTH.search(header_block)
        if not separator or (length and len(body) < int(length[1])):
            return
        self.buffer = b""
        if b"\r\nconnection: close" in header_block:
            self.transport.close()
        if self.pending and not self.pending.done():
            self.pending.set_result((int(header_block[9:12]), body))

    def connection_lost(self, exc: Exception | None) -> None:
        if self.pending and not self.pending.done():
            self.pending.set_exception(BenchError(f"no response: {exc or 'connection closed'}"))


async def send_requests(
    port: int,
    requests: Iterable[Request],
    client_count: int = 1,
    seconds: float = TIMEOUT,
    after_each: Callable[[], Awaitable[None]] | None = None,
    send_offsets: Iterable[float] = (),
) -> LoadResult:
    """Send until `requests` is exhausted or `seconds` elapse. Raise BenchError for a status other than 2xx.

    `send_offsets` makes the load an open loop: each request is due that many seconds after the start, and one that
    finds no free client is timed from then.
    """
    loop, request_iterator, offset_iterator = asyncio.get_running_loop(), iter(requests), iter(send_offsets)
    result = LoadResult(started=time.perf_counter())

    async def run_client() -> None:
        connection = None
        try:
            while time.perf_counter() < result.started + seconds and (
                next_request := next(request_iterator, None)
            ):
                offset = next(offset_iterator, None)
                if not connection or connection.transport.is_closing():
                    _, connection = await loop.create_connection(_Connection, HOST, port)
                sent_at = time.perf_counter()
                if offset is not None and (sent_at := result.started + offset) > time.perf_counter():
                    await asyncio.sleep(sent_at - time.perf_counter())
                    sent_at = time.perf_counter()
                status, body = await connection.send_request(next_request.encoded)
                result.responses.append(
                    Response(next_request.context, body, sent_at, time.perf_counter() - sent_at)
                )
                if not 200 <= status < 300:
                    request_line = next_request.encoded.partition(b" HTTP/")[0].decode()
                    raise BenchError(
                        f"{request_line} returned {status}: {body[:300].decode(errors='replace')}"
                    )
                if after_each:
                    await after_each()
        finally:
            if connection:
                connection.transport.close()

    await run_concurrently([run_client() for _ in range(client_count)], seconds + TIMEOUT)
    result.seconds = time.perf_counter() - result.started
    return result
