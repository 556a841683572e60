"""A scenario runs its *sides* in turns, and holds their median figures against *targets*."""

import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

from tests.bench.measure import Figures, NoResult
from tests.bench.workload import Workload

OURS = "icepress"
MET, MISSED, NOT_MEASURED = "met", "MISSED", "not measured"


@dataclass(frozen=True)
class Side:
    name: str
    run: Callable[[float], Figures]
    """One checked repetition, at a scale."""
    peer: str = OURS
    """What `--peers` calls it."""
    slow: bool = False
    once: bool = False


@dataclass(frozen=True)
class Target:
    figure: str
    at_most: float
    over: Sequence[str] = ()
    """Sides. The figure is divided by the one that `pick` picks of theirs."""
    pick: Callable[[Iterable[float]], float] = min
    of: str | None = None
    """The side that is judged, if not the first."""


@dataclass(frozen=True)
class Scenario:
    title: str
    sides: list[Side]
    targets: list[Target]
    queried: Workload | None = None
    """The workload whose queries are timed, on the outputs that the sides have kept."""


@dataclass(frozen=True)
class Settings:
    scale: float
    repetitions: int
    peer_repetitions: int
    peers: Collection[str]
    slow: bool


@dataclass
class Outcome:
    """Of one side. One run without a result voids the others."""

    ours: bool
    runs: list[Figures] = field(default_factory=list)
    medians: Figures = field(default_factory=dict)
    problem: str | None = None


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: float | None
    at_most: float
    result: str


def run(scenario: Scenario, settings: Settings) -> dict[str, Outcome]:
    sides = [
        side
        for side in scenario.sides
        if side.peer in (OURS, *settings.peers) and (settings.slow or not side.slow)
    ]
    outcomes = {side.name: Outcome(ours=side.peer == OURS) for side in sides}
    for repetition in range(max(settings.repetitions, settings.peer_repetitions)):
        for side in sides:
            outcome = outcomes[side.name]
            wanted = settings.repetitions if outcome.ours else settings.peer_repetitions
            if repetition < (1 if side.once else wanted) and not outcome.problem:
                _repeat(side, outcome, settings.scale)
    return outcomes


def _repeat(side: Side, outcome: Outcome, scale: float) -> None:
    start = time.perf_counter()
    try:
        outcome.runs.append(side.run(scale))
    except NoResult as error:
        print(f"{side.name} has no result: {error}", file=sys.stderr)
        outcome.runs, outcome.medians = [], {}
        lines = str(error).splitlines()
        outcome.problem = lines[-1 if "Traceback" in str(error) else 0][:300]
        return
    runs = outcome.runs
    outcome.medians = {figure: median(run[figure] for run in runs) for figure in runs[0]}
    seconds = time.perf_counter() - start
    print(f"{side.name}, run {len(runs)}: {seconds:.0f} s with its checks", file=sys.stderr)


def judge(target: Target, outcomes: dict[str, Outcome]) -> Verdict:
    """Sides without a result are left out of a ratio."""
    values = {
        name: outcome.medians[target.figure]
        for name, outcome in outcomes.items()
        if target.figure in outcome.medians
    }
    name = target.figure + (f" of {target.of}" if target.of else "")
    measured = values.get(target.of or next(iter(outcomes)))
    if target.over:
        others = {values[side]: side for side in target.over if side in values}
        if others and measured is not None:
            divisor = target.pick(others)
            name, measured = f"{name}, over {others[divisor]}", measured / divisor
        else:
            name, measured = f"{name}, over {' or '.join(target.over)}", None
    if measured is None:
        return Verdict(name, None, target.at_most, NOT_MEASURED)
    return Verdict(name, measured, target.at_most, MET if measured <= target.at_most else MISSED)
