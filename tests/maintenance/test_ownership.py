"""The command line on local tables that Delta, Hudi, Paimon or XTable owns."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.maintenance.site import Site, Small
from tests.support.ownership import (
    CHANGES,
    DELTA_LOG,
    FREE_EVERYTHING,
    LATER_MARKERS,
    MARKERS,
    PROPERTIES,
    refusal,
)
from tests.support.reports import findings


@pytest.fixture
def table(site: Site) -> Small:
    """Every step of maintenance has work to do on it."""
    table = site.table()
    table.add({"eu": 1})
    table.orphan()
    return table


def put(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{}")
    return path


@contextmanager
def left_alone(table: Small) -> Iterator[None]:
    before = table.metadata_location(), table.warehouse.files()
    yield
    assert (table.metadata_location(), table.warehouse.files()) == before


def assert_skipped(site: Site, table: Small, owner: str) -> None:
    with left_alone(table):
        report = site.one("maintain", table.name, *FREE_EVERYTHING)

    assert report["status"] == "skipped"
    assert owner in report["message"]


@pytest.mark.parametrize(("marker", "owner"), (MARKERS | LATER_MARKERS).items())
def test_maintain_skips_a_table_with_an_owners_file(
    site: Site, table: Small, marker: str, owner: str
) -> None:
    put(table.folder() / marker)

    assert_skipped(site, table, owner)


@pytest.mark.parametrize(("name", "owner"), PROPERTIES.items())
def test_maintain_skips_a_table_with_an_owners_property(site: Site, name: str, owner: str) -> None:
    assert_skipped(site, site.table(properties={name: "7"}), owner)


@pytest.mark.parametrize("marker", [DELTA_LOG, ".hoodie/hoodie.properties"])
@pytest.mark.parametrize("is_named", [False, True], ids=["default", "write.data.path"])
def test_an_owners_log_is_found_in_the_data_folder(
    site: Site, table: Small, marker: str, is_named: bool
) -> None:
    folder = table.folder() / "data"
    if is_named:
        folder = site.warehouse.folder / "elsewhere"
        table.set_properties({"write.data.path": f"file://{folder}"})
    put(folder / marker)

    assert_skipped(site, table, MARKERS[marker])


def test_what_only_looks_like_an_owners_sign_stops_nothing(site: Site, table: Small) -> None:
    for name in ("schema/schema-notes.txt", "schema/orders.avsc", "_delta_log.bak/0.json"):
        put(table.folder() / name)
    put(Path(f"{table.folder()}-delta") / DELTA_LOG)
    table.set_properties({"comment": "moved from delta-version 3"})

    assert site.one("maintain", table.name)["status"] == "done"
    assert table.is_compacted()


@pytest.mark.parametrize("command", CHANGES)
@pytest.mark.parametrize("mode", [(), ("--dry-run",)], ids=["real", "dry"])
def test_a_command_that_would_change_an_owned_table_is_refused(
    site: Site, table: Small, command: str, mode: tuple[str, ...]
) -> None:
    put(table.folder() / "schema/schema-0")

    with left_alone(table):
        report = site.run(command, table.name, *CHANGES[command], *mode, expect=1)

    assert "Paimon" in refusal(report)


def test_no_plan_is_made_for_an_owned_table(site: Site, table: Small, tmp_path: Path) -> None:
    put(table.folder() / DELTA_LOG)

    for mode in ((), ("--dry-run",)):
        report = site.run("plan", table.name, "--out", tmp_path / "plan", *mode, expect=1)
        assert "Delta" in refusal(report)

    assert list(tmp_path.glob("plan/*")) == []


@pytest.mark.parametrize("sign", ["file", "property"])
def test_an_owner_that_appears_between_plan_and_commit_stops_the_commit(
    site: Site, table: Small, tmp_path: Path, sign: str
) -> None:
    folder, rows = tmp_path / "plan", table.rows()
    site.run("plan", table.name, "--out", folder)
    site.run("rewrite", folder)
    if sign == "file":
        put(table.folder() / DELTA_LOG)
    else:
        table.set_properties({"delta-version": "0"})
    before = table.metadata_location()

    for mode in (("--dry-run",), ()):
        assert "Delta" in refusal(site.run("commit", folder, *mode, expect=1))

    assert (table.metadata_location(), table.rows()) == (before, rows)


def test_a_dry_run_of_maintain_says_that_it_would_skip(site: Site, table: Small) -> None:
    put(table.folder() / DELTA_LOG)

    with site.unchanged():
        report = site.one("maintain", table.name, "--dry-run", *FREE_EVERYTHING)

    assert report["status"] == "skipped"
    assert "Delta" in report["message"]


def test_a_wildcard_maintains_the_other_tables_and_never_suspends_the_owned_one(
    site: Site, table: Small
) -> None:
    marker = put(table.folder() / DELTA_LOG)
    other = site.table("db.u")

    statuses = [site.each("maintain", "db.*")[table.name]["status"] for _ in range(5)]

    assert statuses == ["skipped"] * 5
    assert (table.is_compacted(), other.is_compacted()) == (False, True)
    standing = site.one("status", table.name)
    assert (standing["state"], standing["failures_in_a_row"]) == ("active", 0)

    marker.unlink()
    site.run("maintain", "db.*")
    assert table.is_compacted()


def test_doctor_names_the_owner_as_a_problem(site: Site) -> None:
    put(site.table("db.hudi").folder() / ".hoodie/hoodie.properties")
    site.table("db.synced", properties={"XTABLE_METADATA": "{}"})
    site.table("db.plain")

    examined = site.each("doctor", expect=1)

    problems = {name: findings(it, "owner", "problem") for name, it in examined.items()}
    assert ["Hudi" in message for message in problems["db.hudi"]] == [True]
    assert ["XTable" in message for message in problems["db.synced"]] == [True]
    assert problems["db.plain"] == []
