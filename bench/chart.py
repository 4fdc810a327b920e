"""`python -m bench.chart RESULTS.json > chart.svg`: draw a saved comparison, with one scale per row."""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

from bench.report import Figure

COLORS = {
    "tidings": "#4f46e5",
    "tenants": "#a5b4fc",
    "django": "#9ca3af",
    "ntfy": "#9ca3af",
    "plain": "#9ca3af",
}
COLUMN_WIDTH, MARGIN, LABEL_WIDTH, MAX_BAR_WIDTH, BAR_HEIGHT, PANEL_HEIGHT = 520, 20, 56, 330, 18, 92


def _render_panel(line: dict[str, Any]) -> Iterator[str]:
    figures = {name: Figure(**line[name]) for name in COLORS if isinstance(line.get(name), dict)}
    max_median = max(figure.median for figure in figures.values())
    direction = "higher" if figures["tidings"].unit.endswith("/s") else "lower"
    label = escape(line["work"].partition(" (")[0])
    yield f'<text y="14" font-weight="600">{label}<tspan fill="#6b7280" font-weight="400"> ({direction} is better)'
    yield "</tspan></text>"
    for index, (name, figure) in enumerate(figures.items()):
        top, width = 24 + index * BAR_HEIGHT, max(figure.median / max_median * MAX_BAR_WIDTH, 1)
        yield f'<text y="{top + 11}">{name}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.0f}" height="13" rx="2" fill="{COLORS[name]}"/>'
        yield f'<text x="{LABEL_WIDTH + width + 6:.0f}" y="{top + 11}">{Figure([figure.median], figure.unit)}</text>'


def render_chart(lines: list[dict[str, Any]]) -> Iterator[str]:
    width, height = 2 * COLUMN_WIDTH + MARGIN, (len(lines) + 1) // 2 * PANEL_HEIGHT + MARGIN
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
    yield ' font-family="system-ui, sans-serif" font-size="12" fill="#111827">'
    yield '<rect width="100%" height="100%" rx="8" fill="#fff"/>'
    for index, line in enumerate(lines):
        yield f'<g transform="translate({MARGIN + index % 2 * COLUMN_WIDTH} {MARGIN + index // 2 * PANEL_HEIGHT})">'
        yield from _render_panel(line)
        yield "</g>"
    yield "</svg>"


if __name__ == "__main__":
    print(*render_chart(json.loads(Path(sys.argv[1]).read_bytes())["tables"][0]["lines"]), sep="\n")
