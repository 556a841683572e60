"""Runs icepress and its peers in turns, and reports medians and targets as Markdown."""

import argparse
import os
import sys
from pathlib import Path

from tests.bench import chart, engines, layouts, report, results
from tests.bench.dataset import FOLDER
from tests.bench.queries import readers, tables
from tests.bench.queries.timing import time_queries
from tests.bench.scenario import MISSED, OURS, Settings, judge, run
from tests.bench.scenarios import GROUPS, SCENARIOS

PEERS = list(dict.fromkeys(side.peer for item in SCENARIOS.values() for side in item.sides))


def main() -> int:
    arguments = parse_arguments()
    chosen = expand_groups(arguments.scenarios) or list(SCENARIOS)
    if arguments.list:
        print(*chosen, sep="\n")
        return 0
    if arguments.list_peers:
        print(*peers_that_run(chosen, arguments.peers), sep="\n")
        return 0
    out = arguments.out or FOLDER / f"results-{arguments.scale:g}"
    out.mkdir(parents=True, exist_ok=True)
    if arguments.report:
        print(publish(out, {}), end="")
        return 0

    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    peer_repetitions = arguments.peer_repetitions or arguments.repetitions
    settings = Settings(
        arguments.scale, arguments.repetitions, peer_repetitions, arguments.peers, arguments.slow
    )
    try:
        passed = [measure(name, settings, arguments, out) for name in chosen]
    finally:
        readers.stop()
        tables.stop()
        engines.stop()
    print(f"The report, the figures and the chart are in {out}", file=sys.stderr)
    return 0 if all(passed) else 1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        # tests/bench/run looks for some options by their whole names.
        allow_abbrev=False,
        epilog="Exits with 1 if a target is missed, or if a run of icepress fails or is wrong.",
    )
    add = parser.add_argument
    choices = ", ".join([*SCENARIOS, *GROUPS])
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"of {choices} (default: all)")
    add("--scale", type=float, default=1, help="the targets are set for 1")
    add("--repetitions", type=int, default=3, metavar="N", help="default: 3")
    add("--peer-repetitions", type=int, metavar="N", help="default: as many as --repetitions")
    add(
        "--peers",
        type=lambda names: names.split(","),
        default=PEERS,
        metavar="NAME,...",
        help=f"of {', '.join(PEERS)} (default: all). {OURS} always runs",
    )
    add("--slow", action="store_true", help="runs the peers on ten times lineitem too")
    add("--trino", action="store_true", help="times the queries in Trino too")
    add(
        "--query-seconds",
        type=float,
        default=5,
        metavar="S",
        help="how long each query is repeated on each output (default: 5)",
    )
    add(
        "--layout",
        type=layouts.parse_properties,
        action="append",
        default=[],
        metavar="KEY=VALUE,...",
        help="also runs icepress with these table properties, and queries its output",
    )
    add(
        "--files",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="also queries this Parquet file, or folder of them, which holds the scenario's rows",
    )
    add("--out", type=Path, metavar="DIR", help=f"default: {FOLDER}/results-SCALE")
    add("--report", action="store_true", help="runs nothing, and reports the figures in --out")
    add("--list", action="store_true", help="runs nothing, and prints the scenarios that would run")
    add("--list-peers", action="store_true", help="runs nothing, and prints the peers that would")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.scenarios) - {*SCENARIOS, *GROUPS}:
        parser.error(f"no scenario {', '.join(unknown)}: choose from {choices}")
    if unknown := set(arguments.peers) - set(PEERS):
        parser.error(f"no peer {', '.join(unknown)}: choose from {', '.join(PEERS)}")
    for path in arguments.files:
        if not path.is_absolute() or not path.exists():
            parser.error(f"--files takes the absolute path of a file or a folder, not {path}")
    numbers = (arguments.scale, arguments.repetitions, arguments.peer_repetitions)
    if any(number is not None and number <= 0 for number in numbers):
        parser.error("--scale and the repetitions must be above 0")
    return arguments


def expand_groups(names: list[str]) -> list[str]:
    scenarios = []
    for name in names:
        scenarios += GROUPS.get(name, [name])
    return scenarios


def peers_that_run(scenarios: list[str], wanted: list[str]) -> list[str]:
    present = {side.peer for name in scenarios for side in SCENARIOS[name].sides}
    return [peer for peer in wanted if peer in present]


def measure(name: str, settings: Settings, arguments: argparse.Namespace, out: Path) -> bool:
    """Whether every run of icepress had a result, and no target was missed."""
    print(f"== {name}", file=sys.stderr)
    scenario = layouts.with_layouts(SCENARIOS[name], arguments.layout, arguments.files)
    outcomes = run(scenario, settings)
    if scenario.queried and scenario.queried.where:
        chosen = [readers.DUCKDB, readers.TRINO] if arguments.trino else [readers.DUCKDB]
        time_queries(chosen, scenario.queried.where, outcomes, arguments.query_seconds)
        tables.forget_all()

    verdicts = [judge(target, outcomes) for target in scenario.targets]
    entry = results.entry(scenario.title, settings.scale, outcomes, verdicts)
    publish(out, {name: entry})
    print(report.section(name, entry), end="\n\n", flush=True)
    failed = any(outcome.ours and outcome.problem for outcome in outcomes.values())
    return not failed and all(verdict.result != MISSED for verdict in verdicts)


def publish(out: Path, new: results.Results) -> str:
    """Adds to the figures in a folder, and writes its report and its chart. Returns the report."""
    known = results.load(out / "results.json") | new
    figures = {name: known[name] for name in SCENARIOS if name in known}
    results.save(out / "results.json", figures)
    (out / "chart.svg").write_text(chart.svg(figures))
    text = report.whole(figures)
    (out / "report.md").write_text(text)
    return text


if __name__ == "__main__":
    sys.exit(main())
