"""The console, the demo and the other pages, on an installation with n rows of every kind."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from bench.checks import assert_equal
from bench.endpoints.case import Case
from bench.endpoints.channels import start_with_channels
from bench.endpoints.commands import build_command_case
from bench.endpoints.events import schedule_events
from bench.sampling import Samples
from bench.systems.seeding import seed_group
from bench.systems.tidings import Tidings
from bench.workload import get_user_ids
from tidings.channels.email.unsubscribe import UnsubscribeRequest, UnsubscribeTokens
from tidings.db.database import Database
from tidings.domain import Recipient

# No delivery falls due during the cases.
CATALOG = '[channels.email]\nfrom = "no-reply@shop.example"\nafter = "1d"\n'
_SEED_HISTORY = (
    """update tidings.channel_deliveries set state = 'failed', run_at = null, finished_at = now(), attempts = 8,
        reason = 'HTTP 500' where id %% 3 = 0""",
    "update tidings.channel_deliveries set attempts = 1, reason = 'HTTP 500' where id %% 3 = 1",
    """insert into tidings.channel_suspensions (channel, url_hash, failure, ends_at)
        values ('email', sha256(''), 'refused', now() + interval '1 day')""",
    """insert into tidings.audit_log (principal, action, subject)
        select 'api', 'export', 'user:' || n from generate_series(1, %(count)s::int) n""",
    # One row per minute and delay bucket, over a week.
    """insert into tidings.ending_counts (minute, ending, bucket, events, seconds)
        select date_trunc('minute', now()) - (1 + n %% 10080) * interval '1 minute', 'delivered', 30 + n / 10080, 9, 1
        from generate_series(1, %(count)s::int) n on conflict do nothing""",
    # One row per day and type, over 400 days.
    """insert into tidings.notification_counts (unit, starts_at, channel, type, delivered, read, acted, muted, failed)
        select 'day', date_trunc('day', now(), 'UTC') - (1 + n %% 400) * interval '1 day', 'in_app', 'T' || n / 400,
            9, 5, 1, 1, 0
        from generate_series(1, %(count)s::int) n on conflict do nothing""",
)
_REJECTED_SQL = "select count(*) from tidings.events where state = 'rejected'"
_DRAFT = {"to.kind": "user", "to.id": "2", "args.message": "Maintenance"}


@contextlib.asynccontextmanager
async def _start_with_history(system: Tidings, count: int) -> AsyncIterator[None]:
    """User 1 has n events, and the event `wide` has n recipients. Another n are scheduled, and n rejected."""
    async with start_with_channels(system, CATALOG, get_user_ids(1)):
        await system.store_backlog(system.workload.generate_events(count, [1]))
        seed_group(system.db, "topic", "all", "user", get_user_ids(count))
        event = {
            "type": "LISTING_APPROVED",
            "to": {"kind": "topic", "id": "all"},
            "args": {"listing_title": "Sofa"},
        }
        await system.publish_all([event | {"event_id": "wide", "ref": {"type": "LISTING", "id": "wide"}}])
        await schedule_events(system, count)
        system.commit_events(
            {"event_id": f"bad-{index}", "type": "UNKNOWN", "to": {"kind": "user", "id": 2}}
            for index in range(count)
        )
        await system.wait_until_drained()
        for statement in _SEED_HISTORY:
            system.db.execute(statement, {"count": count})
        system.db.execute("vacuum analyze")
        yield


@contextlib.asynccontextmanager
async def _start_with_backlog(system: Tidings, count: int) -> AsyncIterator[None]:
    system.restart_empty()
    system.fill_outbox(count)
    yield


def _format_path(system: Tidings, path: str) -> str:
    """`path` may contain {token} (to unsubscribe user 1) and {notification} (one of that user's)."""
    if "{token}" not in path:
        return path.format(notification=system.query_scalar("select min(id) from tidings.notifications"))
    with contextlib.closing(Database(system.settings)) as db, db.connect() as conn:
        request = UnsubscribeRequest(Recipient("user", "1"), "en", datetime.now(UTC))
        return path.format(token=UnsubscribeTokens(conn).create_token(request))


def build_page_case(
    name: str, path: str, expected_text: str, form: dict[str, str] | None = None, effect_sql: str = ""
) -> Case:
    """A `form` is posted, and the time includes the page after it. The value of `effect_sql` must change."""

    async def measure_samples(system: Tidings, _: int) -> Samples:
        formatted_path = _format_path(system, path)
        if not effect_sql:
            await system.fetch_page(formatted_path, form)  # compiles the template
        while True:
            previous_value = effect_sql and system.query_scalar(effect_sql)
            response = await system.fetch_page(formatted_path, form)
            assert_equal(
                expected_text.encode() in response.body.lower(), True, f"{expected_text!r} in the page"
            )
            if effect_sql:
                assert_equal(system.query_scalar(effect_sql) != previous_value, True, "an effect")
            yield (response.seconds,)

    description = f"`{'GET' if form is None else 'POST'} {path}`"
    return Case(
        name, description, measure_samples, "backlog_size", once=bool(effect_sql), setup=_start_with_history
    )


def _build_backlog_case(name: str, *arguments: Any) -> Case:
    case = build_page_case(f"{name}-backlog", *arguments)
    return replace(case, description=f"{case.description}, with n in the outbox", setup=_start_with_backlog)


def _measure_first_paint(system: Tidings, unread_count: int, opens_panel: bool) -> float:
    """Return the seconds from navigation until the bell has its count, or until the panel has its items."""
    from tests.support.browser import launch_browser

    token = system.build_auth_headers(1)["Authorization"].removeprefix("Bearer ")
    url = f"http://127.0.0.1:{system.port}/host-page"
    html = f'<script type="module" src="/widget/tidings.js"></script><tidings-inbox token="{token}"></tidings-inbox>'
    with launch_browser() as browser:
        page = browser.new_page()
        page.route(url, lambda route: route.fulfill(content_type="text/html", body=html))
        page.goto(url, wait_until="commit")
        root = "document.querySelector('tidings-inbox')?.shadowRoot"
        seconds = page.wait_for_function(
            f"{root}?.querySelector('.badge') && performance.now() / 1000"
        ).json_value()
        assert_equal(
            page.text_content(".badge"), "99+" if unread_count > 99 else str(unread_count), "the badge"
        )
        if opens_panel:
            started = page.evaluate("document.querySelector('tidings-inbox').open = true; performance.now()")
            has_items = f"{root}.querySelectorAll('li').length >= 20"
            seconds = page.wait_for_function(
                f"{has_items} && (performance.now() - {started}) / 1000"
            ).json_value()
    return seconds


def _build_widget_case(name: str, description: str, opens_panel: bool) -> Case:
    async def measure_once(system: Tidings, _: int) -> float:
        unread_count = await system.fetch_unread_count(1)
        return await asyncio.to_thread(_measure_first_paint, system, unread_count, opens_panel)

    return Case(name, description, measure_once, "backlog_size", once=opens_panel, setup=_start_with_history)


def _build_command_case(name: str, command_line: str, expected_text: str) -> Case:
    case = build_command_case(command_line, expected_text)
    return replace(case, name=name, large="backlog_size", setup=_start_with_history)


_OVERVIEW = ("ops", "/ops/", "throughput")
_PENDING = ("ops-pending", "/ops/events?state=pending", "pending events")
_SEARCH = ("ops-search", "/ops/search?q=unknown", "nothing matches")
_RECIPIENT = ("ops-recipient", "/ops/recipient?kind=user&id=1", "recipient user:1")
_METRICS = ("metrics", "/ops/metrics", "tidings_")
_PAGES = (
    ("healthz", "/healthz", "{"),
    ("readyz", "/readyz", "{"),
    ("openapi", "/openapi.json", "/api/v1/events"),
    ("docs", "/docs", "swagger"),
    ("docs-asset", "/docs/assets/swagger-ui.css", "swagger"),
    ("widget-script", "/widget/tidings.js", "tidings-inbox"),
    _OVERVIEW,
    ("ops-week", "/ops/?span=week", "throughput"),
    ("ops-style", "/ops/static/ops.css", "color"),
    ("ops-events", "/ops/events?state=rejected", "bad-"),
    ("ops-events-filter", "/ops/events?state=rejected&reason=absent", "rejected events"),
    _PENDING,
    ("ops-scheduled", "/ops/events?state=scheduled", "next run"),
    _SEARCH,
    ("ops-search-match", "/ops/search?q=wide", "listing:wide"),
    ("ops-explain", "/ops/explain?event_id=wide", "delivered to the inbox"),
    _RECIPIENT,
    ("ops-show-text", "/ops/recipient?kind=user&id=1&notification={notification}", "recipient user:1", {}),
    ("ops-reference", "/ops/reference?type=LISTING&id=wide", "user:1"),
    ("ops-statistics", "/ops/statistics", "read rate"),
    ("ops-statistics-year", "/ops/statistics?span=year", "read rate"),
    ("ops-send", "/ops/send", "send a notification"),
    ("ops-preview", "/ops/send", "maintenance", _DRAFT),
    ("ops-catalog", "/ops/catalog", "previews"),
    ("ops-audit", "/ops/audit", "export"),
    ("ops-channels", "/ops/channels", "http 500"),
    _METRICS,
    ("rq-dashboard", "/ops/rq/", "queues"),
    ("demo", "/demo/", "tidings-inbox"),
    ("demo-script", "/demo/static/demo.js", "fetch"),
    ("demo-start", "/demo/start", "demo-seller", {}),
    ("demo-press", "/demo/press/crowd", "demo-seller", {}),
    ("demo-token", "/demo/token/seller", "token"),
    ("demo-email", "/demo/email", "<html"),
    ("unsubscribe-page", "/unsubscribe/{token}", "<form"),
)
# These follow the others, because they consume the seeded rows.
_FORMS = (
    ("unsubscribe", "/unsubscribe/{token}", "<h1", {},
     "select channel_preferences from tidings.inboxes where recipient_id = '1'"),
    ("ops-confirm", "/ops/send?step=confirm", "sent-1", _DRAFT | {"event_id": "sent-1"},
     "select count(*) from tidings.audit_log where action = 'send'"),
    ("ops-retry", "/ops/channels/retry?channel=email&state=failed", "queued for", {},
     "select count(*) from tidings.channel_deliveries where state = 'failed'"),
    ("ops-resume", "/ops/channels/resume?channel=email", "channels", {},
     "select count(*) from tidings.channel_suspensions"),
    ("ops-withdraw", "/ops/withdraw?event_id=wide", "was withdrawn", {},
     "select count(*) from tidings.notifications where ref_id = 'wide'"),
    ("replay", "/api/v1/events/bad-0/replay", '"replayed":1', {},
     "select finished_at from tidings.events where event_id = 'bad-0'"),
    ("ops-dismiss", "/ops/dismiss?state=rejected&event_id=bad-1", "dismissed: 1", {}, _REJECTED_SQL),
    ("ops-replay-all", "/ops/replay?state=rejected&all=1", "replayed", {},
     "select count(*) from tidings.audit_log where action = 'replay'"),
)  # fmt: skip

CASES = (
    *(build_page_case(*page) for page in _PAGES),
    _build_widget_case("widget-bell", "navigation to the bell's count, in Chromium", opens_panel=False),
    _build_widget_case("widget-panel", "opening the panel, to its first items", opens_panel=True),
    _build_command_case("doctor", "doctor", "redis"),
    _build_command_case("explain", "explain --to user:1", "delivered"),
    _build_command_case("explain-event", "explain --event-id wide", "delivered"),
    _build_command_case("migrate", "migrate", "catalog"),
    _build_command_case("cleanup", "cleanup", "delet"),
    *(build_page_case(*form) for form in _FORMS),
    *(_build_backlog_case(*page) for page in (_OVERVIEW, _PENDING, _SEARCH, _RECIPIENT, _METRICS)),
)
