"""Collects samples from scenarios."""

import contextlib
import gc
from collections.abc import AsyncGenerator, Iterable

# A sample contains one value per metric of its scenario.
Samples = AsyncGenerator[tuple[float, ...]]

INTERLEAVED_SAMPLES_PER_REPEAT = 3


async def collect_samples(sources: Iterable[Samples], sample_count: int) -> list[list[list[float]]]:
    """Return values indexed by [source][metric][sample]. Interleaving exposes all sources to the same drift."""
    async with contextlib.AsyncExitStack() as stack:
        generators = [await stack.enter_async_context(contextlib.aclosing(source)) for source in sources]
        iterations = []
        for _ in range(sample_count):
            gc.collect()
            iterations.append([await anext(generator) for generator in generators])
    return [list(map(list, zip(*samples, strict=True))) for samples in zip(*iterations, strict=True)]
