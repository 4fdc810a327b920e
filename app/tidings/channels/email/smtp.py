"""An SMTP connection that is reused between messages, with one deadline for each message."""

import io
import smtplib
import socket
import ssl
import time
from collections.abc import Buffer, Callable
from contextlib import suppress
from functools import cache, partial
from typing import override

from tidings.channels.email.replies import Stage, classify_error, classify_reply
from tidings.channels.email.smtp_url import SmtpServer, TlsMode
from tidings.channels.interface import SendResult, SendStatus

MAX_REPLY_BYTES = 64 * 1024
# A firewall may drop an idle connection silently, and the next message would then wait for its whole timeout.
MAX_IDLE_SECONDS = 30


def create_ssl_context(server: SmtpServer) -> ssl.SSLContext:
    """smtplib's own default verifies nothing."""
    if server.tls_mode == TlsMode.VERIFIED:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@cache
def _get_local_hostname() -> str:
    """Cached, because smtplib would query DNS for each connection."""
    return smtplib.SMTP().local_hostname


class _ReplyReader(io.RawIOBase):
    """A socket's timeout applies to each read, so a server that sends a reply slowly would never reach it."""

    def __init__(self, client: _Client) -> None:
        self._client = client

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Buffer) -> int:
        byte_count = self._client.apply_deadline().recv_into(buffer)
        self._client.reply_bytes += byte_count
        if self._client.reply_bytes > MAX_REPLY_BYTES:
            raise ConnectionAbortedError
        return byte_count


class _Client(smtplib.SMTP):
    deadline = 0.0
    reply_bytes = 0
    implicit_tls_context: ssl.SSLContext | None = None

    def __init__(self, server: SmtpServer) -> None:
        super().__init__(local_hostname=_get_local_hostname(), timeout=server.timeout_seconds)
        self.host = server.host

    def apply_deadline(self) -> socket.socket:
        if self.sock is None:
            raise ConnectionAbortedError
        if (remaining_seconds := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self.sock.settimeout(remaining_seconds)
        return self.sock

    @override
    def getreply(self) -> tuple[int, bytes]:
        if self.file is None:  # a new socket
            if (
                self.implicit_tls_context
            ):  # here and not by SMTP_SSL, so that the deadline includes the handshake
                self.sock = self.implicit_tls_context.wrap_socket(
                    self.apply_deadline(), server_hostname=self.host
                )
            self.file = io.BufferedReader(_ReplyReader(self))
        self.reply_bytes = 0
        return super().getreply()


class _UnsupportedError(smtplib.SMTPException):
    """The server lacks an extension. The message is safe to log."""


class SmtpConnection:
    """For one thread at a time, except `abort_message`. It connects on first use."""

    def __init__(self, server: SmtpServer, ssl_context: ssl.SSLContext) -> None:
        self._server = server
        self._ssl_context = ssl_context
        self._client = _Client(server)
        self._stage = Stage.CONNECT
        self._last_sent_at = 0.0

    def send_mail(self, sender: str, recipient: str, data: bytes) -> SendResult:
        """The addresses are results of `encode_email_address`, and the lines of `data` end with CRLF."""
        if time.monotonic() - self._last_sent_at > MAX_IDLE_SECONDS:
            self.close()
        result = self._run_commands(partial(self._send_transaction, sender, recipient, data), recipient)
        self._last_sent_at = time.monotonic()
        return result

    def verify_sender(self, sender: str) -> SendResult:
        """Connect, authenticate and send MAIL FROM, but no message."""

        def send_commands() -> SendResult:
            self._open_connection()
            self._send_envelope({Stage.MAIL: f"MAIL FROM:<{sender}>\r\n"})
            self._client.quit()
            return SendResult()

        return self._run_commands(send_commands, sender)

    def abort_message(self) -> None:
        self._client.deadline = 0
        if sock := self._client.sock:
            with suppress(OSError):
                # SSLSocket.shutdown would remove the TLS layer while the other thread uses it.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def close(self) -> None:
        if sock := self._client.sock:
            with suppress(OSError):
                sock.setblocking(False)
                sock.send(b"QUIT\r\n")
        self._client.close()

    def _run_commands(self, send_commands: Callable[[], SendResult], address: str) -> SendResult:
        self._client.deadline = time.monotonic() + self._server.timeout_seconds
        try:
            return send_commands()
        except smtplib.SMTPResponseException as error:
            text = error.smtp_error
            text = text.decode(errors="replace") if isinstance(text, bytes) else text
            self._reset_transaction(error.smtp_code)
            return classify_reply(self._stage, error.smtp_code, text, address)
        except (OSError, ValueError) as error:  # SMTPException is an OSError
            self._client.close()
            return classify_error(self._stage, _describe_error(error))

    def _send_transaction(self, sender: str, recipient: str, data: bytes) -> SendResult:
        parameters = "" if recipient.isascii() else " SMTPUTF8 BODY=8BITMIME"  # RFC 6531
        commands = {
            Stage.MAIL: f"MAIL FROM:<{sender}>{parameters}\r\n",
            Stage.RCPT: f"RCPT TO:<{recipient}>\r\n",
            Stage.DATA: "DATA\r\n",
        }
        is_reused = self._client.sock is not None
        if not is_reused:
            self._open_connection()
        if parameters and not self._client.has_extn("smtputf8"):
            return SendResult(
                SendStatus.FAILED, "the address needs SMTPUTF8, which the server does not offer"
            )
        try:
            self._send_envelope(commands)
        except OSError:
            if not (is_reused and self._stage == Stage.MAIL):
                raise
            # Servers end a connection that is idle or has carried many messages.
            self._client.close()
            return self._send_transaction(sender, recipient, data)
        self._client.send(data.replace(b"\r\n.", b"\r\n..") + b".\r\n")
        _require_success(self._client.getreply())
        return SendResult()

    def _send_envelope(self, commands: dict[Stage, str]) -> None:
        """With PIPELINING (RFC 2920), the commands take one round trip."""
        client, self._stage = self._client, Stage.MAIL
        client.apply_deadline()
        if is_pipelined := client.has_extn("pipelining"):
            client.send("".join(commands.values()).encode())
        for stage, command in commands.items():
            self._stage = stage
            if not is_pipelined:
                client.send(command.encode())
            code, text = client.getreply()
            if code == 354 if stage == Stage.DATA else 200 <= code < 300:
                continue
            if is_pipelined and stage == Stage.RCPT:
                with suppress(OSError):
                    if client.getreply()[0] == 354:  # the server would parse RSET as message data
                        client.close()
            raise smtplib.SMTPResponseException(code, text)

    def _open_connection(self) -> None:
        server, deadline = self._server, self._client.deadline
        self._client.close()
        if (remaining_seconds := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        client = self._client = _Client(server)
        client.deadline, client.timeout = deadline, remaining_seconds
        client.implicit_tls_context = self._ssl_context if server.has_implicit_tls else None
        self._stage = Stage.CONNECT
        _require_success(client.connect(server.host, server.port))
        client.ehlo_or_helo_if_needed()
        if not server.has_implicit_tls and server.tls_mode != TlsMode.OFF:
            self._stage = Stage.STARTTLS
            if client.has_extn("starttls"):
                client.starttls(context=self._ssl_context)
                client.ehlo_or_helo_if_needed()
            elif server.tls_mode != TlsMode.OPTIONAL:
                raise _UnsupportedError("the server does not offer TLS")
        if server.user:
            self._stage = Stage.AUTH
            if not client.has_extn("auth"):
                raise _UnsupportedError("the server does not offer authentication")
            client.login(server.user, server.password)

    def _reset_transaction(self, reply_code: int) -> None:
        """Keep the connection if the server rejected only this message."""
        if self._stage in (Stage.RCPT, Stage.DATA) and reply_code != 421:
            with suppress(OSError):
                _require_success(self._client.rset())
                return
        self.close()


def _require_success(reply: tuple[int, bytes]) -> None:
    if not 200 <= reply[0] < 300:
        raise smtplib.SMTPResponseException(*reply)


def _describe_error(error: BaseException) -> str:
    if isinstance(error, smtplib.SMTPServerDisconnected):  # smtplib converts socket errors to this
        error = error.__context__ or error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"certificate verification failed ({error.verify_message})"
    return str(error) if isinstance(error, _UnsupportedError) else type(error).__name__
