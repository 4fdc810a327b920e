"""Links, data, actions, time zones and push subscriptions in an inbox of n rows."""

import contextlib
import secrets
from collections.abc import AsyncIterator

from bench.checks import assert_equal
from bench.config import SMALL_INBOX_SIZE
from bench.endpoints.case import Case
from bench.endpoints.changes import NAME_PREFIXES, get_write_method
from bench.load.http import send_requests
from bench.sampling import Samples
from bench.systems.tidings import PATHS, Tidings
from tidings.channels.push_keys import format_public_key, load_vapid_key
from tidings.settings import Settings

REQUESTS_PER_SAMPLE = 5
CATALOG = """
[types.review]
category = "SYSTEM"
kinds = ["user", "account", "personal_customer"]
args.project = {}
args.due_at = { type = "datetime" }
link = "/{project}/issues/{id}"
data = ["project"]
actions.approve = { label.en = "Approve" }
actions.decline = { label.en = "Decline" }
actions.view = { label.en = "View", link = "/{project}/changes/{id}" }
title.en = "Review {project} by {due_at}"
"""
CONVERT_TO_REVIEWS_SQL = """
    update tidings.notifications set type = 'review', template_key = 'review', category = 'SYSTEM',
        template_args = jsonb_build_object('project', 'core/api', 'due_at', '2030-01-31T09:00:00Z')
    where recipient_id = %s and split_part(ref_id, '-', 2)::int <= %s"""


@contextlib.asynccontextmanager
async def _start_with_reviews(system: Tidings, size: int) -> AsyncIterator[None]:
    """The newest rows of each kind's shared inbox are reviews."""
    (catalog := system.environment.directory / "content.toml").write_text(CATALOG)
    system.restart_empty(
        TIDINGS_CATALOG=f"marketplace,backoffice,{catalog}", TIDINGS_WEB_PUSH_HOSTS="127.0.0.1"
    )
    for kind in PATHS:
        system.db.execute(
            CONVERT_TO_REVIEWS_SQL, [str(system.get_shared_inbox(kind, size)), SMALL_INBOX_SIZE]
        )
    yield


async def _measure_list(system: Tidings, size: int) -> Samples:
    request = system.build_inbox_request(system.get_shared_inbox("user", size), "?timezone=Asia/Tokyo")
    while True:
        result = await send_requests(system.port, [request] * REQUESTS_PER_SAMPLE)
        for response in result.responses:
            items = response.parse_json()["items"]
            assert_equal(
                {(item["title"], len(item["actions"])) for item in items},
                {("Review core/api by Jan 31, 2030, 6:00\u202fPM", 3)},
                "the titles and action counts",
            )
        yield (result.median_seconds,)


def build_action_case(kind: str) -> Case:
    method = get_write_method(kind)
    query = "select min(id) from tidings.notifications where recipient_id = %s and type = 'review' and not is_read"

    async def measure_once(system: Tidings, size: int) -> float:
        recipient_id = system.get_shared_inbox(kind, size)
        expected = await system.fetch_unread_count(recipient_id, kind) - 1
        path = f"/{system.query_scalar(query, str(recipient_id))}/actions/approve"
        response = await system.call_inbox(recipient_id, path, kind, method)
        assert_equal(await system.fetch_unread_count(recipient_id, kind), expected, "the unread count")
        return response.seconds

    description = f"`{method} {PATHS[kind]}/{{id}}/actions/{{key}}`"
    return Case(f"{NAME_PREFIXES[kind]}action", description, measure_once, setup=_start_with_reviews)


def generate_push_keys() -> dict[str, str]:
    browser_key = format_public_key(load_vapid_key(Settings(vapid_private_key=secrets.token_urlsafe(32))))
    return {"p256dh": browser_key, "auth": secrets.token_urlsafe(16)}


def build_subscription_case(kind: str, name: str, timed_method: str) -> Case:
    """The catalog has no web_push channel, so no message is sent to the endpoint."""

    async def measure_once(system: Tidings, size: int) -> float:
        recipient_id, endpoint = system.get_shared_inbox(kind, size), "https://127.0.0.1/push"
        body, seconds = {"endpoint": endpoint, "keys": generate_push_keys()}, {}
        for method, expected in (("PUT", [endpoint]), ("DELETE", [])):
            write = await system.call_inbox(recipient_id, "/push-subscriptions", kind, method, body)
            read = await system.call_inbox(recipient_id, "/push-subscriptions", kind)
            assert_equal(read.parse_json()["endpoints"], expected, "the endpoints")
            seconds |= {method: write.seconds, "GET": read.seconds}
        return seconds[timed_method]

    description = f"`{timed_method} {PATHS[kind]}/push-subscriptions`"
    return Case(NAME_PREFIXES[kind] + name, description, measure_once, setup=_start_with_reviews)


CASES = (
    *(
        build_subscription_case(kind, *route)
        for kind in PATHS
        for route in (("push-subscribe", "PUT"), ("push-state", "GET"), ("push-unsubscribe", "DELETE"))
    ),
    Case(
        "list-rich",
        f"`GET {PATHS['user']}?timezone=`, with links, data and actions",
        _measure_list,
        setup=_start_with_reviews,
    ),
    *map(build_action_case, PATHS),
)
