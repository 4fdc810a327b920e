"""The definition of one case of the wide suite."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from bench.config import SMALL_INBOX_SIZE, Sizes
from bench.sampling import Samples
from bench.systems.tidings import Tidings


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    description: str
    # Given the input size n, a coroutine that returns one duration, or a generator that shares its setup
    # between samples. Either verifies the operation's result.
    measure: Callable[[Tidings, int], Awaitable[float] | Samples]
    large: str | int | None = "large_inbox_size"  # a field of Sizes, a size, or None if n is unused
    small: int = SMALL_INBOX_SIZE
    isolated: bool = False  # Tidings is restarted before and after it
    once: bool = False  # too slow to repeat
    # Restarts and seeds Tidings for the input size n. Consecutive cases with the same one share its installation.
    setup: Callable[[Tidings, int], AbstractAsyncContextManager[None]] | None = None
    is_opt_in: bool = False  # runs only if `--rows` names it

    def get_input_sizes(self, sizes: Sizes) -> tuple[int, ...]:
        if self.large is None:
            return (0,)
        return self.small, getattr(sizes, self.large) if isinstance(self.large, str) else self.large

    def iter_samples(self, system: Tidings, size: int) -> Samples:
        async def run_repeatedly() -> Samples:
            while True:
                yield (await self.measure(system, size),)

        return self.measure(system, size) if inspect.isasyncgenfunction(self.measure) else run_repeatedly()


@contextlib.asynccontextmanager
async def start_empty(system: Tidings, _: int) -> AsyncIterator[None]:
    system.restart_empty()
    yield


def skip_restart(*_: object) -> AbstractAsyncContextManager[None]:
    """The setup of cases that restart Tidings themselves."""
    return contextlib.nullcontext()
