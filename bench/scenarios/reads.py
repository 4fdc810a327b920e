"""Read throughput, distributed over many users and their tokens."""

import itertools
from collections.abc import Callable, Sequence

from bench.checks import assert_equal
from bench.config import CLIENT_COUNT, PAGE_SIZE, SMALL_INBOX_SIZE, Sizes
from bench.load.http import Request, Response, send_requests
from bench.sampling import Samples
from bench.systems.base import InboxSystem
from bench.workload import get_user_ids

LARGE_INBOX_COUNT = 2


async def measure_request_rate(
    port: int, requests: Sequence[Request], verify_response: Callable[[Response], None], seconds: float
) -> Samples:
    """Yield responses per second, after a warm-up. Each distinct response is verified after timing."""
    request_cycle = itertools.cycle(requests)
    await send_requests(port, request_cycle, CLIENT_COUNT, seconds / 4)
    while True:
        result = await send_requests(port, request_cycle, CLIENT_COUNT, seconds)
        for response in {
            (response.context, response.body): response for response in result.responses
        }.values():
            verify_response(response)
        yield (result.rate,)


def verify_page(system: InboxSystem, response: Response, offset: int = 0) -> None:
    page = system.parse_page(response.parse_json())
    expected = [f"{response.context}-{offset + rank}" for rank in range(1, PAGE_SIZE + 1)]
    assert_equal([notification.ref for notification in page], expected, "the page")
    assert_equal(
        [notification for notification in page if not notification.text.strip()], [], "items without text"
    )


def _measure_counts(system: InboxSystem, users: range, inbox_size: int, seconds: float) -> Samples:
    def verify_response(response: Response) -> None:
        assert_equal(system.parse_count(response.parse_json()), inbox_size, "the unread count")

    system.create_users(len(users))
    system.seed_inboxes(users, inbox_size)
    return measure_request_rate(
        system.port, [system.build_count_request(user) for user in users], verify_response, seconds
    )


def measure_small_count(system: InboxSystem, sizes: Sizes) -> Samples:
    return _measure_counts(system, get_user_ids(sizes.reader_count), SMALL_INBOX_SIZE, sizes.sample_seconds)


def measure_large_count(system: InboxSystem, sizes: Sizes) -> Samples:
    return _measure_counts(
        system, get_user_ids(LARGE_INBOX_COUNT), sizes.large_inbox_size, sizes.sample_seconds
    )


def measure_first_page(system: InboxSystem, sizes: Sizes) -> Samples:
    users = get_user_ids(sizes.reader_count)
    system.create_users(len(users))
    system.seed_inboxes(users, SMALL_INBOX_SIZE)
    requests = [system.build_list_request(user) for user in users]
    return measure_request_rate(
        system.port, requests, lambda response: verify_page(system, response), sizes.sample_seconds
    )
