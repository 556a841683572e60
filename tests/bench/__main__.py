"""Runs each subject and its baseline in turns, and prints medians and targets as Markdown."""

import argparse
import os
import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median

from tests.bench import spark
from tests.bench.measure import CPU, WALL, Figures
from tests.bench.scenarios import SCENARIOS, Scenario


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run", description=__doc__, epilog="Exits with 1 if a target is missed."
    )
    parser.add_argument(
        "scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)} (default: all)"
    )
    parser.add_argument("--scale", type=float, default=1, help="the targets are set for 1")
    parser.add_argument("--repetitions", type=int, default=3, help="default: 3")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario {', '.join(unknown)}: choose from {', '.join(SCENARIOS)}")
    if arguments.scale <= 0 or arguments.repetitions < 1:
        parser.error("--scale and --repetitions must be above 0")

    engines = f"DuckDB {version('duckdb')}, Spark {version('pyspark')}"
    print(f"{os.cpu_count()} cores of {processor()}, {platform.system()}, {engines}")
    try:
        met = [
            run(SCENARIOS[name], arguments.scale, arguments.repetitions)
            for name in arguments.scenarios or SCENARIOS
        ]
    finally:
        spark.stop()
    return 0 if all(met) else 1


def run(scenario: Scenario, scale: float, repetitions: int) -> bool:
    """Whether every target was met."""
    runners = dict(filter(None, [scenario.subject, scenario.baseline]))
    runs: dict[str, list[Figures]] = {name: [] for name in runners}
    for repetition in range(1, repetitions + 1):
        for name, runner in runners.items():
            print(f"Repetition {repetition} of {repetitions}: {name}", file=sys.stderr)
            runs[name].append(runner(scale))

    print(f"\n## {scenario.title}" + ("" if scale == 1 else f", times {scale:g}"))
    print(f"\nMedians of {repetitions} (least to most). Every run's outcome was checked.\n")
    subject = runs[scenario.subject[0]]
    print_table(
        ["", *runs],
        [[figure, *(cell(side, figure) for side in runs.values())] for figure in subject[0]],
    )

    rows = []
    for target in scenario.targets:
        name, value = target.figure, middle(subject, target.figure)
        if target.relative:
            _, baseline = runs
            name, value = f"{name}, over {baseline}", value / middle(runs[baseline], name)
        verdict = "met" if value <= target.at_most else "MISSED"
        rows.append([name, number(value), number(target.at_most), verdict])
    print()
    print_table(["Target", "Measured", "At most", "Result"], rows)
    return all(row[-1] == "met" for row in rows)


def middle(runs: list[Figures], figure: str) -> float:
    return median(run[figure] for run in runs)


def cell(runs: list[Figures], figure: str) -> str:
    values = [run[figure] for run in runs]
    if figure not in (WALL, CPU) or len(values) == 1:
        return number(median(values))
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 100 else f"{value:.3g}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


if __name__ == "__main__":
    sys.exit(main())
