"""The figures as Markdown."""

from collections.abc import Sequence
from typing import Any

from tests.bench import cost
from tests.bench.engines import WHEEL
from tests.bench.measure import CPU, WALL
from tests.bench.month import cost as month_cost
from tests.bench.results import Results


def whole(results: Results) -> str:
    machines = dict.fromkeys(entry["machine"] for entry in results.values())
    parts = [
        "# Benchmarks",
        *(f"{machine}." for machine in machines),
        "Figures are medians, with the least and the most in brackets. Every run's outcome was"
        f" checked. {WHEEL.name} writes Snappy, and all others zstd at level 3. `before` is the"
        " table as it was. Spark's peak is that of its whole session.",
        *(section(name, entry) for name, entry in results.items()),
        *_costs(results),
        *_month_costs(results),
    ]
    return "\n\n".join(parts) + "\n"


def section(name: str, entry: dict[str, Any]) -> str:
    scale = "" if entry["scale"] == 1 else f", times {entry['scale']:g}"
    sides = {name: side for name, side in entry["sides"].items() if side["runs"]}
    figures = dict.fromkeys(figure for side in sides.values() for figure in side["medians"])
    rows = [[figure, *(_cell(side, figure) for side in sides.values())] for figure in figures]
    rows.append(["Runs", *(str(len(side["runs"])) for side in sides.values())])
    problems = [
        f"- {name} has no result: `{side['problem'].replace('`', '')}`"
        for name, side in entry["sides"].items()
        if side["problem"]
    ]
    targets = [
        [item["target"], number(item["measured"]), number(item["at_most"]), item["result"]]
        for item in entry["targets"]
    ]
    parts = [
        f"## `{name}`: {entry['title']}{scale}",
        _table(["", *sides], rows),
        "\n".join(problems),
        _table(["Target", "Measured", "At most", "Result"], targets),
    ]
    return "\n\n".join(filter(None, parts))


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 100 else f"{value:.3g}"


def _cell(side: dict[str, Any], figure: str) -> str:
    middle = number(side["medians"].get(figure))
    if not middle or figure not in (WALL, CPU) or len(side["runs"]) == 1:
        return middle
    values = [run[figure] for run in side["runs"]]
    return f"{middle} ({number(min(values))} to {number(max(values))})"


def _costs(results: Results) -> list[str]:
    rows = []
    for name, item in cost.per_terabyte(results).items():
        parts = [item.functions, item.reads, item.writes, item.transitions]
        basis = "proxy" if item.measured_on_s3 else "disk"
        rows.append([f"`{name}`", basis, *(f"${part:.2f}" for part in (*parts, sum(parts)))])
    if not rows:
        return []
    return [
        "## Cost per TB of input",
        "Computed, not billed, at us-east-1's list prices. The functions are x86, with"
        f" {cost.MEMORY_MB:,} MB and so one vCPU. A TB is taken as many tables like the"
        " scenario's. On the basis `proxy`, time and requests are as measured. On `disk`,"
        " the time is the CPU time or the network's, whichever is longer, and each input file takes"
        f" one GET. Athena and S3 Tables charge ${cost.ATHENA_TB} for each TB, before their own"
        " charges for requests or objects.",
        _table(["Scenario", "Basis", "Lambda", "Reads", "Writes", "Transitions", "Total"], rows),
    ]


def _month_costs(results: Results) -> list[str]:
    rows = []
    for name, side, bill in month_cost.bills(results):
        parts = [bill.functions, bill.requests, bill.transitions, bill.storage]
        dollars = [f"${amount:,.2f}" for amount in (*parts, bill.total, bill.per_terabyte)]
        rows.append([f"`{name}`", side, number(bill.arrived_gb), *dollars])
    if not rows:
        return []
    header = ["Table", "Side", "GB that arrive", "Functions", "Requests", "Transitions", "Storage"]
    return [
        "## Cost of a month",
        "Computed, not billed, at us-east-1's list prices, for 720 hourly runs on the stack. Each"
        " table has as many files as the one that was measured, at a target size of 512 MiB."
        " Storage is that of replaced files, until they expire. It starts at nothing, so a later"
        " month stores somewhat more. Every run has a fixed cost, so a table to which more"
        " arrives pays less for each TB.",
        _table([*header, "The month", "For each TB that arrives"], rows),
    ]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
