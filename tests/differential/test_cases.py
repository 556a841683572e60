"""One case for each seed. `ICEPRESS_CASES=0..1000` names a range, and `ICEPRESS_CASES=7` one."""

from random import Random

import pytest

from tests.differential.history import History
from tests.differential.maintenance import Maintenance
from tests.differential.seeds import seeds
from tests.support.java.tables import Lake

# Every fourth seed gives a table with shredded variants and shapes.
QUICK_SHARE = range(12)
# A partition by a NaN with unusual bits; a chunk copied without a column index; an `unknown` column
# among those that get metrics; and partitions by UUIDs that differ only in their second half.
RARE = [80, 89, 252, 810]


@pytest.mark.parametrize("seed", seeds([*QUICK_SHARE, *RARE]))
def test_java_reads_the_same_rows_and_true_statistics(lake: Lake, seed, record_property):
    rng = Random(seed)
    try:
        history = History(lake, rng, exotic=seed % 4 == 3)
        maintenance = Maintenance(history, rng)
        history.write(rng.randint(3, 7))
        maintenance.run()
        # Our own files then get deletes and a new schema, and are inputs in their turn.
        if rng.random() < 0.35:
            history.write(rng.randint(1, 3))
            maintenance.run()
    except Exception as error:
        error.add_note(
            f"Seed {seed}. To repeat: ICEPRESS_CASES={seed} tests/run tests/differential"
        )
        raise
    record_property("audited", dict(maintenance.audited))
