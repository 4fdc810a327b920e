"""A TCP proxy that can discard its connections' traffic without closing them, as a NAT or a firewall does."""

import socket
import threading
from contextlib import suppress

from tidings.devstack.ports import LOOPBACK


class Proxy:
    def __init__(self, target_port: int) -> None:
        self.target_port = target_port  # for new connections
        self._server = socket.create_server((LOOPBACK, 0))
        self.port = self._server.getsockname()[1]
        self._forwarded_clients: set[socket.socket] = set()
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def drop_traffic(self) -> int:
        """Stop forwarding on the open connections, without closing them. Return their number."""
        blackholed, self._forwarded_clients = self._forwarded_clients, set()
        return len(blackholed)

    def close(self) -> None:
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept_connections(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._serve_client, args=[self._server.accept()[0]], daemon=True
                ).start()

    def _serve_client(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection((LOOPBACK, self.target_port)) as server:
            self._forwarded_clients.add(client)
            threading.Thread(target=self._forward_bytes, args=[server, client, client], daemon=True).start()
            self._forward_bytes(client, server, client)
            self._forwarded_clients.discard(client)
            server.shutdown(socket.SHUT_RDWR)

    def _forward_bytes(self, source: socket.socket, sink: socket.socket, client: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if client in self._forwarded_clients:
                    sink.sendall(data)
        if client in self._forwarded_clients:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
