"""Which snapshots and refs `expire` keeps."""

from typing import Any

import pytest

from tests.support.cleanup.tables import DAY_MS, Subject, create, overwritten
from tests.support.java.tables import Lake, rows

AGES = (20, 9, 5.1, 4.9, 1.5, 0.5)
AGE, COUNT = "history.expire.max-snapshot-age-ms", "history.expire.min-snapshots-to-keep"
ATHENA_AGE, ATHENA_COUNT = "vacuum_max_snapshot_age_seconds", "vacuum_min_snapshots_to_keep"
DAY_SECONDS = DAY_MS // 1000

SETTINGS: dict[str, tuple[dict[str, Any], str, int]] = {
    "five-days-by-default": ({}, "", 3),
    "the-head-at-any-age": ({}, "--older-than 0s", 1),
    "icebergs-age": ({AGE: 2 * DAY_MS}, "", 2),
    "icebergs-count": ({COUNT: 5}, "", 5),
    "athenas-age": ({ATHENA_AGE: 2 * DAY_SECONDS}, "", 2),
    "athenas-count": ({ATHENA_COUNT: 4}, "", 4),
    "athenas-age-is-longer": ({AGE: DAY_MS, ATHENA_AGE: 10 * DAY_SECONDS}, "", 5),
    "icebergs-age-is-longer": ({AGE: 10 * DAY_MS, ATHENA_AGE: DAY_SECONDS}, "", 5),
    "athenas-count-is-higher": ({COUNT: 1, ATHENA_COUNT: 5}, "", 5),
    "icebergs-count-is-higher": ({COUNT: 5, ATHENA_COUNT: 1}, "", 5),
    "our-property-over-icebergs": ({AGE: 10 * DAY_MS, "icepress.expire-older-than": "2d"}, "", 2),
    "flags-over-properties": (
        {"icepress.expire-older-than": "10 days", COUNT: 5},
        "--older-than 24h --retain-last 2",
        2,
    ),
}


@pytest.mark.parametrize(("properties", "options", "kept"), SETTINGS.values(), ids=SETTINGS)
def test_retention_follows(lake: Lake, properties: dict[str, Any], options: str, kept: int) -> None:
    table = overwritten(lake, *AGES, properties={key: str(it) for key, it in properties.items()})

    run = table.expire(*options.split())

    assert table.ids_by_snapshot() == [[number] for number in range(len(AGES))][-kept:]
    assert run.report["snapshots_expired"] == len(AGES) - kept


def set_raw_properties(table: Subject, properties: dict[str, str]) -> None:
    with table.edit_metadata() as metadata:
        metadata["properties"] = properties


def test_the_longest_ages_that_the_properties_can_hold_keep_everything(lake: Lake) -> None:
    table = overwritten(lake, 9000, 20, 10)
    for key in (AGE, ATHENA_AGE):
        set_raw_properties(table, {key: str(2**63 - 1)})
        table.is_left_alone_by("expire")


def test_a_retention_property_that_makes_no_sense_is_refused_not_ignored(lake: Lake) -> None:
    table = overwritten(lake, 20, 10)
    for key, value in [
        (AGE, "90 fortnights"),
        (AGE, "-1"),
        (COUNT, "all"),
        (ATHENA_AGE, "90d"),
        (ATHENA_COUNT, "1e3"),
        ("history.expire.max-ref-age-ms", "never"),
    ]:
        set_raw_properties(table, {key: value})
        run = table.run("expire", expect=None)
        assert (run.status, run.deleted, len(table.snapshots())) == ("failed", set(), 2), key
        assert key in run.message


def test_keeping_no_snapshot_is_a_usage_error(lake: Lake) -> None:
    table = overwritten(lake, 20, 10)
    assert "retain-last" in table.refuses("expire", "--retain-last", 0, expect=2)


@pytest.mark.parametrize("command", ["expire", "orphans"])
def test_garbage_collection_must_be_enabled_as_java_reads_it(lake: Lake, command: str) -> None:
    table = overwritten(lake, 20, 10)
    table.write(rows([7]))
    table.age_files()
    for value in ("false", "FALSE", "no"):
        set_raw_properties(table, {"gc.enabled": value})
        assert "gc.enabled" in table.refuses(command)
    set_raw_properties(table, {"gc.enabled": "TRUE"})
    assert table.run(command).deleted


def test_a_table_without_snapshots_has_nothing_to_do(lake: Lake) -> None:
    table = create(lake)
    table.age_files()
    for command in ("manifests", "expire", "orphans"):
        table.is_left_alone_by(command)


def test_a_tag_keeps_its_snapshot_but_not_the_ones_before_it(lake: Lake) -> None:
    table = overwritten(lake, 40, 30, 20, 10)
    table.tag("audit", table.snapshot_ids()[1])

    table.expire()

    assert table.ids_by_snapshot() == [[1], [3]]


def test_a_branchs_own_retention_wins_over_flags(lake: Lake) -> None:
    table = overwritten(lake, 60, 50, 40, 30, 20, 10)
    refs = table.java().manageSnapshots().createBranch("side", table.snapshot_ids()[2])
    refs.setMinSnapshotsToKeep("side", 2).setMaxSnapshotAgeMs("main", 25 * DAY_MS).commit()

    table.expire("--older-than", "0s", "--retain-last", 1)

    assert table.ids_by_snapshot() == [[1], [2], [4], [5]]


def test_refs_expire_by_their_own_age_or_else_the_tables_and_main_never(lake: Lake) -> None:
    table = overwritten(lake, 40, 30, 20, properties={"history.expire.max-ref-age-ms": "1000"})
    first, second, _ = table.snapshot_ids()
    refs = table.java().manageSnapshots().createTag("old", first).createBranch("stale", first)
    refs.createTag("lasting", second).setMaxRefAgeMs("lasting", 31 * DAY_MS).commit()

    assert sorted(table.expire().report["refs_removed"]) == ["old", "stale"]

    assert table.metadata()["refs"].keys() == {"main", "lasting"}
    assert table.ids_by_snapshot() == [[1], [2]]


def test_an_expired_ref_goes_even_when_no_snapshot_does(lake: Lake) -> None:
    table = overwritten(lake, 10, properties={"history.expire.max-ref-age-ms": str(DAY_MS)})
    table.tag("old", table.head())

    assert table.expire().deleted == set()

    assert table.metadata()["refs"].keys() == {"main"}


def test_a_staged_snapshot_stays_until_it_is_old(lake: Lake) -> None:
    table = create(lake)
    table.overwrite([0])
    for id_ in (1, 2):
        table.java().newAppend().appendFile(*table.write(rows([id_]))).stageOnly().commit()
    table.date(20, 10, 1)

    table.expire()

    assert table.ids_by_snapshot() == [[0], [0, 2]]


def test_main_is_kept_when_the_metadata_has_no_refs(lake: Lake) -> None:
    table = overwritten(lake, 30, 20, 10, version=1)
    with table.edit_metadata() as metadata:
        del metadata["refs"]

    table.expire("--retain-last", 2)

    assert table.ids_by_snapshot() == [[1], [2]]


def test_the_snapshot_log_is_cut_so_that_time_travel_finds_no_wrong_snapshot(lake: Lake) -> None:
    table = overwritten(lake, 30, 20, 2, 1)
    ids = table.snapshot_ids()
    table.tag("audit", ids[0])

    table.expire()

    assert [entry["snapshot-id"] for entry in table.metadata()["snapshot-log"]] == ids[2:]


def test_expiry_changes_nothing_else_in_the_metadata(lake: Lake) -> None:
    table = overwritten(lake, 30, 20, 10, version=3)
    table.java().manageSnapshots().setCurrentSnapshot(table.snapshot_ids()[1]).commit()
    with table.alter() as schema:
        schema.deleteColumn("name")
    table.repartition(add=["region"])
    with table.edit_metadata() as metadata:
        for part in (metadata, metadata["snapshots"][1], metadata["refs"]["main"]):
            part["from-the-future"] = {"big": 2**63 - 1}
    before = table.metadata()

    table.expire()

    after = table.metadata()
    assert after["snapshots"] == [before["snapshots"][1]]
    changed = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    assert changed == {"snapshots", "snapshot-log", "metadata-log", "last-updated-ms"}
