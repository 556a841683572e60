"""The awkward shapes as one scenario of the benchmark, with a side for each budget."""

import sys
from functools import partial

from tests.bench.measure import Figures
from tests.bench.scenario import Scenario, Side, Target
from tests.bench.shapes.kinds import KINDS
from tests.bench.shapes.lines import HEADING, finding_lines
from tests.bench.shapes.pairs import PAIRS
from tests.bench.shapes.shape import MIB
from tests.bench.shapes.survey import BUDGETS, MOST_BUDGETS, Finding, Settings, survey
from tests.bench.shapes.trial import Ending

# At scale 1. So many seeds in a row try every action of every kind.
SEEDS = max(len(kind.actions) for kind in KINDS.values())
WORST_PEAK, FAILED, REFUSED = "Worst peak over budget", "Failed runs", "Refused runs"


def _run_all(budget: int, scale: float) -> Figures:
    """A run that fails is counted, so that it does not void the figures of the others."""
    seeds = range(max(1, round(SEEDS * scale)))
    print(HEADING, file=sys.stderr)
    findings = []
    for finding in survey([*KINDS, *PAIRS], seeds, Settings(budgets=[budget])):
        print(finding_lines(finding), file=sys.stderr)
        findings.append(finding)
    return _figures(findings)


def _figures(findings: list[Finding]) -> Figures:
    figures: Figures = {}
    for finding in findings:
        if finding.ratio is not None:
            heading = _heading(finding.case.kind)
            figures[heading] = max(finding.ratio, figures.get(heading, 0))
    endings = [finding.trial.ending for finding in findings]
    figures[WORST_PEAK] = max(figures[_heading(kind)] for kind in KINDS)
    figures[FAILED] = sum(ending.is_failure for ending in endings)
    figures[REFUSED] = endings.count(Ending.REFUSED)
    return figures


def _heading(kind: str) -> str:
    if kind in PAIRS:
        return f"CPU ratio, {kind}"
    return f"Peak over budget, {kind}"


def _targets(side: Side) -> list[Target]:
    return [
        Target(WORST_PEAK, MOST_BUDGETS, of=side.name),
        Target(FAILED, 0, of=side.name),
        *(Target(_heading(kind), pair.at_most, of=side.name) for kind, pair in PAIRS.items()),
    ]


SIDES = [Side(f"{budget // MIB} MiB", partial(_run_all, budget), once=True) for budget in BUDGETS]
SHAPES_SCENARIO = Scenario(
    "Seeded tables that are small on disk and costly once decoded",
    SIDES,
    [target for side in SIDES for target in _targets(side)],
)
