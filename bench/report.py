"""Result tables, printed as Markdown and saved as JSON with every sample."""

import os
import platform
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec


@dataclass
class Table:
    title: str
    lines: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add_line(self, line: dict[str, Any]) -> None:
        self.lines.append(line)
        log_progress(" | ".join(map(str, line.values())))

    def record_failure(self, label: str, error: Exception) -> str:
        self.failures.append(f"{label}: {str(error) or type(error).__name__}")
        log_progress(f"FAILED {self.failures[-1]}")
        return "FAILED"

    def to_markdown(self) -> str:
        columns = list(dict.fromkeys(name for line in self.lines for name in line))
        rows = [
            columns,
            ["---"] * len(columns),
            *([line.get(column, "") for column in columns] for line in self.lines),
        ]
        grid = "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
        return "\n\n".join(
            [f"## {self.title}", grid, *self.notes, *(f"FAILED {failure}" for failure in self.failures)]
        )


@dataclass(frozen=True)
class Figure:
    """Repeated measurements of one quantity, formatted as their median and half their range."""

    samples: Sequence[float]
    unit: str

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        magnitude = abs(self.median)
        text = f"{self.median:,.{0 if magnitude >= 100 else 1 if magnitude >= 10 else 2}f}{self.unit}"
        if len(self.samples) < 2 or not magnitude:
            return text
        return f"{text} ±{(max(self.samples) - min(self.samples)) / 2 / magnitude:.0%}"


def format_goal_status(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def log_progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)


def describe_machine() -> str:
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores, {memory_gib:.0f} GiB, {platform.platform()}, Python {platform.python_version()}"


def save_results(directory: Path, suite: str, results: dict[str, Any]) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{suite}.json"
    path.write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    return path
