"""Collapse keys, exclusions and throttles."""

from typing import Any

from bench.checks import assert_equal
from bench.endpoints.case import Case, skip_restart
from bench.sampling import Samples
from bench.systems.seeding import seed_group
from bench.systems.tidings import Tidings
from bench.workload import allocate_ids

EVENTS_PER_SAMPLE = 100
THROTTLE_LIMIT = 3
THROTTLE_CATALOG = f'[types.CREDIT_LOW]\nthrottle = {{ limit = {THROTTLE_LIMIT}, window = "1h" }}\n'
COUNT_OUTCOMES_SQL = "select count(*) from tidings.deliveries where event_id = %s and outcome = %s"


def _build_message(user: int, text: str, **fields: Any) -> dict[str, Any]:
    return {
        "type": "SYSTEM_ANNOUNCEMENT",
        "to": {"kind": "user", "id": user},
        "args": {"message": text},
    } | fields


def build_replacement_case(name: str, *, is_silent: bool) -> Case:
    async def measure_samples(system: Tidings, size: int) -> Samples:
        user = system.create_inbox("user", size)
        while True:
            prefix = allocate_ids(1)[0]
            texts = [f"{prefix}: {percent}%" for percent in range(EVENTS_PER_SAMPLE)]
            seconds = await system.publish_all(
                _build_message(user, text, collapse_key="export", silent=is_silent) for text in texts
            )
            page = (await system.call_inbox(user)).parse_json()
            assert_equal(page["items"][0]["body"], texts[-1], "the replaced notification")
            assert_equal(await system.fetch_unread_count(user), size + 1, "the unread count")
            yield (seconds,)

    replacements = "silent replacements" if is_silent else "replacements"
    return Case(
        name, f"{EVENTS_PER_SAMPLE} {replacements} of one notification in an inbox of n", measure_samples
    )


async def _measure_throttle(system: Tidings, size: int) -> Samples:
    catalog = system.environment.directory / "throttle.toml"
    catalog.write_text(THROTTLE_CATALOG)
    system.restart_empty(TIDINGS_CATALOG=f"marketplace,{catalog}")
    user, expected_count = system.create_inbox("user", size), size
    while True:
        ref = {"type": "WALLET", "id": allocate_ids(1)[0]}
        event = {"type": "CREDIT_LOW", "to": {"kind": "user", "id": user}, "ref": ref}
        seconds = await system.publish_all([event] * EVENTS_PER_SAMPLE)
        expected_count += THROTTLE_LIMIT
        assert_equal(await system.fetch_unread_count(user), expected_count, "the unread count")
        yield (seconds,)


def build_topic_case(name: str, description: str, outcome: str) -> Case:
    """`outcome` is "excluded", for every second member up to 1,000, or "replaced", for all."""

    async def measure_samples(system: Tidings, member_count: int) -> Samples:
        ids = allocate_ids(member_count)
        topic = {"kind": "topic", "id": f"{name}-{ids[0]}"}
        seed_group(system.db, "topic", topic["id"], "user", ids)
        event, expected_count = _build_message(0, "Maintenance", to=topic), member_count
        if outcome == "excluded":
            event["exclude"] = [{"kind": "user", "id": user} for user in ids[::2][:1000]]
            expected_count = len(event["exclude"])
        else:
            event["collapse_key"] = "status"
            await system.publish_all([event])
        while True:
            event_id = f"{name}-{allocate_ids(1)[0]}"
            seconds = await system.publish_all([event | {"event_id": event_id}])
            assert_equal(
                system.query_scalar(COUNT_OUTCOMES_SQL, event_id, outcome), expected_count, "the outcomes"
            )
            yield (seconds,)

    return Case(name, description, measure_samples, "group_size", isolated=True)


CASES = (
    build_replacement_case("replace", is_silent=False),
    build_replacement_case("replace-silently", is_silent=True),
    Case(
        "throttle",
        f"{EVENTS_PER_SAMPLE} events of a throttled type to an inbox of n",
        _measure_throttle,
        setup=skip_restart,
    ),
    build_topic_case("replace-topic", "one replacement for a topic of n", "replaced"),
    build_topic_case("exclude", "one event to a topic of n, with up to 1,000 exclusions", "excluded"),
)
