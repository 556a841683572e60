"""One case of undo for each seed. `ICEPRESS_CASES` chooses others than the quick ones."""

from random import Random

import pytest

from tests.differential.history import History
from tests.differential.seeds import seeds
from tests.differential.undoing import Undoing
from tests.support.java.tables import Lake

# Between them, these put back delete files, undo a run of several rounds, and meet a refusal.
QUICK_SHARE = [11, 89]


@pytest.mark.parametrize("seed", seeds(QUICK_SHARE))
def test_an_undo_refuses_or_java_reads_the_same_rows(lake: Lake, seed, record_property):
    rng = Random(f"undo {seed}")
    try:
        history = History(lake, rng, exotic=seed % 4 == 2)
        history.write(rng.randint(3, 7))
        undoing = Undoing(history, rng)
        undoing.run()
        if seed in QUICK_SHARE:
            assert undoing.counts["undos"] > 0, "choose a seed that undoes a run"
    except Exception as error:
        error.add_note(
            f"Seed {seed}. To repeat: ICEPRESS_CASES={seed} tests/run tests/differential -k undo"
        )
        raise
    record_property("audited", dict(undoing.counts))
