"""An SMTP server that accepts every message and only stores it, so that it does not limit the sender."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.load.http import HOST

_END_OF_DATA = b"\r\n.\r\n"
_REPLIES = {
    b"EHLO": b"250-bench\r\n250-PIPELINING\r\n250 8BITMIME\r\n",
    b"DATA": b"354 Continue\r\n",
    b"QUIT": b"221 Bye\r\n",
}


class _SmtpProtocol(asyncio.Protocol):
    def __init__(self, messages: list[bytes]) -> None:
        self._messages, self._buffer, self._is_in_data = messages, b"", False

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        transport.write(b"220 bench\r\n")

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        replies = []
        while (terminator := _END_OF_DATA if self._is_in_data else b"\r\n") in self._buffer:
            content, _, self._buffer = self._buffer.partition(terminator)
            if self._is_in_data:
                self._messages.append(content)
            command = b"" if self._is_in_data else content[:4].upper()
            self._is_in_data = command == b"DATA"
            replies.append(_REPLIES.get(command, b"250 OK\r\n"))
        self._transport.write(b"".join(replies))


@asynccontextmanager
async def serve_smtp() -> AsyncIterator[tuple[int, list[bytes]]]:
    """Yield the port, and the list to which each message is appended."""
    messages: list[bytes] = []
    async with await asyncio.get_running_loop().create_server(
        lambda: _SmtpProtocol(messages), HOST, 0
    ) as server:
        try:
            yield server.sockets[0].getsockname()[1], messages
        finally:
            server.close_clients()
