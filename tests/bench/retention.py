"""One repetition of `expire-rows`, which must drop exactly the old files and open no data file.

The table is not partitioned, so only its bounds prove a file's age. Each manifest has one file for
each of 1,000 days, so every manifest must be rewritten. The files of all manifests are the same
1,000 on disk, behind a symbolic link for each manifest, so that one folder shows every read.
"""

import struct
from datetime import date, timedelta
from pathlib import Path

from tests.bench.compaction_data import LINEITEM
from tests.bench.dataset import Dataset, Generated, in_new_catalog, writing_to_scratch
from tests.bench.fingerprint import literal
from tests.bench.measure import Figures, measure_icepress, require
from tests.bench.opens import counting_opens
from tests.bench.planning import TABLE_FILES, copy_replacing
from tests.bench.table_writer import Record, TableWriter
from tests.support import duck
from tests.support.manifests import DELETED
from tests.support.paths import local_path
from tests.support.warehouse import Table

FILES, DAYS, KEPT_DAYS = 1_000_000, 1000, 600
COLUMN = "l_shipdate"
DAY_MS = 86_400_000
DATA_FILES_OPENED = "Data files opened"


def expire_rows(scale: float) -> Figures:
    source = MANY_DAYS.load(scale)
    facts = source.facts
    # The cutoff's own day is kept too.
    options = ("--row-ttl", f"{KEPT_DAYS - 1}d", "--row-ttl-column", COLUMN)
    with writing_to_scratch(source.metadata_file) as table:
        with counting_opens(Path(facts["folder"])) as opens:
            figures, report = measure_icepress(table, "expire-rows", *options)
        require(report["status"] == "done", f"expire-rows did not finish: {report['message']}")
        wanted = dict.fromkeys(facts["kept_names"], facts["manifests"])
        require(_live_files_by_name(table) == wanted, "it did not drop exactly the old files")
        commits = len(table.snapshots()) - 1
    return figures | {
        TABLE_FILES: facts["manifests"] * DAYS,
        "Files dropped": facts["manifests"] * (DAYS - KEPT_DAYS),
        "Commits": commits,
        DATA_FILES_OPENED: opens.total(),
    }


def _live_files_by_name(table: Table) -> dict[str, int]:
    """DuckDB reads the manifests, since Python would take minutes."""
    paths = ", ".join(literal(local_path(it["manifest_path"])) for it in table.manifests())
    query = f"""
        SELECT parse_filename(data_file.file_path), count(*) FROM read_avro([{paths}])
        WHERE status != {DELETED} GROUP BY ALL"""
    return dict(duck.iceberg_reader().execute(query).fetchall())


def _many_days(folder: Path, scale: float) -> Generated:
    """The entries have the metrics of lineitem's files, but for the bounds of `COLUMN`."""
    with in_new_catalog(LINEITEM.load(0.01 if scale < 0.1 else 1).metadata_file) as table:
        models, writer = table.data_files(), TableWriter.like(folder, table.metadata())
        field_id = table.pyiceberg().schema().find_field(COLUMN).field_id
    # The cutoff follows from the time of the one commit, so the table does not age in the cache.
    last_day = writer.metadata["last-updated-ms"] // DAY_MS
    real = folder / "data" / _load(0)
    real.mkdir()
    files, names = [], []
    for day in range(last_day - DAYS + 1, last_day + 1):
        model = models[day % len(models)]
        path = real / f"{date(1970, 1, 1) + timedelta(days=day)}-{model.path.name}"
        path.hardlink_to(model.path)
        names.append(path.name)
        files.append(_on_day(model.file, field_id, day) | {"file_path": writer.location(path)})

    manifests = [writer.write_manifest(files)]
    for number in range(1, round(FILES * scale / DAYS)):
        real.with_name(_load(number)).symlink_to(real)
        path = folder / "metadata" / f"{number}-m0.avro"
        copy_replacing(local_path(manifests[0]["manifest_path"]), path, _load(0), _load(number))
        own = {"manifest_path": writer.location(path)}
        manifests.append(manifests[0] | own | {"manifest_length": path.stat().st_size})
    writer.commit("append", manifests)
    rows = str(sum(manifest["added_rows_count"] for manifest in manifests))
    writer.metadata["snapshots"][0]["summary"] |= {"added-records": rows, "total-records": rows}
    facts = {"folder": str(real), "manifests": len(manifests), "kept_names": names[-KEPT_DAYS:]}
    return Generated(writer.finish(), facts)


def _on_day(file: Record, field_id: int, day: int) -> Record:
    bound = {"key": field_id, "value": struct.pack("<i", day)}
    changed = dict(file)
    for side in ("lower_bounds", "upper_bounds"):
        changed[side] = [bound if pair["key"] == field_id else pair for pair in file[side]]
    return changed


def _load(number: int) -> str:
    return f"load-{number:07}"


MANY_DAYS = Dataset("many-days", _many_days)
