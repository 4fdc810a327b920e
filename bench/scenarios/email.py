"""E-mail throughput: one message with a text and an HTML part for each event, to a local SMTP server."""

import asyncio
import time
from collections.abc import Sequence
from email import message_from_bytes, policy
from functools import partial

from bench.checks import assert_equal, wait_until
from bench.config import Sizes
from bench.load.http import HOST
from bench.load.smtp import serve_smtp
from bench.sampling import Samples
from bench.systems.django import Django
from bench.systems.tidings import Tidings, build_envelope
from bench.workload import Event, get_user_ids
from tidings.channels.content import Content, Item
from tidings.channels.email.layout import Layout, LayoutInput
from tidings.channels.labels import get_labels

CATALOG = '[channels.email]\nfrom = "Shop <no-reply@shop.example>"\non = "delivered"\n'
TIMEOUT_SECONDS = 600

_SEED_CONTACTS = """
    insert into tidings.recipients (kind, id, email, locale, timezone)
    select 'user', n, 'user' || n || '@example.com', (array['en', 'vi', 'en-GB', 'zh'])[1 + n %% 4],
           (array['Europe/London', 'Asia/Ho_Chi_Minh', 'America/New_York'])[1 + n %% 3]
    from generate_series(1, %s) n"""


async def measure_email(system: Tidings | Django, sizes: Sizes) -> Samples:
    is_django = isinstance(system, Django)
    event_count = sizes.django_email_count if is_django else sizes.email_count
    async with serve_smtp() as (port, messages):
        if is_django:
            send_emails = partial(asyncio.to_thread, system.send_emails, port, _build_django_template())
        else:
            _configure_tidings(system, port, sizes.inbox_count)
            send_emails = partial(_publish_and_wait, system, messages)
        while True:
            messages.clear()
            events = system.workload.generate_events(event_count, get_user_ids(sizes.inbox_count))
            seconds = await send_emails(events)
            _verify_messages(messages, events)
            yield (event_count / seconds,)


def _configure_tidings(system: Tidings, port: int, user_count: int) -> None:
    (catalog_path := system.environment.directory / "email.toml").write_text(CATALOG)
    system.restart_empty(
        TIDINGS_CATALOG=f"marketplace,{catalog_path}",
        TIDINGS_SMTP_URL=f"smtp://{HOST}:{port}",
        TIDINGS_APP_URL="https://shop.example",
    )
    system.db.execute(_SEED_CONTACTS, [user_count])


async def _publish_and_wait(system: Tidings, messages: list[bytes], events: Sequence[Event]) -> float:
    system.commit_events(map(build_envelope, events))
    started = time.perf_counter()
    await wait_until(lambda: len(messages) >= len(events), "all e-mails", TIMEOUT_SECONDS)
    return time.perf_counter() - started


def _build_django_template() -> str:
    """Tidings' default layout with its CSS already inlined, so that both systems send the same HTML."""
    item = Item("{{ title }}", "{{ text }}", "{{ url }}", (), "", "Update", "{{ time }}", {}, is_mutable=True)
    content = Content(item.title, (item,), 0, get_labels("en", "en"))
    return Layout().render_html(LayoutInput(content, "Shop", "{{ address }}", None, "", "{{ url }}"))


def _verify_messages(messages: Sequence[bytes], events: Sequence[Event]) -> None:
    assert_equal(len(messages), len(events), "e-mails")
    texts_by_address: dict[str, list[str]] = {}
    for data in messages:
        email = message_from_bytes(data.replace(b"\r\n..", b"\r\n."), policy=policy.default)
        text_part, html_part = email.iter_parts()
        assert_equal(html_part.get_content_type(), "text/html", "the type of the second part")
        texts_by_address.setdefault(email["To"], []).append(text_part.get_content())
    missing_refs = [
        event.ref
        for event in events
        if not any(
            event.expected_text in text for text in texts_by_address.get(f"user{event.user}@example.com", ())
        )
    ]
    assert_equal(missing_refs, [], "events without an e-mail")
