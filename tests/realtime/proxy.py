"""A loopback TCP proxy in front of a test's Postgres, which can close connections or drop their data."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class ProxiedConnection:
    def __init__(self, client, server):
        self.sockets = (client, server)
        self.is_dropping = self.is_listener = False
        for source, sink in (self.sockets, self.sockets[::-1]):
            threading.Thread(target=self._forward_data, args=(source, sink), daemon=True).start()

    def _forward_data(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65_536):
                self.is_listener |= b"LISTEN" in data
                if not self.is_dropping:
                    sink.sendall(data)
        if not self.is_dropping:
            self.shutdown()

    def shutdown(self):
        for sock in self.sockets:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, database_url):
        self._port = urlsplit(database_url).port
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = database_url.replace(f":{self._port}/", f":{self._server.getsockname()[1]}/")
        self.connections = []
        self.is_down = False
        self._acceptor = threading.Thread(target=self._accept_connections, daemon=True)
        self._acceptor.start()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._server.accept()
                if self.is_down:
                    client.close()
                else:
                    self.connections.append(
                        ProxiedConnection(client, socket.create_connection(("127.0.0.1", self._port)))
                    )

    def start_outage(self):
        self.is_down = True
        for connection in self.connections:
            connection.shutdown()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._server.close()
        for connection in self.connections:
            connection.shutdown()
            for sock in connection.sockets:
                sock.close()
