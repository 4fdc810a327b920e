"""Messages by each channel, to receivers that the cases run on the loopback address."""

import asyncio
import base64
import contextlib
import re
import secrets
import ssl
import time
from collections.abc import AsyncIterator
from functools import partial

from bench.checks import assert_equal, wait_until
from bench.endpoints.case import Case, skip_restart
from bench.endpoints.commands import measure_command
from bench.endpoints.content import generate_push_keys
from bench.load.http import HOST, TIMEOUT
from bench.load.smtp import serve_smtp
from bench.sampling import Samples
from bench.systems.tidings import Tidings
from bench.workload import allocate_ids
from tests.support.certificates import create_certificate

EMAIL = '[channels.email]\nfrom = "no-reply@shop.example"\non = "delivered"\n'
WEBHOOK = '[webhooks.bench]\nurl = "http://{origin}/"\nsecret_env = "BENCH_WEBHOOK_SECRET"\n'
DIGEST_SIZE = 3
_SEED_CONTACTS = """
    insert into tidings.recipients (kind, id, email, chat_url)
    select 'user', n, 'user' || n || '@example.com', 'json://' || %s || '/' || n
    from generate_series(%s::int, %s::int) n"""
_SEED_SUBSCRIPTIONS = """
    insert into tidings.push_subscriptions (endpoint, recipient_kind, recipient_id, p256dh, auth, tenants)
    select 'https://' || %(origin)s || '/' || id, kind, id, %(p256dh)s, %(auth)s, '{}' from tidings.recipients"""
_SENT_COUNT_SQL = "select count(*) from tidings.channel_deliveries where state = 'sent' and type is not null"


async def _accept_requests(
    messages: list[bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
        while True:
            header_block = (await reader.readuntil(b"\r\n\r\n")).lower()
            [length] = re.findall(rb"\ncontent-length: *(\d+)", header_block)
            messages.append(header_block + await reader.readexactly(int(length)))
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


@contextlib.asynccontextmanager
async def start_with_channels(system: Tidings, catalog: str, users: range) -> AsyncIterator[list[bytes]]:
    """Restart with `catalog`, give `users` every kind of address, and yield the list of received messages."""
    certificate, key = create_certificate(system.environment.directory)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    async with serve_smtp() as (smtp_port, messages), contextlib.AsyncExitStack() as stack:
        origins = []
        for context in (None, tls):
            receiver = await asyncio.start_server(partial(_accept_requests, messages), HOST, 0, ssl=context)
            stack.callback(receiver.close_clients)
            stack.callback(receiver.close)
            origins.append(f"{HOST}:{receiver.sockets[0].getsockname()[1]}")
        origin, tls_origin = origins
        (path := system.environment.directory / "channels.toml").write_text(catalog.format(origin=origin))
        system.restart_empty(
            TIDINGS_CATALOG=f"marketplace,backoffice,demo,{path}",
            TIDINGS_DEMO="on",
            TIDINGS_SMTP_URL=f"smtp://{HOST}:{smtp_port}",
            TIDINGS_WEB_PUSH_HOSTS=tls_origin,
            SSL_CERT_FILE=str(certificate),
            BENCH_WEBHOOK_SECRET="whsec_" + base64.b64encode(secrets.token_bytes(32)).decode(),
        )
        system.db.execute(_SEED_CONTACTS, [origin, users[0], users[-1]])
        system.db.execute(_SEED_SUBSCRIPTIONS, {"origin": tls_origin, **generate_push_keys()})
        yield messages
        await asyncio.to_thread(system.server.stop)


def build_channel_case(
    name: str, description: str, catalog: str, marker: bytes, events_per_user: int = 1
) -> Case:
    """Each of n users receives one message, which contains `marker`."""

    async def measure_once(system: Tidings, count: int) -> float:
        users = allocate_ids(count)
        async with start_with_channels(system, catalog, users) as messages:
            events = [system.workload.generate_event(user) for user in users for _ in range(events_per_user)]
            started = time.perf_counter()
            await system.store_backlog(events)
            await wait_until(lambda: len(messages) >= count, f"{count} messages", TIMEOUT)
            seconds = time.perf_counter() - started
            await wait_until(
                lambda: system.query_scalar(_SENT_COUNT_SQL) == len(events), "the sent deliveries"
            )
            assert_equal(sum(marker in message for message in set(messages)), count, "distinct messages")
        return seconds

    return Case(name, description, measure_once, "message_count", setup=skip_restart, once=True)


async def _measure_test_message(system: Tidings, _: int) -> Samples:
    [user] = users = allocate_ids(1)
    async with start_with_channels(system, EMAIL, users) as messages:
        while True:
            messages.clear()
            argv = ("channels", "test", "email", "--to", f"user:{user}")
            seconds, _ = await asyncio.to_thread(measure_command, system, *argv)
            assert_equal(len(messages), 1, "test messages")
            yield (seconds,)


CASES = (
    build_channel_case("email", "n events to n e-mails", EMAIL, b"text/html"),
    build_channel_case(
        "digest",
        f"{DIGEST_SIZE}n events to n e-mails, with a digest of 2 s",
        EMAIL + 'digest = "2s"\n',
        b"text/html",
        DIGEST_SIZE,
    ),
    build_channel_case("web-push", "n events to n push messages", "[channels.web_push]", b"aes128gcm"),
    build_channel_case("chat", "n events to n chat messages", "[channels.chat]", b'"title"'),
    build_channel_case("webhook-delivered", "n events to n calls", WEBHOOK, b"webhook-signature: v1,"),
    build_channel_case(
        "webhook-unread",
        "n events to n calls, if unread after 1 s",
        WEBHOOK + 'on = "unread"\nafter = "1s"',
        b"webhook-signature: v1,",
    ),
    Case("channels-test", "`tidings channels test email`", _measure_test_message, None, setup=skip_restart),
)
