"""Which tables a pattern names, and that a bad one does not stop the rest."""

from collections.abc import Iterator

import pytest

from tests.maintenance.site import Site
from tests.support.warehouse import Warehouse

SALES = {"sales.orders", "sales.order_1", "sales.order_22", "sales.Returns", "sales.big__hats"}
OTHERS = {"salesforce.orders", "hr.people"}
DBT = {
    "sales.orders__dbt_tmp",
    "sales.orders__dbt_tmp_4f2a",
    "sales.orders__dbt_backup",
    "sales.orders__tmp_not_partitioned",
    "sales.orders__ha",
    "sales.orders__bkp",
}


@pytest.fixture(scope="module")
def many(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    """Empty tables, which no test changes."""
    site = Site(Warehouse(tmp_path_factory.mktemp("many")))
    for name in SALES | OTHERS | DBT:
        site.table(name, files=0)
    yield site
    site.warehouse.close()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("*", SALES | OTHERS),
        ("*.*", SALES | OTHERS),
        ("sales.*", SALES),
        ("SALES.*", SALES),
        ("sales.ret*", {"sales.Returns"}),
        ("*.orders", {"sales.orders", "salesforce.orders"}),
        ("sales.order_?", {"sales.order_1"}),
        ("s?les*.*s", {"sales.orders", "sales.Returns", "sales.big__hats", "salesforce.orders"}),
        ("sales.* sales.orders *.orders", SALES | {"salesforce.orders"}),
        ("* --exclude sales.*", OTHERS),
        ("* --exclude *.ORDER* --exclude hr.people", {"sales.Returns", "sales.big__hats"}),
        ("hr.people sales.orders --exclude sales.*", {"hr.people"}),
        ("sales.orders*", {"sales.orders"}),
        ("sales.orders__dbt_backup", {"sales.orders__dbt_backup"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pattern_names_these_tables_once(many: Site, words: str, expected: set[str]) -> None:
    assert many.each("maintain", *words.split(), "--dry-run").keys() == expected


@pytest.mark.parametrize(
    "command", ["inspect", "doctor", "status", "history", "pause --dry-run", "resume --dry-run"]
)
def test_every_command_for_many_tables_takes_patterns(many: Site, command: str) -> None:
    named = many.each(*command.split(), "sales.order*", "hr.*", "--exclude", "*.*_22")

    assert named.keys() == {"sales.orders", "sales.order_1", "hr.people"}


@pytest.mark.parametrize("command", ["status", "doctor"])
def test_without_a_pattern_it_looks_at_every_table(many: Site, command: str) -> None:
    assert many.each(command).keys() == SALES | OTHERS


@pytest.mark.parametrize("command", ["maintain", "pause"])
def test_nothing_is_changed_without_a_pattern(many: Site, command: str) -> None:
    with many.unchanged():
        assert many.run(command, expect=2)["status"] == "failed"


@pytest.mark.parametrize("pattern", ["sales", "sales*", "sales.", ".orders"])
def test_half_a_pattern_is_refused(many: Site, pattern: str) -> None:
    assert pattern in many.run("maintain", pattern, expect=2)["message"]
    assert pattern in many.run("maintain", "*", "--exclude", pattern, expect=2)["message"]


@pytest.mark.parametrize("pattern", ["sale.*", "sales.[o]rder*", "sales.order%*"])
def test_a_pattern_that_matches_nothing_says_so(many: Site, pattern: str) -> None:
    report = many.run("maintain", pattern)

    assert (report["tables"], report["message"]) == ([], "No table matches.")


def test_only_the_named_tables_are_maintained(site: Site) -> None:
    names = ["sales.orders", "sales.staging", "sales.orders__dbt_tmp", "hr.people"]
    tables = [site.table(name) for name in names]

    site.run("maintain", "sales.*", "--exclude", "*.staging")

    assert [table.is_compacted() for table in tables] == [True, False, False, False]


def test_bad_tables_do_not_stop_the_rest(site: Site) -> None:
    first, no_list, no_metadata, last = (site.table(f"db.{name}") for name in "abcz")
    site.table("db.d", properties={"icepress.min-input-file": "2"})
    site.warehouse.register("db.e", f"file://{site.warehouse.folder}/gone/metadata/1.metadata.json")

    with no_list.broken(), no_metadata.broken("metadata"):
        inspected = site.each("inspect", "db.*", expect=1)
        maintained = site.each("maintain", "db.*", expect=1)
        standing = site.each("status", "db.*", expect=None)

    bad = {"db.b", "db.c", "db.d", "db.e"}
    assert {name for name, it in maintained.items() if it["status"] == "failed"} == bad
    assert {name for name, it in inspected.items() if it.get("error")} == bad
    assert {name for name, it in standing.items() if it["failures_in_a_row"] == 1} == bad
    assert "min-input-files" in maintained["db.d"]["message"]
    assert (inspected["db.a"]["files"], inspected["db.z"]["files"]) == (5, 5)
    assert first.is_compacted()
    assert last.is_compacted()
