"""The summary of a snapshot that only adds files, with the keys that Iceberg Java writes."""

from collections.abc import Mapping, Sequence

from tests.bench.table_writer import Record

# Each total, and the key by which a snapshot adds to it.
TOTALS = {
    "total-data-files": "added-data-files",
    "total-records": "added-records",
    "total-files-size": "added-files-size",
    "total-delete-files": "added-delete-files",
    "total-equality-deletes": "added-equality-deletes",
    "total-position-deletes": "added-position-deletes",
}


def summary_of(
    data: Sequence[Record], equality_deletes: Sequence[Record], parent: Mapping[str, str]
) -> dict[str, str]:
    files = [*data, *equality_deletes]
    counts = {
        "added-data-files": len(data),
        "added-records": sum(file["record_count"] for file in data),
        "added-files-size": sum(file["file_size_in_bytes"] for file in files),
        "changed-partition-count": len({tuple(file["partition"].values()) for file in files}),
    }
    if equality_deletes:
        counts["added-delete-files"] = len(equality_deletes)
        counts["added-equality-delete-files"] = len(equality_deletes)
        counts["added-equality-deletes"] = sum(file["record_count"] for file in equality_deletes)
    for total, added in TOTALS.items():
        counts[total] = int(parent.get(total, 0)) + counts.get(added, 0)

    operation = "overwrite" if equality_deletes else "append"
    return {"operation": operation} | {key: str(count) for key, count in counts.items()}
