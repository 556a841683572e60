"""A table for `icepress doctor` to examine, and Glue's answers about its optimizers."""

from collections.abc import Iterator

import pytest

from tests.support.aws.proxy import Forward, Proxy, Reply, Request, error_reply, json_reply
from tests.support.aws.tables import SCHEMA, Lake, Table
from tests.support.cli import Icepress
from tests.support.reports import Report

CLINIC = "clinic"
FOLDER = "tables/patient/"
BAD = ("warning", "problem")


@pytest.fixture(scope="module")
def table(lake: Lake) -> Iterator[Table]:
    """It has a bucket to itself, whose settings the tests change."""
    lake.emulator.client("s3").create_bucket(Bucket=CLINIC)
    lake.catalog.create_table("db.patient", SCHEMA, f"s3://{CLINIC}/{FOLDER}")
    table = Table(lake, "patient", FOLDER)
    table.append()
    yield table
    table.drop()


@pytest.fixture
def optimizers(proxy: Proxy) -> dict[str, bool]:
    """Whether the optimizer of each type is enabled. The emulator has none."""
    enabled: dict[str, bool] = {}

    def answer(request: Request, _forward: Forward) -> Reply:
        kind = request.json["Type"]
        if not request.json.get("CatalogId"):
            return error_reply(request, 400, "InvalidInputException", "CatalogId is required")
        if kind not in enabled:
            return error_reply(request, 400, "EntityNotFoundException", "No optimizer")
        optimizer = {"type": kind, "configuration": {"enabled": enabled[kind]}}
        return json_reply(200, {"TableOptimizer": optimizer})

    proxy.on("GetTableOptimizer", answer)
    return enabled


def examine(icepress: Icepress, table: Table, expect: int | None = None) -> Report:
    outcome = icepress("doctor", table.name, expect=expect)
    (examined,) = outcome.report["tables"]
    assert outcome.exit_status == any(it["level"] == "problem" for it in examined["findings"])
    return dict(examined)
