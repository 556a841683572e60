"""Draws cases, runs each at the chosen budgets, and holds the runs against their targets."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.bench.dataset import FOLDER
from tests.bench.shapes.job import Job, Overrides, draw_job
from tests.bench.shapes.kinds import KINDS
from tests.bench.shapes.pairs import PAIRS
from tests.bench.shapes.shape import GIB, MIB, Shape
from tests.bench.shapes.trial import Caps, Ending, Trial, arguments_of, run_trial
from tests.bench.shapes.workspace import Workspace

BUDGETS = (256 * MIB, GIB)
MOST_BUDGETS = 1.5


@dataclass(frozen=True)
class Settings:
    budgets: Sequence[int] = BUDGETS
    caps: Caps = field(default_factory=Caps)
    overrides: Overrides = field(default_factory=Overrides)
    keep: Path | None = None
    """A folder in which the tables stay, each with scripts that repeat its runs."""


@dataclass(frozen=True)
class Case:
    kind: str
    seed: int
    shape: Shape
    job: Job
    role: str = ""
    """Tells the two tables of a pair apart."""

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.kind, str(self.seed), str(self.job), self.role]))


@dataclass(frozen=True)
class Finding:
    case: Case
    stored_bytes: int
    budget: int
    trial: Trial
    script: Path | None
    ratio: float | None
    """The peak over the budget, or for the second of a pair, its CPU time over the first's."""
    at_most: float

    @property
    def is_missed(self) -> bool:
        return self.ratio is not None and self.ratio > self.at_most


def draw_cases(kind: str, seed: int, overrides: Overrides) -> list[Case]:
    """One case, or the two of a pair. Overriding the job does not change the shape."""
    shape_rng = Random(f"{kind} {seed} shape")
    job_rng = Random(f"{kind} {seed} job")
    if kind in KINDS:
        job = draw_job(KINDS[kind].actions, seed, job_rng, overrides)
        return [Case(kind, seed, KINDS[kind].draw(shape_rng), job)]
    job = draw_job(PAIRS[kind].actions, seed, job_rng, overrides)
    easy, awkward = PAIRS[kind].draw(shape_rng)
    return [Case(kind, seed, easy, job, "easy"), Case(kind, seed, awkward, job, "awkward")]


def survey(kinds: Sequence[str], seeds: Sequence[int], settings: Settings) -> Iterator[Finding]:
    for seed in seeds:
        for kind in kinds:
            cases = draw_cases(kind, seed, settings.overrides)
            if kind in PAIRS:
                yield from _compare(cases[0], cases[1], settings)
            else:
                yield from _run(cases[0], settings)


def _compare(easy: Case, awkward: Case, settings: Settings) -> Iterator[Finding]:
    yardsticks = {}
    for finding in _run(easy, settings):
        yardsticks[finding.budget] = finding.trial
        yield replace(finding, ratio=None)
    for finding in _run(awkward, settings):
        yardstick = yardsticks[finding.budget]
        ratio = None
        if yardstick.ending is Ending.DONE:
            ratio = finding.trial.cpu_seconds / yardstick.cpu_seconds
        yield replace(finding, ratio=ratio, at_most=PAIRS[awkward.kind].at_most)


def _run(case: Case, settings: Settings) -> Iterator[Finding]:
    with _folder_for(case, settings.keep) as folder:
        rng = Random(f"{case.kind} {case.seed} deletes")
        workspace = Workspace(folder, case.shape, case.job.deletes, rng)
        for number, budget in enumerate(settings.budgets):
            if number > 0:
                workspace.restore()
            script = None
            if settings.keep:
                arguments = arguments_of(workspace, case.job, budget)
                script = workspace.write_script(f"run-{budget // MIB}", arguments)
            trial = run_trial(workspace, case.job, budget, settings.caps)
            ratio = trial.peak_bytes / budget
            yield Finding(case, workspace.stored_bytes, budget, trial, script, ratio, MOST_BUDGETS)


@contextmanager
def _folder_for(case: Case, keep: Path | None) -> Iterator[Path]:
    if keep:
        folder = keep.resolve() / case.name
        shutil.rmtree(folder, ignore_errors=True)
        yield folder
        return
    FOLDER.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="scratch-", dir=FOLDER) as scratch:
        yield Path(scratch)
