"""Times each query on all kept tables in turns, and adds the medians to the sides' outcomes."""

import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import median, mode

from tests.bench.measure import NoResult
from tests.bench.queries import figures, tables
from tests.bench.queries.readers import Answer, Query, Reader
from tests.bench.scenario import Outcome

LEAST_ROUNDS, MOST_ROUNDS = 5, 101
# A query that takes this long runs only once, since noise is a small part of it.
SLOW_SECONDS = 30


@dataclass
class _Timing:
    """One query on one side's table."""

    query: Query
    outcome: Outcome
    answer: Answer = ()
    seconds: list[float] = field(default_factory=list)
    problem: str | None = None

    def run(self) -> None:
        start = time.perf_counter()
        try:
            self.answer = self.query()
        except NoResult as error:
            self.problem = str(error).splitlines()[0][:300]
        self.seconds.append(time.perf_counter() - start)


def time_queries(
    readers: Iterable[Reader], where: str, outcomes: Mapping[str, Outcome], seconds: float
) -> None:
    """Repeats each query for about that many `seconds` on each table."""
    for reader in readers:
        conditions = {figures.full_scan(reader.name): "true", figures.filtered(reader.name): where}
        for figure, condition in conditions.items():
            timings = []
            for side, table in tables.kept().items():
                if outcomes[side].runs:
                    timings.append(_Timing(reader.prepare(table, condition), outcomes[side]))

            rounds = _run_in_turns(timings, reader.warm_up_rounds, seconds)
            print(f"{figure}: {rounds} rounds", file=sys.stderr)
            _compare_answers(timings)
            _record(timings, figure)


def _run_in_turns(timings: list[_Timing], warm_up_rounds: int, seconds: float) -> int:
    """Returns the number of rounds that count."""
    _run_round(timings)
    quick = [timing for timing in timings if timing.seconds[0] < SLOW_SECONDS]
    for _ in range(warm_up_rounds - 1):
        _run_round(quick)
    for timing in quick:
        timing.seconds.clear()

    deadline = time.perf_counter() + seconds * len(quick)
    rounds = 0
    while rounds < LEAST_ROUNDS or (rounds < MOST_ROUNDS and time.perf_counter() < deadline):
        # A reader that is still getting faster would favour whoever always ran last.
        quick.reverse()
        _run_round(quick)
        rounds += 1
    return rounds


def _run_round(timings: list[_Timing]) -> None:
    for timing in timings:
        if not timing.problem:
            timing.run()


def _compare_answers(timings: list[_Timing]) -> None:
    """All tables hold the same rows, so an answer that differs from the commonest is wrong."""
    answered = [timing for timing in timings if not timing.problem]
    answers = [timing.answer for timing in answered]
    for timing in answered:
        if timing.answer != mode(answers):
            timing.problem = "it gave other rows than on the other tables"


def _record(timings: list[_Timing], figure: str) -> None:
    for timing in timings:
        if timing.problem:
            timing.outcome.problem = f"{figure}: {timing.problem}"
        else:
            timing.outcome.medians[figure] = median(timing.seconds)
