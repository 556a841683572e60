"""An SVG chart of each engine's CPU time, with a panel and a scale for each workload."""

from collections.abc import Iterator
from typing import Any

from tests.bench.engines import ICEPRESS, PEERS
from tests.bench.measure import CPU
from tests.bench.queries import figures
from tests.bench.report import number
from tests.bench.results import Results

ENGINES = [engine.name for engine in (ICEPRESS, *PEERS)]
COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE, MARGIN = 3, 290, 126, 112, 17, 14
PANEL_HEIGHT = (len(ENGINES) + 2) * LINE
OURS, THEIRS = "#1565c0", "#a8b2bc"


def svg(results: Results) -> str:
    panels = {name: entry["sides"] for name, entry in results.items() if _compares(entry["sides"])}
    top = MARGIN + 2 * LINE
    width = COLUMNS * PANEL_WIDTH + MARGIN
    height = top + -(-len(panels) // COLUMNS) * PANEL_HEIGHT
    title = (
        "CPU seconds to compact each table. Shorter is better, and each panel has its own scale."
    )
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{MARGIN}" y="{MARGIN + 10}" font-size="14">{title}</text>',
    ]
    for place, (name, sides) in enumerate(panels.items()):
        row, column = divmod(place, COLUMNS)
        corner = f"{MARGIN + column * PANEL_WIDTH} {top + row * PANEL_HEIGHT}"
        lines += [f'<g transform="translate({corner})">', *_panel(name, sides), "</g>"]
    return "\n".join([*lines, "</svg>"]) + "\n"


def _compares(sides: dict[str, Any]) -> bool:
    """Whether icepress and a peer rewrote a table on local disk."""
    full_scan = figures.full_scan(figures.DUCKDB)
    done = [name for name in ENGINES if full_scan in sides.get(name, {}).get("medians", {})]
    return ICEPRESS.name in done and len(done) > 1


def _panel(name: str, sides: dict[str, Any]) -> Iterator[str]:
    seconds = {engine: sides[engine]["medians"].get(CPU) for engine in ENGINES if engine in sides}
    longest = max(value or 0 for value in seconds.values())
    yield f'<text y="10" font-weight="bold">{name}</text>'
    for line, (engine, value) in enumerate(seconds.items(), start=1):
        y, length = line * LINE, (value or 0) / longest * BAR_WIDTH
        color = OURS if engine == ICEPRESS.name else THEIRS
        yield f'<text y="{y + 10}">{engine}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{y}" width="{length:.1f}" height="12" fill="{color}"/>'
        label = number(value) or "no result"
        yield f'<text x="{LABEL_WIDTH + length + 4:.1f}" y="{y + 10}">{label}</text>'
