"""The size of a run."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Config:
    min_event_count: int  # distinct and committed; publishing also continues until the last fault ends
    events_per_second: int  # unlimited after the last fault
    recipient_count: int
    socket_count: int
    action_interval: float  # the mean, per tab
    fault_count: int
    replicated_processes: tuple[str, ...]  # process types that run twice
    max_fault_seconds: float
    seed: int = 1
    recovery_seconds: float = 10
    sabotage: tuple[str, ...] = ()
    is_failover: bool = False  # replicated servers, whose primaries are killed


FULL = Config(
    min_event_count=100_000,
    events_per_second=500,
    recipient_count=900,
    socket_count=300,
    action_interval=5,
    fault_count=68,
    replicated_processes=("web", "dispatch", "relay", "scheduler", "expiry", "maintenance", "webhooks"),
    max_fault_seconds=3,
)
SHORT = Config(
    min_event_count=3000,
    events_per_second=150,
    recipient_count=60,
    socket_count=30,
    action_interval=1,
    fault_count=17,
    replicated_processes=("web", "dispatch"),
    max_fault_seconds=0.5,
)
FAILOVER = replace(
    SHORT, events_per_second=200, fault_count=6, replicated_processes=("web", "worker"), is_failover=True
)
