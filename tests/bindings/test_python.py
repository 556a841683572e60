"""The Python package's operations, options, results and errors."""

import pickle
from datetime import UTC, datetime, timedelta

import pytest

from tests.bindings.printed import as_printed
from tests.support.aws.tables import SCHEMA
from tests.support.bindings.python_package import icepress as icepress
from tests.support.bindings.python_package import site as site
from tests.support.java.tables import rows
from tests.support.paths import local_path

REGIONS = ("eu", "us")
NOW = timedelta(0)


def test_a_name_takes_a_catalog_its_properties_or_its_uri(icepress, site):
    table = site.table()
    catalogs = [site.catalog, {"uri": site.address, "name": site.catalog.name}, site.address]

    reports = [icepress.compact(table.name, catalog=it, dry_run=True) for it in catalogs]

    assert [(it.status, it.files_rewritten) for it in reports] == [("dry_run", 5)] * 3
    table.assert_not_compacted()


def test_results_have_every_field_and_value_of_the_command_lines_json(icepress, site):
    table = site.table()
    table.append(regions=("us",))
    table.put("data/orphan.parquet")
    sweep = {"older_than": NOW, "allow_recent_orphans": True, "dry_run": True}
    flags = ("--older-than=0s", "--allow-recent-orphans", "--dry-run")

    pairs = [
        (
            icepress.compact(table.load(), dry_run=True, min_input_files=7),
            site("compact", table.name, "--dry-run", "--min-input-files=7"),
        ),
        (icepress.remove_orphans(table.load(), **sweep), site("orphans", table.name, *flags)),
        (icepress.inspect(table.load()), site("inspect", table.name)["tables"][0]),
    ]

    for result, printed in pairs:
        assert as_printed(result) == printed
        assert pickle.loads(pickle.dumps(result)) == result
    compaction, orphans, health = (result for result, _ in pairs)
    assert compaction.skipped[0].files == 6
    assert orphans.files[0].reason == "orphan"
    assert (health.snapshots.count, health.next_run.compaction.files_rewritten) == (6, 6)


def test_options_are_text_numbers_bools_and_timedeltas(icepress, site):
    table = site.table(files=2, regions=REGIONS).load()

    def files(**options):
        return icepress.compact(table, dry_run=True, **options).files_rewritten

    assert files(rewrite_all=False, where=None) == 0
    assert files(rewrite_all=True, delete_ratio_threshold=0.5) == 4
    assert files(min_input_files=2, where="region = 'eu'") == 2
    assert files(min_input_files=2, quiet_time=timedelta(hours=1, microseconds=1)) == 0
    assert files(min_input_files=2, quiet_time=NOW, target_file_size_bytes="1 GiB") == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_input_file": 2}, "`min_input_files`"),
        ({"min_input_files": True}, "whole number"),
        ({"quiet_time": 60}, "an age"),
        ({"quiet_time": timedelta(seconds=-1)}, "an age"),
        ({"where": "colour = 1"}, "colour"),
    ],
)
def test_a_wrong_option_is_invalid_input(icepress, site, options, words):
    with pytest.raises(icepress.IcepressError, match=words) as raised:
        icepress.compact(site.table(files=1).load(), **options)

    assert raised.value.kind == "invalid_input"


def test_arguments_of_the_wrong_type_are_type_errors(icepress, site):
    table = site.table(files=0).load()
    mistakes = {
        "needs a catalog": lambda: icepress.compact("db.t"),
        "its own catalog": lambda: icepress.compact(table, catalog=site.address),
        "or a name": lambda: icepress.compact(("db", "t"), catalog=site.address),
        "or a URI": lambda: icepress.compact("db.t", catalog=table),
        "sort_order must be": lambda: icepress.compact(table, sort_order=["id"]),
        "is an age": lambda: icepress.expire(table, older_than=datetime.now(UTC)),
        "not one path": lambda: icepress.plan(table, data_files="a.parquet"),
        "must be a Chunk": lambda: icepress.rewrite(icepress.plan(table)),
        "must be a ChunkResult": lambda: icepress.commit(table, icepress.plan(table), [None]),
    }

    for words, mistake in mistakes.items():
        with pytest.raises(TypeError, match=words):
            mistake()


def test_the_clean_ups_refresh_the_table_and_keep_their_lists_in_the_state_folder(icepress, site):
    table = site.table(files=3)
    table.put("data/orphan.parquet")
    loaded, state = table.load(), site.root / "state"

    merged = icepress.rewrite_manifests(loaded)
    assert loaded.current_snapshot().snapshot_id == merged.snapshot_id
    assert icepress.expire(loaded).status == "nothing_to_do"
    expired = icepress.expire(loaded, older_than=NOW, state=state)
    assert len(loaded.snapshots()) == 1
    assert icepress.remove_orphans(loaded).files_deleted == 0
    swept = icepress.remove_orphans(loaded, older_than="0s", allow_recent_orphans=True, state=state)

    assert (merged.manifests_after, expired.snapshots_expired, swept.files_deleted) == (1, 3, 1)
    assert [str(state) in it for it in expired.deletion_lists + swept.deletion_lists] == [True] * 2
    table.assert_clean()


def test_a_refusal_carries_its_kind_and_pickles(icepress, site):
    table = site.table(files=1, properties={"gc.enabled": "false"})

    with pytest.raises(icepress.IcepressError, match=r"gc\.enabled") as raised:
        icepress.expire(table.load())

    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.kind) == (icepress.IcepressError, "refused")
    assert (str(copy), copy.report) == (str(raised.value), raised.value.report)


def test_progress_rises_to_the_total(icepress, site):
    told = []

    report = icepress.compact(site.table().load(), progress=lambda *bytes_: told.append(bytes_))

    assert told == sorted(set(told))
    assert told[-1] == (report.bytes_rewritten, report.bytes_rewritten)


def test_a_table_object_never_leads_to_another_table(icepress, site):
    old = site.table(files=0)
    stale = old.load()
    old.drop()
    new = site.table()
    dotted = site.catalog.create_table(("db", "x.t"), SCHEMA)

    with pytest.raises(ValueError, match="UUID"):
        icepress.compact(stale)
    with pytest.raises(icepress.IcepressError, match="another table"):
        icepress.compact(dotted)
    new.assert_not_compacted()


def test_a_failed_refresh_does_not_hide_the_commit(icepress, site, monkeypatch):
    table = site.table()
    loaded = table.load()

    def lose_the_catalog(*_bytes):
        monkeypatch.setattr(loaded, "catalog", None)

    with pytest.warns(RuntimeWarning, match="could not be refreshed"):
        assert icepress.compact(loaded, progress=lose_the_catalog).status == "committed"


def test_the_steps_survive_pickling_and_a_repeated_commit_finds_the_first(icepress, site):
    table = site.table(regions=REGIONS)
    loaded = table.load()

    def sent(value):
        return pickle.loads(pickle.dumps(value))

    plan = sent(icepress.plan(loaded))
    results = [sent(icepress.rewrite(sent(chunk))) for chunk in plan.chunks]
    assert icepress.commit(loaded, plan, results, dry_run=True).status == "dry_run"
    table.assert_not_compacted()
    report = icepress.commit(loaded, plan, reversed(results))
    again = icepress.commit(table.name, plan, results, catalog=site.address)

    files = [file for result in results for file in result.files]
    assert (plan.report.status, plan.report.files_rewritten) == ("planned", 10)
    assert sorted(file.path for file in files) == table.files()
    assert sum(file.rows for file in files) == len(table.written)
    assert loaded.current_snapshot().snapshot_id == report.snapshot_id == again.snapshot_id
    table.assert_compacted(files=2)


def test_a_plan_with_no_work_can_be_committed_but_only_to_its_own_table(icepress, site):
    table, other = site.table(files=1).load(), site.table("db.other", files=0).load()

    plan = icepress.plan(table)

    assert plan.chunks == ()
    assert icepress.commit(table, plan, []).status == "nothing_to_do"
    with pytest.raises(icepress.IcepressError, match=r"the plan is for db\.t"):
        icepress.commit(other, plan, [])


def test_a_missing_result_raises_once_the_rest_is_committed(icepress, site):
    table = site.table(regions=REGIONS)
    loaded = table.load()
    plan = icepress.plan(loaded)
    _, done = plan.chunks

    with pytest.raises(icepress.IcepressError) as raised:
        icepress.commit(loaded, plan, [icepress.rewrite(done)])

    report = raised.value.report
    assert [failure.chunk for failure in report.failures] == [0]
    assert report.snapshot_id == loaded.current_snapshot().snapshot_id
    table.assert_compacted(files=6)


def test_a_damaged_file_is_named_once_the_rest_is_committed(icepress, site):
    table = site.table()
    damaged = min(table.files())
    local_path(damaged).write_bytes(b"not Parquet")

    with pytest.raises(icepress.IcepressError) as raised:
        icepress.compact(table.load())

    report = raised.value.report
    assert [failure.file for failure in report.failures] == [damaged]
    assert report.files_rewritten == 4


def test_a_lost_race_is_a_conflict_error(icepress, site):
    table = site.table()
    loaded = table.load()
    plan = icepress.plan(loaded)
    results = list(map(icepress.rewrite, plan.chunks))
    table.overwrite()

    with pytest.raises(icepress.ConflictError) as raised:
        icepress.commit(loaded, plan, results)

    assert raised.value.report.status == "conflict"
    assert loaded.metadata_location == table.load().metadata_location
    table.assert_not_compacted()


def test_exactly_the_callers_files_are_rewritten_and_their_deletes_applied(icepress, lake):
    table = lake.create(2)
    for id_ in range(3):
        table.insert(rows([id_, id_ + 10]))
    table.delete_positions([1])
    table.delete_keys(rows([10]))
    *chosen, spared = (file.location for file in table.data())
    deletes, expected = [file.location for file in table.deletes()], table.read()
    where = {"table": table.name, "catalog": lake.warehouse.uri}

    with pytest.raises(icepress.IcepressError, match=r"absent\.parquet"):
        icepress.plan(**where, data_files=[*chosen, "file:///absent.parquet"])
    with pytest.raises(icepress.IcepressError, match=deletes[1].rpartition("/")[2]):
        icepress.plan(**where, data_files=chosen, delete_files=deletes[:1])
    assert icepress.plan(**where, data_files=[], min_input_files=2).chunks == ()
    plan = icepress.plan(**where, data_files=iter(chosen), delete_files=deletes)
    icepress.commit(**where, plan=plan, results=map(icepress.rewrite, plan.chunks))

    assert table.read() == expected
    assert [file.location for file in table.data() if not file.is_ours] == [spared]
    assert [file.records for file in table.data() if file.is_ours] == [2]
