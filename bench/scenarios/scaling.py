"""Operations whose throughput must not depend on the number of stored notifications."""

from dataclasses import dataclass

from bench.checks import assert_equal
from bench.config import CLIENT_COUNT, SMALL_INBOX_SIZE, Sizes
from bench.load.http import Response, send_requests
from bench.sampling import Samples
from bench.scenarios.reads import measure_request_rate, verify_page
from bench.systems.tidings import Tidings

MAX_REQUESTS_PER_ITERATION = 2_000


@dataclass(frozen=True, slots=True)
class Dataset:
    """Seeded users and accounts with `inbox_size` unread items each. Every scenario restores this state."""

    users: range
    accounts: range
    inbox_size: int


def measure_count(system: Tidings, dataset: Dataset, sizes: Sizes) -> Samples:
    def verify_response(response: Response) -> None:
        assert_equal(response.parse_json()["count"], dataset.inbox_size, "the unread count")

    requests = [system.build_count_request(user) for user in dataset.users]
    return measure_request_rate(system.port, requests, verify_response, sizes.sample_seconds)


def measure_summary(system: Tidings, dataset: Dataset, sizes: Sizes) -> Samples:
    def verify_response(response: Response) -> None:
        category_counts = dict.fromkeys(("approval", "expiry", "sync", "system"), dataset.inbox_size // 4)
        assert_equal(response.parse_json(), {"total": dataset.inbox_size, **category_counts}, "the summary")

    requests = [
        system.build_inbox_request(account, "/unread-summary", "account") for account in dataset.accounts
    ]
    return measure_request_rate(system.port, requests, verify_response, sizes.sample_seconds)


async def measure_cursor_page(system: Tidings, dataset: Dataset, sizes: Sizes) -> Samples:
    requests = []
    for user in dataset.users:
        cursor, offset = await system.fetch_middle_cursor(user, dataset.inbox_size)
        requests.append(system.build_inbox_request(user, f"?cursor={cursor}"))
    async for sample in measure_request_rate(
        system.port, requests, lambda response: verify_page(system, response, offset), sizes.sample_seconds
    ):
        yield sample


async def measure_mark_read(system: Tidings, dataset: Dataset, sizes: Sizes) -> Samples:
    ids_per_user = min(SMALL_INBOX_SIZE, MAX_REQUESTS_PER_ITERATION // len(dataset.users))
    ids = {user: system.sample_notification_ids("user", user, ids_per_user) for user in dataset.users}
    targets = [(user, ids[user][index]) for index in range(ids_per_user) for user in dataset.users]
    requests = [system.build_inbox_request(user, f"/{id_}/read", method="POST") for user, id_ in targets]
    reset_sql = "update tidings.notifications set read_at = null where id = any(%s) and is_read"
    while True:
        marked_count, seconds = 0, 0.0
        while seconds < sizes.sample_seconds:
            result = await send_requests(system.port, requests, CLIENT_COUNT)
            marked_count, seconds = marked_count + len(requests), seconds + result.seconds
            unread_count = await system.fetch_unread_count(dataset.users[0])
            assert_equal(unread_count, dataset.inbox_size - ids_per_user, "the count after marking")
            cursor = system.db.execute(reset_sql, [[id_ for _, id_ in targets]], prepare=False)
            assert_equal(cursor.rowcount, len(requests), "notifications marked read")
        yield (marked_count / seconds,)


async def measure_dispatch(system: Tidings, dataset: Dataset, sizes: Sizes) -> Samples:
    reset_sql = "delete from tidings.notifications where ref_id = any(%s)"
    while True:
        events = system.workload.generate_events(sizes.backlog_size // 10, dataset.users)
        seconds = await system.store_backlog(events)
        cursor = system.db.execute(reset_sql, [[event.ref for event in events]], prepare=False)
        assert_equal(cursor.rowcount, len(events), "notifications stored")
        yield (len(events) / seconds,)
