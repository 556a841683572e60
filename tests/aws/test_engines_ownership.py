"""Athena and EMR get no job on a table that another system owns."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from tests.aws.engines import Athena, EmrOnEc2, EmrOnEks, Engine
from tests.support.aws.tables import Lake, Table
from tests.support.ownership import DELTA_LOG, refusal


@pytest.fixture(params=[Athena, EmrOnEc2, EmrOnEks])
def engine(request: pytest.FixtureRequest) -> Iterator[Engine]:
    with closing(request.param()) as server:
        yield server


@pytest.fixture
def table(lake: Lake) -> Table:
    table = lake.table(files=2, properties={"icepress.min-input-files": "2"})
    table.put(DELTA_LOG)
    return table


def test_compact_is_refused_and_maintain_skips(icepress, table, engine, proxy):
    endpoint = {f"AWS_ENDPOINT_URL_{engine.VARIABLE}": engine.url}
    options = (table.name, "--engine", engine.NAME, *engine.OPTIONS)

    for mode in ("--no-wait", "--dry-run"):
        refused = icepress("compact", *options, mode, expect=1, env=endpoint).report
        assert "Delta" in refusal(refused)
    (skipped,) = icepress("maintain", *options, env=endpoint).report["tables"]

    assert skipped["status"] == "skipped"
    assert engine.requests == []
    assert proxy.seen("PutObject") == []


def test_athena_gets_no_vacuum(icepress, table, athena):
    options = ("--vacuum-engine=athena", "--compaction=false")
    endpoint = {"AWS_ENDPOINT_URL_ATHENA": athena.url}

    (report,) = icepress("maintain", table.name, *options, env=endpoint).report["tables"]

    assert report["status"] == "skipped"
    assert "Delta" in report["message"]
    assert athena.requests == []
