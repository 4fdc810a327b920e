"""Dispatch throughput: from published events to stored notifications."""

from bench.checks import assert_equal
from bench.config import Sizes
from bench.sampling import Samples
from bench.systems.base import InboxSystem
from bench.systems.django import Django
from bench.workload import get_user_ids


async def measure_backlog(system: InboxSystem, sizes: Sizes) -> Samples:
    event_count = sizes.django_backlog_size if isinstance(system, Django) else sizes.backlog_size
    system.create_users(sizes.inbox_count)
    while True:
        events = system.workload.generate_events(event_count, get_user_ids(sizes.inbox_count))
        seconds = await system.store_backlog(events)
        stored = system.fetch_stored([event.ref for event in events])
        assert_equal(
            sorted(stored), sorted((event.user, event.ref) for event in events), "stored notifications"
        )
        yield (event_count / seconds,)


async def measure_fanout(system: InboxSystem, sizes: Sizes) -> Samples:
    member_count = sizes.django_group_size if isinstance(system, Django) else sizes.group_size
    system.create_users(member_count)
    while True:
        event = system.workload.generate_group_event()
        seconds = await system.send_to_group(event, member_count)
        expected = [(user, event.ref) for user in get_user_ids(member_count)]
        assert_equal(sorted(system.fetch_stored([event.ref])), expected, "notifications of the group")
        yield (member_count / seconds,)
