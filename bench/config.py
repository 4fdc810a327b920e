"""The input sizes and the command-line options of a run."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from bench.checks import BenchError

CLIENT_COUNT = 16
WRITER_COUNT = 32
BATCH_SIZE = 500
PAGE_SIZE = 20
EVERYDAY_RATE = 25  # events per second
SMALL_INBOX_SIZE = 40
SCALED_FIELDS = (
    "backlog_size",
    "group_size",
    "large_inbox_size",
    "broadcast_size",
    "scheduled_count",
    "outbox_size",
    "import_size",
    "message_count",
    "client_size",
)


@dataclass(frozen=True, slots=True)
class Sizes:
    backlog_size: int = 100_000
    inbox_count: int = 10_000
    group_size: int = 100_000
    django_backlog_size: int = 4_000
    django_group_size: int = 10_000
    socket_count: int = 2_000
    idle_socket_count: int = 10_000
    batched_event_count: int = 15_000
    commit_count: int = 24_000
    round_trip_count: int = 500
    everyday_event_count: int = 200
    reader_count: int = 1_000
    large_inbox_size: int = 100_000
    stored_count: int = 10_000_000
    broadcast_size: int = 100_000
    scheduled_count: int = 100_000
    outbox_size: int = 500_000
    import_size: int = 100_000
    message_count: int = 2_000
    client_size: int = 10_000
    email_count: int = 10_000
    django_email_count: int = 2_000
    pending_count: int = 1_000_000
    digest_count: int = 100_000
    idle_seconds: int = 600
    sample_seconds: float = 2  # the duration of one sample of a time-limited scenario

    def scale_inputs(self, factor: float) -> Sizes:
        """Sizes are rounded to multiples of 100, which the validations of seeded inboxes divide evenly."""
        sizes = {name: max(round(getattr(self, name) * factor / 100), 1) * 100 for name in SCALED_FIELDS}
        return replace(self, **sizes)

    def format_label(self, template: str) -> str:
        return template.format(**asdict(self))


FULL = Sizes()
QUICK = Sizes(
    backlog_size=2_000,
    inbox_count=200,
    group_size=2_000,
    django_backlog_size=200,
    email_count=500,
    django_email_count=100,
    django_group_size=500,
    socket_count=100,
    idle_socket_count=300,
    batched_event_count=1_000,
    commit_count=640,
    round_trip_count=50,
    everyday_event_count=25,
    reader_count=50,
    large_inbox_size=2_000,
    stored_count=20_000,
    broadcast_size=2_000,
    scheduled_count=2_000,
    import_size=2_000,
    outbox_size=5_000,
    message_count=100,
    client_size=200,
    pending_count=4_000,
    digest_count=500,
    idle_seconds=2,
    sample_seconds=0.4,
)


@dataclass(frozen=True, slots=True)
class Options:
    sizes: Sizes
    rows: tuple[str, ...]
    systems: tuple[str, ...]
    repeats: int
    minutes: float
    rate: int


def select_names(requested: tuple[str, ...], available: Iterable[str]) -> list[str]:
    """Return the names of `available` that are in `requested`, or all of them if `requested` is empty."""
    names = list(dict.fromkeys(available))
    if unknown := [name for name in requested if name not in names]:
        raise BenchError(f"unknown name {', '.join(unknown)}; choose from {', '.join(names)}")
    return [name for name in names if name in requested or not requested]
