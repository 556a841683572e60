"""Runs icepress on seeded tables that are small on disk and costly once they are decoded.

A run's ratio is its peak memory over its budget. For the kinds named time-*, it is the CPU time of
an awkward table over that of an easy one with as many cells.
"""

import argparse
import sys
from pathlib import Path

from tests.bench.shapes import lines
from tests.bench.shapes.deletes import Deletes
from tests.bench.shapes.job import Action, Overrides
from tests.bench.shapes.kinds import KINDS
from tests.bench.shapes.pairs import PAIRS
from tests.bench.shapes.shape import MIB
from tests.bench.shapes.survey import BUDGETS, Settings, draw_cases, survey
from tests.bench.shapes.trial import Caps, Ending

ALL_KINDS = [*KINDS, *PAIRS]


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(
        budgets=[budget * MIB for budget in arguments.budgets],
        caps=Caps(arguments.timeout, arguments.address_space * MIB),
        overrides=Overrides(arguments.action, arguments.deletes, arguments.verify),
        keep=arguments.keep,
    )
    if arguments.list:
        list_cases(arguments.kinds, arguments.seeds, settings.overrides)
        return 0
    passed = run_cases(arguments.kinds, arguments.seeds, settings)
    return 0 if passed else 1


def list_cases(kinds: list[str], seeds: list[int], overrides: Overrides) -> None:
    for seed in seeds:
        for kind in kinds:
            for case in draw_cases(kind, seed, overrides):
                print(lines.case_line(case))


def run_cases(kinds: list[str], seeds: list[int], settings: Settings) -> bool:
    """Whether no run failed or missed its target."""
    print(lines.HEADING, flush=True)
    findings = []
    for finding in survey(kinds, seeds, settings):
        print(lines.finding_lines(finding), flush=True)
        findings.append(finding)

    ended = [finding for finding in findings if not finding.trial.ending.is_failure]
    failed = len(findings) - len(ended)
    missed = sum(finding.is_missed for finding in ended)
    refused = sum(finding.trial.ending is Ending.REFUSED for finding in ended)
    print(f"Runs: {len(findings)}. Failed: {failed}. Missed: {missed}. Refused: {refused}.")
    return failed == 0 and missed == 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench.shapes",
        description=__doc__,
        epilog="Exits with 1 if a run fails, is wrong or misses its target.",
    )
    add = parser.add_argument
    add(
        "--kinds",
        type=parse_kinds,
        default=ALL_KINDS,
        metavar="KIND,...",
        help=f"of {', '.join(ALL_KINDS)} (default: all)",
    )
    add(
        "--seeds",
        type=parse_seeds,
        default=[0],
        metavar="N,...",
        help="numbers or ranges, such as 0-4,17 (default: 0). Five in a row try every action",
    )
    add(
        "--budgets",
        type=parse_budgets,
        default=[budget // MIB for budget in BUDGETS],
        metavar="MIB,...",
        help="default: %(default)s",
    )
    add("--action", type=Action, choices=list(Action), help="default: by the seed")
    add("--deletes", type=Deletes, choices=list(Deletes), help="default: by the seed")
    add("--verify", action=argparse.BooleanOptionalAction, help="default: by the seed")
    add(
        "--timeout",
        type=positive,
        default=Caps.seconds,
        metavar="SECONDS",
        help="of each run (default: %(default)s)",
    )
    add(
        "--address-space",
        type=positive,
        default=Caps.address_space // MIB,
        metavar="MIB",
        help="of each run (default: %(default)s)",
    )
    add(
        "--keep", type=Path, metavar="DIR", help="keeps each table, with scripts to repeat its runs"
    )
    add("--list", action="store_true", help="runs nothing, and describes the cases")
    return parser.parse_args()


def parse_kinds(text: str) -> list[str]:
    kinds = text.split(",")
    for kind in kinds:
        if kind not in ALL_KINDS:
            raise argparse.ArgumentTypeError(f"no kind {kind}: choose from {', '.join(ALL_KINDS)}")
    return kinds


def parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        first, _, last = part.partition("-")
        of_part = range(int(first), int(last or first) + 1)
        if not of_part:
            raise argparse.ArgumentTypeError(f"the range {part} is empty")
        seeds += of_part
    return seeds


def parse_budgets(text: str) -> list[int]:
    return [positive(part) for part in text.split(",")]


def positive(text: str) -> int:
    number = int(text)
    if number <= 0:
        raise argparse.ArgumentTypeError(f"{number} is not above 0")
    return number


if __name__ == "__main__":
    sys.exit(main())
