"""The Python package refuses a table that another system owns."""

import pytest

from tests.support.bindings.python_package import icepress as icepress
from tests.support.bindings.python_package import site as site
from tests.support.ownership import DELTA_LOG

OPERATIONS = {
    "compact": {},
    "plan": {},
    "rewrite_manifests": {},
    "expire": {"older_than": "0s"},
    "remove_orphans": {"older_than": "0s", "allow_recent_orphans": True},
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_operation_is_refused(icepress, site, operation):
    table = site.table()
    table.put("schema/schema-0", "data/orphan.parquet")
    before = table.objects()

    with pytest.raises(icepress.IcepressError, match="Paimon") as raised:
        getattr(icepress, operation)(table.load(), **OPERATIONS[operation])

    assert raised.value.kind == "refused"
    assert table.objects() == before


def test_a_plan_of_the_callers_own_files_is_refused(icepress, site):
    table = site.table(properties={"XTABLE_METADATA": "{}"})

    with pytest.raises(icepress.IcepressError, match="XTable") as raised:
        icepress.plan(table.load(), data_files=table.files())

    assert raised.value.kind == "refused"


def test_a_delta_log_that_appears_after_the_plan_stops_the_commit(icepress, site):
    table = site.table()
    loaded = table.load()
    plan = icepress.plan(loaded)
    results = [icepress.rewrite(chunk) for chunk in plan.chunks]
    table.put(DELTA_LOG)

    with pytest.raises(icepress.IcepressError, match="Delta") as raised:
        icepress.commit(loaded, plan, results)

    assert raised.value.kind == "refused"
    table.assert_not_compacted()
